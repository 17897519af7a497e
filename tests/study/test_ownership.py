"""A run writes, replaces and deletes only what a run wrote, and only once it has succeeded."""

from pathlib import Path

import pytest

STUDY = "-plocal", "-psearch", "--seeds=2", "--episodes=4"
OTHERS = [
    "notes.txt",
    "runs/ssd-7/run.json",
    "runs/ssd-7/weights.safetensors",
    "parts/x.part",
    ".checkpoints/mine.safetensors",
    ".partial/draft.txt",
    "report/mine.csv",
]


def plant(folder, *names):
    for name in names:
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("out", ["st", "."])
def test_force_leaves_every_file_of_the_users(dcsim, tiny, out):
    plant(out, *OTHERS)
    dcsim("compare", tiny, *STUDY, "-o", out, "--force")
    dcsim("train", tiny, "--runtime=inline", "--checkpoint-every=0s", "-o", out, "--force")
    assert not Path(out, "runs/search-0").exists()
    dcsim("compare", tiny, "-plocal", "--episodes=4", "-o", out, "--force")
    assert [Path(out, name).read_text() for name in OTHERS] == ["mine"] * len(OTHERS)
    assert not Path(out, "weights.safetensors").exists()
    assert [file.name for file in Path(out, ".checkpoints").iterdir()] == ["mine.safetensors"]


@pytest.mark.parametrize(
    "name",
    [
        "report.html",
        "report/results.csv",
        "runs/search-1/weights.safetensors",
        "unfinished.json",
        "parts/study.txt",
        "episodes.parquet",
        "report",
    ],
)
def test_a_users_file_in_the_way_stops_the_run_before_it_starts(dcsim, tiny, name):
    plant("st", name)
    assert name in dcsim.error("compare", tiny, *STUDY, "-o", "st", "--force")
    assert contents("st") == {Path("st", name): b"mine"}


def test_a_hidden_folder_of_the_users_is_no_leftover(dcsim, tiny):
    plant("run", ".partial/draft.txt")
    assert "not empty" in dcsim.error("simulate", tiny, "-plocal", "--runtime=inline", "-o", "run")
    assert Path("run/.partial/draft.txt").exists()


def test_a_trained_seed_that_is_played_outlives_its_study(dcsim, tiny):
    dcsim("compare", tiny, *STUDY, "-o", "st")
    before = contents("st/runs/search-0")
    assert "both a policy" in dcsim.error(
        "compare", tiny, *STUDY, "-pst/runs/search-0", "-o", "st", "--force"
    )
    dcsim("compare", tiny, "-plocal", "-pst/runs/search-0", "--episodes=4", "-o", "st", "--force")
    assert contents("st/runs/search-0") == before


def test_a_forced_run_that_fails_leaves_the_earlier_results(dcsim, tiny):
    dcsim("compare", tiny, *STUDY, "-o", "st")
    before = contents("st")
    Path("bad.py").write_text("class Bad:\n    def act(self, obs):\n        return 1 / 0\n")
    assert "ZeroDivision" in dcsim.error("compare", tiny, "-pbad.py:Bad", "-o", "st", "--force")
    assert before.items() <= contents("st").items()


def test_a_result_that_the_user_has_changed_is_theirs(dcsim, tiny):
    command = "simulate", tiny, "-plocal", "--runtime=inline", "-o", "run", "--force"
    dcsim(*command)
    plant("run", "report.html")
    for again in (command, ("report", "run")):
        assert "has changed since" in dcsim.error(*again)
    assert Path("run/report.html").read_text() == "mine"


def test_nothing_is_written_through_a_link(dcsim, tiny):
    plant("elsewhere", "keep.txt")
    Path("run").mkdir()
    Path("run/report").symlink_to("../elsewhere")
    assert "in the way" in dcsim.error("simulate", tiny, "-plocal", "-o", "run", "--force")
    assert list(contents("elsewhere")) == [Path("elsewhere/keep.txt")]
