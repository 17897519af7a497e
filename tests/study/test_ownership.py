"""A run writes, replaces and deletes only what a run wrote, and only once it has succeeded."""

import shutil
from pathlib import Path

import pytest

import dcsim as api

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


def test_a_trained_run_that_is_played_with_a_placement_is_kept_too(dcsim, tiny):
    dcsim("compare", tiny, *STUDY, "-o", "st")
    run, before = "st/runs/search-0", contents("st/runs/search-0")
    options = f"-p{run}+first-fit", "--episodes=4", "--force"
    assert "both a policy" in dcsim.error("simulate", tiny, *options, "-o", run)
    dcsim("compare", tiny, "-plocal", *options, "-o", "st")
    assert contents(run) == before


def test_a_learner_whose_text_can_name_no_folder_is_refused_before_it_trains(dcsim, tiny):
    learner = f"dqn:rate=0.001{'0' * 250}"
    assert "label it" in dcsim.error("compare", tiny, "-p", learner, "-o", "st")
    assert not Path("st").exists()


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


def _study(out, changes=(), policies=("local", "search"), **options):
    brief = {"generations": 1, "population": 4, "episodes": 1}
    changes = {"episode": "2h", "sites.count": 2, "search": brief, **dict(changes)}
    scenario = api.load_scenario("regions", overrides=changes)
    return api.compare(scenario, policies, episodes=2, seeds=1, out=out, **options)


def test_a_trained_seed_is_guarded_as_any_run_is(dcsim, tmp_path):
    _study(tmp_path / "study")
    seed = tmp_path / "study" / "runs" / "search-0"
    shutil.copytree(seed, copy := tmp_path / "copy")
    (copy / "config.toml").write_text("# my notes")
    with pytest.raises(api.UserError, match="has changed"):
        api.simulate(api.load_scenario("thesis"), "local", episodes=1, out=copy, force=True)
    (copy / "run.json").write_text(
        (seed / "run.json").read_text().replace('"reward": ', '"reward": 7')
    )
    with pytest.raises(api.UserError, match="was edited"):
        api.resume(copy)

    api.resume(seed)
    assert (seed / "report.html").exists()
    _study(tmp_path / "study", {"links.cost": 5}, force=True)
    assert not (seed / "report.html").exists()
    assert api.resume(seed)[0] == "train"


def test_a_failed_force_leaves_the_finished_study_as_it_was(tmp_path):
    (tmp_path / "bad.py").write_text("class Bad:\n    def act(self, obs): return 99")
    _study(out := tmp_path / "study")
    with pytest.raises(api.UserError, match="returned 99"):
        _study(out, {"links.cost": 5}, [f"{tmp_path}/bad.py:Bad"], force=True)
    with pytest.raises(api.UserError, match="another config"):
        _study(out, {"links.cost": 5}, ["local"])
    assert _study(out)["parts_reused"]


def test_a_sweep_says_what_each_point_alters_and_resumes_only_on_the_same_files(tmp_path):
    changes = {"episode": "2h", "sites.count": 2, "energy": {"idle_w": 100, "peak_w": 300}}
    scenario = api.load_scenario("regions", overrides=changes)
    notes = api.sweep(scenario, {"links.delay": ["1m", "70s"]}, ["local"], episodes=2)["notes"]
    assert notes[-1] == "At links.delay = 70s: Rounded to whole ticks of 1m: links.delay."

    def stop(done, total):
        raise KeyboardInterrupt

    (prices := tmp_path / "prices.csv").write_text("time,price\n00:00,0.1\n12:00,0.2\n")
    with pytest.raises(KeyboardInterrupt):
        api.sweep(
            scenario,
            {"energy.price": [prices]},
            ["local"],
            episodes=2,
            out=tmp_path / "out",
            progress=stop,
        )
    prices.write_text("time,price\n00:00,0.3\n12:00,0.2\n")
    with pytest.raises(api.UserError, match="has changed"):
        api.resume(tmp_path / "out")
