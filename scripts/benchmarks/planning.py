"""The five questions of docs/capacity.md on a company's exports, and a replay of a larger one.

DCSIM_EXPORTS lists folders as PATH does. Each has a `queued.toml` and its `series.parquet`. The
first gets the questions, and all are replayed.
"""

import os
import tempfile
from pathlib import Path

from scripts.benchmarks.measuring import DCSIM, header, row, run

GROWTH = "--set arrivals.scale=1.4 --set background.scale=1.4"
REPLAY = "simulate -p overflow"
QUESTIONS = (
    "capacity --target wait_p95=1h -p overflow",
    "compare --metric co2_kg -p overflow -p greenest -p greenest-hour -p greenest+sleep",
    "capacity --survive site --outage 4h",
    f"capacity {GROWTH}",
    "capacity --target wait_p95=1h -p overflow -o plan",
)


def timed(command: str, folder: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        verb, *options = command.replace("-o plan", f"-o {scratch}").split()
        inputs = f"{folder}/queued.toml", "--trace", f"{folder}/series.parquet"
        cost = run(DCSIM, verb, *inputs, *options)
    row(Path(folder).name, f"`{command}`", f"{cost.wall_s:.0f} s", f"{cost.peak_mb:,.0f} MB")


def main() -> None:
    if not (folders := os.environ.get("DCSIM_EXPORTS")):
        print("Skipped, as DCSIM_EXPORTS is not set.")
        return
    header("Exports", "`dcsim …`", "Time", "Peak memory")
    for folder in folders.split(os.pathsep):
        timed(REPLAY, folder)
    for question in QUESTIONS:
        timed(question, folders.split(os.pathsep)[0])
