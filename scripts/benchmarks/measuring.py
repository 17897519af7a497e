"""Timing whole processes, and printing Markdown tables."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

DCSIM = Path(sys.executable).with_name("dcsim")
# A process counts its parent's memory at its start as its own, so a small one starts each command.
MEASURE = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
peak_bytes = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.perf_counter() - started, used.ru_utime + used.ru_stime, peak_bytes / 1e6)
"""


@dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float
    peak_mb: float


def run(*command: object) -> Cost:
    printed = subprocess.check_output([sys.executable, "-c", MEASURE, *map(str, command)])
    return Cost(*map(float, printed.split()))


def best_of(times: int, *command: object) -> Cost:
    return min((run(*command) for _ in range(times)), key=lambda cost: cost.wall_s)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*titles: str) -> None:
    print()
    row(*titles)
    print("|---" * len(titles) + "|")
