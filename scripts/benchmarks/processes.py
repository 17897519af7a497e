"""The memory of a short training run with 64 site processes."""

import subprocess
import tempfile
import time
from contextlib import suppress

import psutil

from scripts.benchmarks.measuring import DCSIM, header, row

COMMAND = "train regions --set sites.count=64 --set episode=2h --episodes 32"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        started, most_bytes, most_processes = time.perf_counter(), 0, 0
        launcher = psutil.Popen([DCSIM, *COMMAND.split(), "-o", folder], stdout=subprocess.DEVNULL)
        while launcher.poll() is None:
            with suppress(psutil.Error):
                everyone = [launcher, *launcher.children(recursive=True)]
                most_bytes = max(most_bytes, sum(p.memory_full_info().pss for p in everyone))
                most_processes = max(most_processes, len(everyone))
            time.sleep(1)
    if launcher.returncode:
        raise SystemExit("the run failed")
    header("`dcsim …`", "Processes", "Summed PSS", "Time")
    seconds = time.perf_counter() - started
    row(f"`{COMMAND}`", most_processes, f"{most_bytes / 1e9:.1f} GB", f"{seconds:.0f} s")
