"""Print the tables of `regions` in docs/results.md: the preset, other loads and other fleets.

python -m scripts.regions_study TRACE.parquet FOLDER
"""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import dcsim
from dcsim.report.numbers import relative
from dcsim.study.saving import run_name
from dcsim.study.tasks.centers import DataCenters

SEEDS, EPISODES, LARGE_FLEET_EPISODES = 5, 200, 20
VARIANTS = [
    "search-1728=search:generations=9",
    "search-144=search:generations=12,population=12,episodes=1",
    "combiner-alone=ssd:rate=1e-12",
]
LOADS = {"0.7 × load": 0.42, "1.5 × load": 0.9, "no jobs at the last site": [0.8, 0.8, 0.8, 0]}
FLEETS = {"16 sites": ("sites.count", 16), "4 × machines": ("sites.machines", [16, 12, 12, 8])}


def print_rows(title: str, rows: Sequence[dict[str, Any]]) -> None:
    (baseline,) = (row for row in rows if row["name"] == "reserve")
    for row in sorted(rows, key=lambda row: -row["reward"]):
        gain = relative([row["vs_baseline"], *row["vs_baseline_ci"]], baseline["reward"])
        cells = [title, row["name"], f"{row['reward']:,.0f}", "{} ({} to {})".format(*gain)]
        cells += [f"{row[share]:.1%}" for share in ("served_share", "offloaded_share")]
        print("|", " | ".join(cells), "|", flush=True)


def preset(scenario: Any, folder: Path, workers: int) -> None:
    policies = [*DataCenters(scenario).default_policies, *VARIANTS]
    result = dcsim.compare(scenario, policies, seeds=SEEDS, workers=workers, out=folder / "preset")
    print_rows("preset", result["policies"])
    print(result["bound_note"], (folder / "preset/report/learners.md").read_text(), sep="\n")


def loads(scenario: Any, folder: Path, workers: int) -> None:
    """Every policy is trained or tuned anew, with the preset's settings."""
    for number, (title, load) in enumerate(LOADS.items()):
        result = dcsim.sweep(
            scenario,
            {"arrivals.load": [load]},
            ["reserve", "overflow", "ssd"],
            episodes=EPISODES,
            seeds=SEEDS,
            workers=workers,
            out=folder / f"load-{number}",
        )
        print_rows(title, result["points"])


def fleets(scenario: Any, folder: Path, workers: int) -> None:
    """The learners play as they were trained on the preset. `reserve` is tuned there, once."""
    trained = {
        name: [folder / "preset" / run_name(name, seed) for seed in range(SEEDS)]
        for name in ("ssd", "search")
    }
    for number, (title, (key, value)) in enumerate(FLEETS.items()):
        result = dcsim.sweep(
            scenario,
            {key: [value]},
            {"reserve": "reserve", "overflow": "overflow", **trained},
            episodes=LARGE_FLEET_EPISODES,
            seeds=1,
            workers=workers,
            out=folder / f"fleet-{number}",
        )
        print_rows(title, result["points"])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (preset, loads, fleets)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=parts, help="`fleets` plays the runs of `preset`")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    regions = dcsim.load_scenario("regions", arguments.trace)
    for name in [arguments.only] if arguments.only else parts:
        parts[name](regions, arguments.folder, arguments.workers)
