"""Print the tables of docs/results.md: `regions` under other loads and sizes, and ablations.

python scripts/regions_study.py TRACE.parquet FOLDER
"""

import argparse
import os
from pathlib import Path
from typing import Any

import numpy as np

import dcsim
from dcsim.learners.search import mean_reward, validation_batch
from dcsim.model.simulator import Simulator
from dcsim.report.numbers import relative
from dcsim.study.saving import run_name
from dcsim.study.statistics import estimate

WORKERS, SEEDS = os.cpu_count() or 1, 5
POLICIES = ["overflow", "reserve", "ssd", "independent", "search"]
PAIRS = [("ssd", "overflow"), ("ssd", "independent"), ("ssd", "reserve"), ("search", "reserve")]
VARIANTS: dict[str, dict[str, Any]] = {
    "preset": {},
    "0.7 × load": {"arrivals.load": 0.42},
    "1.5 × load": {"arrivals.load": 0.9},
    "8 sites": {"sites.count": 8},
}
ABLATIONS: dict[str, dict[str, Any]] = {
    "preset": {},
    "no input scaling": {"learning.standardise": False},
    "target network": {"learning.target_updates": 25},
    "1-step returns": {"learning.return_steps": 1},
    "8-step returns": {"learning.return_steps": 8},
    "target network and double Q": {"learning.target_updates": 25, "learning.double_q": True},
}


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def variants(trace: Path, folder: Path) -> None:
    print_row("", *(f"`{policy}` against `{baseline}`" for policy, baseline in PAIRS))
    for index, (label, changes) in enumerate(VARIANTS.items()):
        scenario, cells = dcsim.load_scenario("regions", trace, changes), []
        for policy, baseline in PAIRS:
            out = folder / f"variant-{index}"
            result = dcsim.compare(scenario, POLICIES, baseline=baseline, workers=WORKERS, out=out)
            row, base = (result["policies"][POLICIES.index(name)] for name in (policy, baseline))
            shares = relative([row["vs_baseline"], *row["vs_baseline_ci"]], base["reward"])
            cells.append("{} ({} to {})".format(*shares))
        print_row(label, *cells)


def ablations(trace: Path, folder: Path) -> None:
    """Settings are chosen on the training days, so they are judged there, on other arrivals."""
    scenarios = [dcsim.load_scenario("regions", trace, changes) for changes in ABLATIONS.values()]
    batch = validation_batch(Simulator(scenarios[0].with_config(seed=SEEDS)), 100)
    rewards = {}
    for label, scenario in zip(ABLATIONS, scenarios, strict=True):
        dcsim.compare(scenario, "ssd", episodes=2, seeds=SEEDS, workers=WORKERS, out=folder / label)
        runs = [str(folder / label / run_name("ssd", seed)) for seed in range(SEEDS)]
        rewards[label] = np.array(
            [mean_reward(batch, dcsim.load_policy(r, scenario)) for r in runs]
        )
    preset = rewards.pop("preset")
    for label, by_seed in rewards.items():
        change = estimate((by_seed - preset)[None], np.zeros(SEEDS))
        shares = relative([change.mean, *change.interval], preset.mean())
        print_row(label, "{} ({} to {})".format(*shares))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    ablations(arguments.trace, arguments.folder)
    variants(arguments.trace, arguments.folder)
