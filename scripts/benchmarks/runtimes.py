"""One process against one a site: training, and the runtime that `simulate` chooses by itself."""

import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from scripts.benchmarks.measuring import DCSIM, best_of, header, row
from scripts.benchmarks.simulation import USERS_POLICY

TRAINED = ("fleet", "regions", "thesis --episodes 10000")
SIMULATED = (
    "regions -p reserve",
    "regions -p reserve --set tick=1s --episodes 2",
    "regions -p reserve --set sites.count=64 --episodes 20",
    "fleet -p overflow",
    "regions -p mine.py:Mine --set episode=2d --episodes 4",
)
MANY_SITES = "train regions --set sites.count=64 --set episode=2h --episodes 32"


def seconds(times: int, command: str, runtime: str, folder: str) -> float:
    words = command.replace("mine.py", f"{folder}/mine.py").split()
    return best_of(times, DCSIM, *words, "--runtime", runtime).wall_s


def many_sites(folder: str) -> None:
    started, most_bytes, most_processes = time.perf_counter(), 0, 0
    launcher = psutil.Popen([DCSIM, *MANY_SITES.split(), "-o", folder], stdout=subprocess.DEVNULL)
    while launcher.poll() is None:
        with suppress(psutil.Error):
            everyone = [launcher, *launcher.children(recursive=True)]
            most_bytes = max(most_bytes, sum(p.memory_full_info().pss for p in everyone))
            most_processes = max(most_processes, len(everyone))
        time.sleep(1)
    if launcher.returncode:
        raise SystemExit("the run failed")
    header("`dcsim …`", "Processes", "Summed PSS", "Time")
    taken = time.perf_counter() - started
    row(f"`{MANY_SITES}`", most_processes, f"{most_bytes / 1e9:.1f} GB", f"{taken:.0f} s")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "mine.py").write_text(USERS_POLICY)
        header("`dcsim train …`", "`inline`", "`processes`", "Speed-up")
        for case in TRAINED:
            command = f"train {case} -o {folder}/run --force"
            one, many = (seconds(1, command, each, folder) for each in ("inline", "processes"))
            row(f"`{case}`", f"{one:.1f} s", f"{many:.1f} s", f"{one / many:.2f}×")

        header("`dcsim simulate …`", "Its choice", "`inline`", "`processes`", "Against the faster")
        for case in SIMULATED:
            runs = {"auto": 3, "inline": 3, "processes": 1}
            own, *fixed = (seconds(n, f"simulate {case}", each, folder) for each, n in runs.items())
            row(
                f"`{case}`",
                *(f"{each:.1f} s" for each in (own, *fixed)),
                f"{own / min(fixed):.2f}×",
            )
        many_sites(f"{folder}/many")
