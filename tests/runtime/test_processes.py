"""Processes that are killed, stopped and interrupted."""

import signal

import pytest

from dcsim.api import simulate
from dcsim.errors import LostError
from dcsim.runtime.plan import Limits
from tests.launching import Launch, rounds_saved, wait_for
from tests.worlds import scenario

ENDLESS = ["simulate", "thesis", "-p", "random", "--episodes", 1_000_000]
TRAIN = ["train", "thesis", "--episodes", 600, "--checkpoint-every", "0s", "--silence", "2s"]
TRAIN += ["--set", "learning.stage1_episodes=400"]
STAGE_2 = 10  # of 30 rounds


def started(launch):
    wait_for(lambda: len(launch.workers()) == 3, "the processes")
    return launch.workers()


@pytest.fixture(scope="module")
def digest(dcsim, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    return dcsim.json(*TRAIN, "-o", folder, "--runtime", "inline")["digest"]


@pytest.mark.parametrize(
    ("victim", "how", "message"),
    [
        (2, signal.SIGKILL, "site 1 (pid {pid}) was killed by SIGKILL"),
        (0, signal.SIGSTOP, "the combiner has been silent for 1 s"),
    ],
)
def test_a_lost_process_ends_a_simulation_by_name(victim, how, message):
    with Launch(*ENDLESS, "--silence", "1s") as launch:
        (process := started(launch)[victim]).send_signal(how)
        status, _, errors = launch.finish(20)
    assert status == 1
    assert message.format(pid=process.pid) in errors


def test_training_restarts_after_each_loss_and_ends_with_the_same_digest(digest, tmp_path):
    faults = [(2, 1, signal.SIGKILL), (6, 2, signal.SIGSTOP), (STAGE_2 + 1, 0, signal.SIGKILL)]
    with Launch(*TRAIN, "-o", tmp_path, "--json") as launch:
        for rounds, victim, how in faults:
            due = max(rounds, rounds_saved(tmp_path) + 2)  # so the last restart is over
            wait_for(lambda due=due: rounds_saved(tmp_path) >= due, "a checkpoint")
            launch.workers()[victim].send_signal(how)
        status, result, errors = launch.finish()
    assert (status, result["digest"]) == (0, digest)
    for news in ("site 0 (pid", "site 1 has been silent", "the combiner (pid", "(3 of 5)"):
        assert news in errors
    assert errors.count("Carrying on from the checkpoint") == 3
    assert not (tmp_path / ".checkpoints").exists()


@pytest.mark.parametrize(("how", "rounds"), [(signal.SIGKILL, 3), (signal.SIGTERM, STAGE_2 + 1)])
def test_a_run_whose_launcher_is_ended_resumes(dcsim, digest, how, rounds, tmp_path):
    with Launch(*TRAIN, "-o", tmp_path) as launch:
        wait_for(lambda: rounds_saved(tmp_path) >= rounds, "a checkpoint")
        launch.workers()
        assert "another run is writing" in dcsim.error("resume", tmp_path)
        launch.launcher.send_signal(how)
        status, _, errors = launch.finish(20)
    if how == signal.SIGTERM:
        assert (status, errors.splitlines()[-1]) == (
            130,
            f"Stopped. Carry on with: dcsim resume {tmp_path}",
        )
    assert "unfinished run" in dcsim.error(*TRAIN, "-o", tmp_path)
    assert dcsim.json("resume", tmp_path)["digest"] == digest


def test_a_slow_site_is_waited_for_and_a_hung_one_is_named_with_its_line(tmp_path):
    (tmp_path / "slow.py").write_text(
        "import time\n"
        "class Slow:\n"
        "    def act(self, obs):\n"
        "        if obs.site[0] == 1 and obs.index[0] == 0:\n"
        "            time.sleep(2.5)\n"
        "        return 0\n"
    )
    brief, policy = scenario("regions", episode="10m"), f"{tmp_path}/slow.py:Slow"
    result = simulate(brief, policy, episodes=1, runtime="processes", limits=Limits(silence_s=1))
    assert result["digest"] == simulate(brief, "local", episodes=1)["digest"]
    with pytest.raises(LostError, match=r'(?s)site 1 hangs.*slow.py", line 5'):
        simulate(brief, policy, episodes=1, runtime="processes", limits=Limits(stall_s=1))
