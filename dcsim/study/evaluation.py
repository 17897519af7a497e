"""A policy's results on held-out episodes, gathered from what a run emits."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dcsim.model import accounting
from dcsim.model.scenario import Scenario
from dcsim.runtime.hub import Emit
from dcsim.runtime.messages import Message
from dcsim.runtime.plan import Plan
from dcsim.runtime.runtimes import Runtime, run
from dcsim.study.load_curve import LoadCurve

Progress = Callable[[float, float], None]  # takes (done, total)


def no_progress(done: float, total: float) -> None:
    pass


class Evaluation:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.batches: list[np.ndarray] = []
        self.flows = np.zeros([scenario.config.site_count] * 2, int)  # jobs, from row to column
        self.load = LoadCurve(scenario)  # filled in only by a plan that keeps the log
        self.filled_share = self.simulating_s = 0.0

    def add(self, batch: Message) -> None:
        self.batches.append(batch.arrays["results/tallies"])
        self.flows += batch.arrays["results/flows"]
        if "results/log" in batch.arrays:
            self.load.add(batch.arrays["results/log"])
        self.simulating_s += batch.values["simulating_s"]
        machines = self.scenario.config.machine_counts
        self.filled_share = float(np.average(batch.values["filled_shares"], weights=machines))

    @property
    def tallies(self) -> np.ndarray:
        """[episodes, sites] TALLY"""
        return np.concatenate(self.batches)

    def summary(self) -> dict[str, Any]:
        tallies = self.tallies
        metered = self.scenario.config.energy is not None
        totals = accounting.totals(tallies, metered)
        return {
            "digest": accounting.digest(tallies),
            "episodes": len(tallies),
            "decisions": totals["jobs"]["arrived"],
            **totals,
            "sites": [accounting.totals(site, metered) for site in tallies.T],
            "site_names": self.scenario.config.sites.names,
            "flows": (self.flows / len(tallies)).tolist(),
            "filled_share": self.filled_share,
            "replay": self.scenario.arrivals.alterations or None,
        }


def evaluate(
    plan: Plan,
    runtime: Runtime = "inline",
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
