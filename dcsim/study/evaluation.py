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
        self.blocks: np.ndarray | None = None  # [blocks, sites] TALLY of a record
        self.flows = np.zeros([scenario.config.site_count] * 2, int)  # jobs, from row to column
        self.load = LoadCurve(scenario)  # filled in only by a plan that keeps the log
        self.filled_share = self.simulating_s = 0.0

    def add(self, batch: Message) -> None:
        self.batches.append(batch.arrays["results/tallies"])
        self.blocks = batch.arrays.get("results/blocks")
        self.flows += batch.arrays["results/flows"]
        if "results/log" in batch.arrays:
            self.load.add(batch.arrays["results/log"])
        self.simulating_s += batch.values["simulating_s"]
        machines = self.scenario.config.recorded_counts
        self.filled_share = float(np.average(batch.values["filled_shares"], weights=machines))

    @property
    def tallies(self) -> np.ndarray:
        """[episodes, sites] TALLY"""
        return np.concatenate(self.batches)

    @property
    def samples(self) -> np.ndarray:
        """[samples, sites] TALLY, for intervals."""
        return self.tallies if self.blocks is None else self.blocks

    def _by_site(self, metered: bool) -> list[dict[str, Any]]:
        """A site's overload is taken from the work of all that sent jobs there, in proportion."""
        sites = [accounting.totals(site, metered) for site in self.tallies.T]
        sent = self.flows + np.diag(~self.flows.any(axis=0))
        overloads = sent / sent.sum(axis=0) @ [site["overload"] for site in sites]
        for site, overload in zip(sites, overloads.tolist(), strict=True):
            work = site["work_served"], overload, site["work_arrived"]
            site["served_share"] = accounting.served_share(*work)
        names = self.scenario.config.site_names
        return [{"name": name} | site for name, site in zip(names, sites, strict=True)]

    def summary(self) -> dict[str, Any]:
        tallies = self.tallies
        metered = self.scenario.config.energy is not None
        totals = accounting.totals(tallies, metered)
        return {
            "digest": accounting.digest(tallies),
            "episodes": len(tallies),
            "decisions": totals["jobs"]["arrived"],
            **totals,
            "sites": self._by_site(metered),
            "site_names": self.scenario.config.sites.names,
            "flows": (self.flows / len(tallies)).tolist(),
            "filled_share": self.filled_share,
            "record": self.scenario.record,
            "span_episodes": self.scenario.span_episodes(len(tallies)),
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
