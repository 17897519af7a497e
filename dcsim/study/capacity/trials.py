"""Playing a fleet under a policy, and judging it by the targets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from dcsim.errors import UserError
from dcsim.learners.table import AnyPolicy
from dcsim.model import accounting
from dcsim.model.metrics import METRICS
from dcsim.runtime.centers import CenterPlan
from dcsim.scenario.config_tables import Outage
from dcsim.scenario.loading import check_size
from dcsim.scenario.scenario import Scenario
from dcsim.study.capacity.fleets import Fleet, Fleets
from dcsim.study.capacity.search import Search, together
from dcsim.study.capacity.targets import Target
from dcsim.study.evaluation import Evaluation
from dcsim.study.results import Cause
from dcsim.study.statistics import Sampling, estimate
from dcsim.study.work import Item

End = Literal["mean", "best", "worst"]  # of a metric's interval
UNFINISHED = 20  # the excess that it counts as if none of the jobs, or of the services, can run
MOST_WASTED = 0.25  # of the jobs' work; a fleet that evicts more may never work its backlog off


@dataclass(frozen=True)
class Trial:
    """What came of one fleet under one policy."""

    runs: Sequence[Evaluation]  # one for each of its seeds
    targets: Sequence[Target]
    sampling: Sampling
    queues: bool
    limits_waste: bool

    @cached_property
    def tallies(self) -> np.ndarray:
        return np.concatenate([run.tallies for run in self.runs])

    def total(self, name: str) -> float:
        return METRICS[name].total(self.tallies)

    @cached_property
    def achieved(self) -> dict[str, float]:
        return {each.metric.name: each.metric.total(self.tallies) for each in self.targets}

    def excesses(self, end: End = "mean") -> list[float]:
        """Return each target's, and any for work that can't run or is evicted too often."""
        excesses = []
        for target in self.targets:
            metric, value = target.metric, self.achieved[target.metric.name]
            if end != "mean":
                each = np.stack([self.sampling.values(metric, run.samples) for run in self.runs])
                worst, best = estimate(each, self.sampling.starts_s).interval[:: metric.sign]
                value = best if end == "best" else worst
            excesses.append(target.excess(value, self.tallies))
        return [*excesses, *filter(None, [UNFINISHED * self._unfinished, self._excess_waste])]

    @property
    def _unfinished(self) -> float:
        share = self.total("background_unserved") / (self.total("background") or 1)
        if not self.queues:
            return share
        jobs = accounting.job_counts(self.tallies).jobs
        return share + (jobs["lost"] + self.tallies["stranded"].sum()) / (jobs["arrived"] or 1)

    @property
    def _excess_waste(self) -> float:
        if not self.limits_waste:
            return 0
        share = self.total("wasted") / (self.total("work_arrived") or 1)
        return math.log(max(1, share / MOST_WASTED))

    @cached_property
    def shortfall(self) -> float:
        """0 if all targets are met."""
        return float(np.sum(np.maximum(self.excesses(), 0)))

    @property
    def overload_share(self) -> float:
        return self.total("overload") / (self.total("work_arrived") or 1)

    @property
    def cause(self) -> Cause:
        """That of most of what was not served."""
        if self.total("background_unserved"):
            return "services"
        if self._excess_waste:
            return "evictions"
        counts = accounting.job_counts(self.tallies)
        outage = sum(counts.lost["outage"].values())
        causes: dict[Cause, float] = {"outage": outage, "no_room": counts.jobs["lost"] - outage}
        causes["overload"] = self.overload_share * counts.jobs["arrived"]
        if self.queues:
            causes["no_room"] += self.tallies["stranded"].sum()
            causes["waiting"] = 0.5
        return max(causes, key=causes.__getitem__)


@dataclass(frozen=True)
class Trials:
    """Plays fleets under one policy, or several as its seeds."""

    fleets: Fleets
    policies: Sequence[AnyPolicy]
    targets: Sequence[Target]
    episodes: int
    outage_s: int | None  # for which they must survive the loss of any one site

    @cached_property
    def _played(self) -> dict[tuple[Fleet, Outage | None, float], Trial]:
        return {}

    @property
    def limits_waste(self) -> bool:
        """An outage wastes work on any fleet, and a user may set a limit of their own."""
        config, metrics = self.fleets.config, [target.metric.name for target in self.targets]
        return config.queues and not config.outages and "wasted" not in metrics

    def losses(self, fleet: Fleet) -> list[tuple[Outage, int]]:
        """Return each site's loss at this fleet's worst moment for it, and that moment."""
        demand, cores, losses = self.fleets.demand, self.fleets.resources(fleet)[:, 0], []
        for site, own in enumerate(cores):
            if self.outage_s:
                start_s = demand.worst_start_s(self.outage_s, cores.sum() - own)
                losses.append((demand.outage(site, start_s, self.outage_s), start_s))
        return losses

    def of(self, policy: AnyPolicy) -> "Trials":
        return replace(self, policies=[policy])

    def play(self, fleet: Fleet, loss: Outage | None = None, load: float = 1) -> Search[Trial]:
        if (key := (fleet, loss, load)) not in self._played:
            scenario = with_more_jobs(self.fleets.variant(fleet), load)
            if loss:
                scenario = scenario.with_config(outages=(*scenario.config.outages, loss))
            check_size(scenario)
            plans = (
                CenterPlan(scenario=scenario, policy=each, episodes=self.episodes)
                for each in self.policies
            )
            runs = yield [Item(verb="try", plan=plan) for plan in plans]
            sampling = Sampling.of(scenario, self.episodes)
            queues, limits_waste = scenario.config.queues, self.limits_waste and not loss
            self._played[key] = trial = Trial(runs, self.targets, sampling, queues, limits_waste)
            for metric in (target.metric for target in self.targets if load >= 1):
                if not metric.needs and metric.whole and not metric.whole(trial.tallies).any():
                    raise UserError(f"no job arrives that counts for the target {metric.target}")
        return self._played[key]

    def with_losses(self, fleet: Fleet, load: float = 1) -> Search[list[Trial]]:
        return together(self.play(fleet, loss, load) for loss, _ in self.losses(fleet))

    def shortfall(self, fleet: Fleet, load: float = 1) -> Search[float]:
        """A fleet that fails with no site lost is not tried any further, and ranks behind all."""
        if self.fleets.missing_cores(fleet):
            return np.inf
        if shortfall := (yield from self.play(fleet, None, load)).shortfall:
            return shortfall + (1 if self.outage_s else 0)
        shortfall = sum(each.shortfall for each in (yield from self.with_losses(fleet, load)))
        return shortfall / (1 + shortfall)

    def meets(self, fleet: Fleet, end: End, load: float = 1) -> Search[bool]:
        if self.fleets.missing_cores(fleet):
            return False
        if max((yield from self.play(fleet, None, load)).excesses(end)) > 0:
            return False
        return all(
            max(each.excesses(end)) <= 0 for each in (yield from self.with_losses(fleet, load))
        )

    def worst(self, fleet: Fleet, load: float = 1) -> Search[Trial]:
        played = [
            (yield from self.play(fleet, None, load)),
            *(yield from self.with_losses(fleet, load)),
        ]
        return max(played, key=lambda trial: max(trial.excesses()))


def with_more_jobs(scenario: Scenario, factor: float) -> Scenario:
    if factor == 1:
        return scenario
    config = scenario.config
    scale = tuple(factor * own for own in config.job_scales)
    return scenario.with_config(arrivals=config.arrivals.model_copy(update={"scale": scale}))


def unscaled(scenario: Scenario) -> Scenario:
    """Return it with the jobs and the services as they were recorded."""
    tables = {"arrivals": scenario.config.arrivals, "background": scenario.config.background}
    scaled = {name: own for name, own in tables.items() if hasattr(own, "scale")}
    return scenario.with_config(
        **{name: own.model_copy(update={"scale": (1.0,)}) for name, own in scaled.items()}
    )


def can_have_more_jobs(scenario: Scenario) -> bool:
    return hasattr(scenario.config.arrivals, "scale") and not scenario.config.problem.arrivals
