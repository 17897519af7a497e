"""Each command as a whole process. Memory is that of the largest process."""

import tempfile

from scripts.benchmarks.measuring import DCSIM, best_of, header, row, run

COMMANDS = {
    "--help": 5,
    "simulate regions -p local": 3,
    "simulate batch": 3,
    "train thesis -o {folder}/thesis --force": 1,
    "tune regions": 1,
    "sweep regions --vary links.cost=0:1:0.2 -p local -p overflow": 1,
    "capacity regions --target served=95%": 1,
    "demo": 1,
}


def main() -> None:
    header("`dcsim …`", "Time", "Peak memory", "First time, compiling")
    with tempfile.TemporaryDirectory() as folder:
        for command, times in COMMANDS.items():
            words, cold = command.format(folder=folder).split(), ""
            if command in ("demo", "simulate batch", "simulate regions -p local"):
                empty = f"NUMBA_CACHE_DIR={tempfile.mkdtemp(dir=folder)}"
                cold = f"{run('env', empty, DCSIM, *words).wall_s:.1f} s"
            cost = best_of(times, DCSIM, *words)
            shown = command.format(folder="runs").removesuffix(" --force")
            row(f"`{shown}`", f"{cost.wall_s:.2f} s", f"{cost.peak_mb:,.0f} MB", cold)
