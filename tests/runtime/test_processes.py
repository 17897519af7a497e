"""Real runs of the command, with real signals."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

DCSIM = Path(sys.executable).with_name("dcsim")


class Launch:
    def __init__(self, temporary):
        self.temporary = Path(temporary)
        self.launcher = psutil.Popen(
            [DCSIM, "simulate", "thesis", "-p", "random", "--episodes", "1000000"],
            env=os.environ | {"TMPDIR": temporary},
            stderr=subprocess.PIPE,
            text=True,
        )
        self.everyone = []

    def wait_for_workers(self):
        """Return the combiner and the sites, in the order in which they were started."""
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline and self.launcher.poll() is None:
            self.everyone = self.launcher.children(recursive=True)
            workers = [p for p in self.everyone if p.ppid() != self.launcher.pid]
            if len(workers) == 3 and list(self.temporary.glob("dcsim-*/hub")):
                return sorted(workers, key=lambda process: process.pid)
            time.sleep(0.05)
        raise AssertionError("the run did not start")

    def survivors(self):
        deadline = time.monotonic() + 10
        while (alive := list(filter(is_alive, self.everyone))) and time.monotonic() < deadline:
            time.sleep(0.05)
        return alive


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def launch():
    with tempfile.TemporaryDirectory() as temporary:  # short, as a socket's path must be
        launch = Launch(temporary)
        yield launch
        for process in filter(is_alive, [launch.launcher, *launch.everyone]):
            process.kill()
        launch.launcher.communicate()


@pytest.mark.parametrize(("victim", "name"), [(2, "site 1"), (0, "the combiner")])
def test_a_killed_process_is_named_and_nothing_is_left(launch, victim, name):
    process = launch.wait_for_workers()[victim]
    process.kill()
    errors = launch.launcher.communicate(timeout=20)[1]
    assert launch.launcher.returncode == 1
    assert f"{name} (pid {process.pid}) was killed by SIGKILL" in errors
    assert "Traceback" not in errors
    assert not launch.survivors()
    assert not list(launch.temporary.iterdir())


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_nothing_outlives_the_launcher(launch, how):
    launch.wait_for_workers()
    launch.launcher.send_signal(how)
    assert "Traceback" not in launch.launcher.communicate(timeout=20)[1]
    assert not launch.survivors()
    assert not list(launch.temporary.glob("dcsim-*"))
