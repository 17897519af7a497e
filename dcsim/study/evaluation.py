"""A policy's results on held-out episodes, gathered from what a run emits."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dcsim.model import accounting
from dcsim.model.scenario import Scenario
from dcsim.runtime.combiner import Emit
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
            "replay": self.scenario.arrivals.alterations or None,
        }


def evaluate(
    plan: Plan,
    runtime: str = "inline",
    progress: Progress = no_progress,
    listen: Emit | None = None,
) -> Evaluation:
    """Carry out a plan. `listen` also gets each message of the run."""
    evaluation = Evaluation(plan.scenario)

    def collect(message: Message) -> None:
        if listen:
            listen(message)
        if message.subject == "progress":
            progress(message.values["done"], message.values["total"])
        elif message.subject == "batch":
            evaluation.add(message)

    run(plan, runtime, collect)
    return evaluation
