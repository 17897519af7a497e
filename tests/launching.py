"""Real runs of the command, in processes that a test can signal."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

DCSIM = Path(sys.executable).with_name("dcsim")
CHECKOUT = Path(__file__).parents[1]


def wait_for(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


class Launch:
    """One command, with a temporary folder of its own whose name starts with `prefix`."""

    def __init__(self, *arguments, before=(), cwd=None, prefix="t"):
        self.temporary = tempfile.TemporaryDirectory(prefix=prefix)
        self.launcher = psutil.Popen(
            [*before, DCSIM, *map(str, arguments)],
            env=os.environ | {"TMPDIR": self.temporary.name, "PYTHONPATH": str(CHECKOUT)},
            cwd=cwd,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.seen = set()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in filter(is_alive, [self.launcher, *self.seen]):
            process.kill()
        self.launcher.wait()
        self.launcher.stdout.close()
        self.launcher.stderr.close()
        self.temporary.cleanup()

    def workers(self):
        """Return the combiner and the sites, in the order in which they were started."""
        with suppress(psutil.NoSuchProcess):
            everyone = self.launcher.children(recursive=True)
            self.seen.update(everyone)
            workers = [p for p in everyone if p.ppid() != self.launcher.pid and is_alive(p)]
            return sorted(workers, key=lambda process: (process.create_time(), process.pid))
        return []

    def finish(self, seconds=120):
        """Return the exit status, the result and the messages, once nothing is left behind."""
        self.workers()
        output, errors = self.launcher.communicate(timeout=seconds)
        wait_for(lambda: not any(map(is_alive, self.seen)), "the processes to end", 10)
        wait_for(
            lambda: not any(Path(self.temporary.name).iterdir()), "the temporary files to go", 10
        )
        assert "Traceback" not in errors, errors
        return self.launcher.returncode, json.loads(output) if output else None, errors


def rounds_saved(folder):
    """Return the rounds of the run's latest whole checkpoint."""
    files = (Path(folder) / ".checkpoints").glob("combiner-*")
    return max((int(file.name.split("-")[1]) for file in files), default=0)
