"""A policy's results on held-out episodes, gathered from what a run emits."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dcsim.model import accounting
from dcsim.model.scenario import Scenario
from dcsim.runtime.messages import Message
from dcsim.runtime.plan import Plan
from dcsim.runtime.runtimes import run

Progress = Callable[[float, float], None]  # takes (done, total)


def no_progress(done: float, total: float) -> None:
    pass


@dataclass
class Evaluation:
    scenario: Scenario
    batches: list[np.ndarray] = field(default_factory=list)
    flows: Any = 0  # [K, K] jobs sent from the row's site to the column's
    filled_share: float = 0

    def add(self, batch: Message) -> None:
        self.batches.append(batch.arrays["results/tallies"])
        self.flows = self.flows + batch.arrays["results/flows"]
        machines = self.scenario.config.machine_counts
        self.filled_share = float(np.average(batch.values["filled_shares"], weights=machines))

    @property
    def tallies(self) -> np.ndarray:
        """[episodes, sites] TALLY"""
        return np.concatenate(self.batches)

    def summary(self) -> dict[str, Any]:
        tallies = self.tallies
        totals = accounting.totals(tallies)
        return {
            "digest": accounting.digest(tallies),
            "episodes": len(tallies),
            "decisions": totals["jobs"]["arrived"],
            **totals,
            "sites": [accounting.totals(site) for site in tallies.T],
            "flows": self.flows.tolist(),
            "filled_share": self.filled_share,
        }


def evaluate(
    scenario: Scenario,
    policy: str,
    episodes: int,
    runtime: str = "inline",
    progress: Progress = no_progress,
) -> Evaluation:
    evaluation = Evaluation(scenario)

    def collect(message: Message) -> None:
        if message.subject == "progress":
            progress(message.values["done"], message.values["total"])
        elif message.subject == "batch":
            evaluation.add(message)

    run(Plan(scenario=scenario, policy=policy, episodes=episodes), runtime, collect)
    return evaluation
