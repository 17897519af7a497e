"""A study's workers: their losses, their memory and their surroundings."""

import logging
import os
import re

import psutil
import pytest

import dcsim as api
from dcsim.runtime.plan import Limits
from tests.launching import Launch, is_alive, wait_for
from tests.worlds import scenario

TINY = ["regions", "--set=sites.count=2", "--set=episode=1h", "--episodes=2", "--json"]
AWKWARD = "a temporary folder with spaces and a long name, " * 3
POLICY = """
import os, pathlib, signal, time
from beside import ACTION

class Mine:
    def act(self, obs):
        assert "PYTHONSAFEPATH" not in os.environ
        for fault in sorted(pathlib.Path("faults").iterdir()):
            fault.rename(f"victim-{os.getpid()}")
            while fault.name == "hang":
                time.sleep(len(obs) / 1000)
            os.kill(os.getpid(), getattr(signal, fault.name))
            time.sleep(5)  # a signal takes a moment to reach a thread
        return ACTION
"""


@pytest.fixture
def folder(tmp_path):
    """A working folder with a policy that plays `local`, and files named like modules."""
    for name in ("agents", "numpy", "selectors", "random", "zmq", "dcsim"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported')")
    (tmp_path / "mine.py").write_text(POLICY)
    (tmp_path / "beside.py").write_text("ACTION = 0")
    (tmp_path / "faults").mkdir()
    return tmp_path


def test_sites_start_in_any_working_folder_and_with_any_tmpdir(dcsim, folder):
    with Launch("simulate", *TINY, "-p", "mine.py:Mine", cwd=folder, prefix=AWKWARD) as launch:
        status, result, errors = launch.finish()
    assert status == 0, errors
    clean = dcsim.json("simulate", *TINY, "-p", "local", "--runtime=inline")
    assert result["digest"] == clean["digest"]


@pytest.mark.parametrize(
    ("option", "killed"),
    [("--workers=1", "was killed by SIGKILL"), ("--engine=ray", "was lost on the Ray cluster")],
)
def test_a_study_outlives_a_killed_a_stopped_and_a_hung_worker(folder, option, killed):
    for fault in ("SIGKILL", "SIGSTOP", "hang"):
        (folder / "faults" / fault).touch()
    command = "sweep", *TINY, "--vary=links.cost=0", "-p", "mine.py:Mine", option
    with Launch(*command, "--silence=2s", "--stall=3s", cwd=folder, prefix=AWKWARD) as launch:
        status, result, errors = launch.finish()
    assert status == 0, errors
    name = "the worker for evaluate mine.py:Mine"
    for news in (killed, "has been silent for 2 s", r'hangs.*\n(.*\n)*.*\.py", line 1[01]'):
        assert re.search(rf"{name} (\(pid \d+\) )?{news}", errors), errors
    tiny = api.load_scenario("regions", overrides={"sites.count": 2, "episode": "1h"})
    clean = api.sweep(tiny, {"links.cost": [0]}, ["local"], episodes=2)
    assert result["points"][0]["reward"] == clean["points"][0]["reward"]
    victims = {int(file.name.removeprefix("victim-")) for file in folder.glob("victim-*")}
    assert len(victims) == 3
    wait_for(
        lambda: not any(is_alive(p) for p in psutil.process_iter() if p.pid in victims), "them", 10
    )


def test_a_part_that_always_dies_is_given_up_and_the_environment_is_kept(tmp_path):
    (tmp_path / "m.py").write_text("import os\nclass M:\n    def act(self, obs): os._exit(3)")
    brief, before = scenario("regions", episode="1h"), dict(os.environ)
    with pytest.raises(api.RunError, match=r"exit status 3\. Giving up after 2 restarts"):
        api.compare(brief, [f"{tmp_path}/m.py:M"], episodes=2, limits=Limits(restarts=2))
    assert all(os.getenv(name) == before.get(name) for name in ("PYTHONPATH", "PYTHONSAFEPATH"))


def test_a_study_keeps_within_the_memory_that_is_left(monkeypatch, caplog):
    def sweep(left_mib, **changes):
        used_mib = psutil.Process().memory_info().rss >> 20
        monkeypatch.setenv("SLURM_MEM_PER_NODE", str(used_mib + left_mib))
        brief = scenario("regions", episode="1h", **changes)
        return api.sweep(brief, {"links.cost": [0, 1, 2]}, ["local"], episodes=2, workers=96)

    with caplog.at_level(logging.INFO, "dcsim"):
        assert len(sweep(700)["points"]) == 3
    assert "memory for 1 of 3 workers" in caplog.text
    with pytest.raises(api.UserError, match=r"needs about .* is available"):
        sweep(100, sites__machines=500)


def test_workers_are_refused_where_they_would_have_no_effect(dcsim):
    assert "--engine local" in dcsim.error("compare", *TINY, "--engine=ray", "--workers=2")
