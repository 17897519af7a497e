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
from dcsim.study.results import SIMULATION_KINDS
from dcsim.study.saving import run_name
from dcsim.study.tasks.centers import DataCenters

SEEDS, EPISODES = 5, 200
LARGE_FLEET_SEEDS, LARGE_FLEET_EPISODES = 3, 20
VARIANTS = [
    "search-1728=search:generations=9",
    "search-144=search:generations=12,population=12,episodes=1",
    "combiner-alone=ssd:rate=1e-12",
]
LOADS = {"0.7 × load": 0.42, "1.5 × load": 0.9, "no jobs at the last site": [0.8, 0.8, 0.8, 0]}
FLEETS = {  # with the learners that are also trained there
    "4 × machines": ("sites.machines", [16, 12, 12, 8], []),
    "16 sites": ("sites.count", 16, ["ssd", "dqn"]),
}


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
    """The runs of `preset` play on larger fleets, on each of which `reserve` is tuned once."""
    moved = {
        f"{name} from the preset": [folder / "preset" / run_name(name, n) for n in range(SEEDS)]
        for name in ("ssd", "search")
    }
    for number, (title, (key, value, learners)) in enumerate(FLEETS.items()):
        out = folder / f"fleet-{number}"
        trained = {name: train(scenario.trace, {key: value}, name, out) for name in learners}
        result = dcsim.sweep(
            scenario,
            {key: [value]},
            {"reserve": "reserve", "overflow": "overflow", **moved, **trained},
            episodes=LARGE_FLEET_EPISODES,
            seeds=1,
            workers=workers,
            out=out / "study",
        )
        print_rows(title, result["points"])


def train(trace: str, changes: dict[str, Any], learner: str, folder: Path) -> list[Path]:
    runs = [folder / run_name(learner, seed) for seed in range(LARGE_FLEET_SEEDS)]
    for seed, run in enumerate(runs):
        scenario = dcsim.load_scenario("regions", trace, changes | {"seed": seed})
        sent = dcsim.train(scenario, learner, run, report=False, force=True)["bytes_sent"]
        learning = sum(size for kind, size in sent.items() if kind not in SIMULATION_KINDS)
        print(f"{learner}, seed {seed}: {learning / 1e6:,.1f} MB to learn", flush=True)
    return runs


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
