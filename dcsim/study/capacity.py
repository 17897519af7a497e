"""The fewest machines, or the highest load, at which a policy meets a target."""

import math
import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from time import perf_counter
from typing import Any

import numpy as np

from dcsim.errors import UserError
from dcsim.model import accounting
from dcsim.model.metrics import METRICS
from dcsim.policies.spec import Context
from dcsim.scenario.assumptions import assumptions
from dcsim.scenario.background import Services, usable_cores
from dcsim.scenario.config import MAX_MACHINES, Switching
from dcsim.scenario.fleet import site_machines
from dcsim.scenario.loading import check_size
from dcsim.scenario.scenario import Scenario
from dcsim.scenario.streams import Purpose
from dcsim.study import fleet_search
from dcsim.study.evaluation import Progress
from dcsim.study.fleet_search import Fleet
from dcsim.study.results import Capacity, Cause, Sized
from dcsim.study.statistics import Estimate, Sampling, estimate
from dcsim.study.studies import (
    Entrant,
    Options,
    Point,
    Policies,
    all_policies,
    announce,
    entrants,
    run_study,
)
from dcsim.study.tasks.centers import DataCenters
from dcsim.study.work import Work

POLICIES = ("local", "overflow", "least-loaded")
EPISODES, MOST_EPISODES = 100, 1000  # by default: more than the first where jobs are few
ENOUGH_JOBS = 10_000
REACH = 16  # the search goes up to this many times the config's machines or load
LOAD_STEPS = 200  # to the config's load
TARGETS = {metric.target: metric for metric in METRICS.values() if metric.target}


def parse_target(text: str) -> tuple[str, float]:
    match = re.fullmatch(r"(\w+)>?=(\d*[.,]?\d+)(%?)", text.lower().replace(" ", ""))
    share = float(match[2].replace(",", ".")) / (100 if match[3] else 1) if match else 0
    if not match or match[1] not in TARGETS or not 0 < share <= 1:
        raise UserError(
            f"{text!r} is no target: write one of {', '.join(TARGETS)}, as in served=99%"
        )
    return match[1], share


@dataclass(frozen=True)
class Trial:
    """What came of one fleet and load under one policy."""

    share: Estimate  # of the target's measure
    work: list[float]  # core-hours that arrive at each site in an episode
    unserved: float  # core-hours of the services, likewise
    overload_share: float  # of the work
    cause: Cause  # of most of what was not served

    def shortfall(self, target: float, end: str = "mean") -> float:
        """Return 0 if the target is met, judging by the mean or by an end of its interval."""
        return max(0, target - getattr(self.share, end)) + self.unserved / (sum(self.work) or 1)


class Trials:
    """Plays a scenario with other fleets or more jobs, and reads its trace only once."""

    def __init__(
        self, scenario: Scenario, measure: str, episodes: int, rows: Sequence[Entrant]
    ) -> None:
        self.rows = {row.label: row for row in rows}
        self.scenario, self.measure, self.episodes = scenario, measure, episodes
        self.services, self.sampling = Services(scenario), Sampling.of(scenario, episodes)
        self.today = tuple(scenario.config.machine_counts)
        self.run = cache(self._run)

    def variant(self, fleet: Fleet, load: float = 1) -> Scenario:
        config = self.scenario.config
        add = tuple(np.subtract(fleet, config.recorded_counts).tolist())
        changes: dict[str, Any] = {"sites": config.sites.model_copy(update={"add": add})}
        if load != 1:
            scale = tuple(load * own for own in config.job_scales)
            changes["arrivals"] = config.arrivals.model_copy(update={"scale": scale})
        return self.scenario.with_config(**changes)

    def floors(self) -> Fleet:
        """Return the fewest machines that hold each site's services at their peak."""
        scenario, limit = self.scenario, self.scenario.config.background.limit

        def floor(site: int) -> int:
            peak = self.services.demand(site, scenario.span_s(Purpose.TEST)).max()
            machines = scenario.fleet[site]
            size = float(machines.cores[0]) if scenario.config.sites.cores else None
            sized = partial(site_machines, tuple(machines.recorded_cores), cores=size)
            counts = range(MAX_MACHINES)
            return bisect_left(counts, peak, 1, key=lambda n: usable_cores(sized(n), limit).sum())

        return tuple(map(floor, range(len(self.today))))

    def _run(self, policy: str, fleet: Fleet, load: float = 1) -> Trial:
        point = Point(DataCenters(self.variant(fleet, load)), self.episodes)
        metric = TARGETS[self.measure]
        check_size(point.task.scenario)
        with self.services.shared():
            (entries,) = run_study([point], [self.rows[policy]], Options(tunes=False), Work())
        runs = entries[policy].evaluations
        tallies = np.concatenate([run.tallies for run in runs])
        if load >= 1 and metric.whole and not metric.whole(tallies).any():
            raise UserError(f"no job arrives that counts for the target {self.measure}")
        values = np.stack([self.sampling.values(metric, run.samples) for run in runs])
        work, counts = tallies["work_arrived"].mean(axis=0), accounting.job_counts(tallies)
        overload_share = METRICS["overload"].total(tallies) / (float(work.sum()) or 1)
        outage = sum(counts.lost["outage"].values())
        unserved = METRICS["background_unserved"].total(tallies)
        causes: dict[Cause, float] = {"outage": outage, "no_room": counts.jobs["lost"] - outage}
        causes["overload"] = overload_share * counts.jobs["arrived"]
        cause = "services" if unserved else max(causes, key=causes.__getitem__)
        share = estimate(values, self.sampling.starts_s)
        return Trial(share, work.tolist(), unserved, overload_share, cause)


def find(
    task: DataCenters,
    target: str,
    policies: Policies,
    what: str,
    episodes: int | None,
    progress: Progress,
) -> Capacity:
    """`what` is "machines" or "load"."""
    started, (measure, share), scenario = perf_counter(), parse_target(target), task.scenario
    others = [
        row for row in entrants(task, policies) or entrants(task, POLICIES) if row.label != "local"
    ]
    rows = [*entrants(task, "local"), *others]
    if what not in ("machines", "load"):
        raise UserError('find is "machines" or "load"')
    if scenario.open_series().normalised:
        raise UserError(
            "the trace's CPU is normalised, so it is no share of a machine and can't size a fleet: "
            "give a trace of real usage"
        )
    if what == "load" and isinstance(scenario.config.arrivals, Switching):
        raise UserError("switching arrivals bring one job a tick, so they have no load to raise")
    if what == "load" and scenario.config.problem.arrivals:
        raise UserError("problem.arrivals gives all jobs, so they have no load to raise")
    for policy in all_policies(rows):
        if what == "machines" and (policy.trains or policy.fitted):
            raise UserError(
                f"{policy.text} fits only one number of machines: give a run with --find load"
            )
        policy.build(Context(scenario))
    fitted = any(policy.fitted for policy in all_policies(rows))
    as_simulated, scenario = scenario.judged(fitted), scenario.judged(fitted, for_capacity=True)
    episodes = scenario.episodes(episodes, _default_episodes(scenario), least=2)
    notes = announce(assumptions(scenario, episodes))
    trials = Trials(scenario, measure, episodes, rows)

    sized: list[Sized] = []
    for row in rows:
        progress(len(sized), len(rows))
        own = (_fewest_machines if what == "machines" else _highest_load)(trials, row.label, share)
        local = (sized or [own])[0].machines
        saved = local - own.machines if what == "machines" and local and own.machines else None
        sized.append(own.model_copy(update={"saved": saved}))
    options = [] if scenario.record else [f"--episodes {episodes}"]
    options += [] if scenario == as_simulated else ["--set trace.evaluate=whole"]
    return Capacity(
        target=f"{measure} ≥ {100 * share:g}%",
        find=what,
        configured=sum(trials.today),
        configured_by_site=list(trials.today),
        background_unserved=trials.run("local", trials.today).unserved,
        site_names=scenario.config.site_names,
        placement=getattr(scenario.config.service, "placement", None),
        searched=REACH,
        each_site_searched=len(trials.today) <= fleet_search.MOST_SITES_APART,
        policies=sized,
        episodes=episodes,
        span_episodes=scenario.span_episodes(episodes),
        blocks=trials.sampling.blocks,
        simulate_options=options,
        filled_share=float(np.average(trials.services.filled_shares, weights=trials.today)),
        notes=notes,
        seconds=perf_counter() - started,
    )


def _default_episodes(scenario: Scenario) -> int:
    jobs = scenario.arrivals.per_tick * scenario.config.ticks
    return min(max(EPISODES, math.ceil(ENOUGH_JOBS / (jobs or 1))), MOST_EPISODES)


def _fewest_machines(trials: Trials, policy: str, share: float) -> Sized:
    scenario, floors, today = trials.scenario, trials.floors(), trials.run(policy, trials.today)
    hours = scenario.timing(Purpose.TEST).ticks * scenario.config.tick_s / 3600
    weights = [w / hours / m.mean_cores for w, m in zip(today.work, scenario.fleet, strict=True)]
    most = min(REACH * max(sum(trials.today), sum(floors)), MAX_MACHINES)
    found = None
    if sum(floors) < most and not _always_unserved(scenario, today):
        found = fleet_search.smallest(
            floors, weights, most, lambda fleet: trials.run(policy, fleet).shortfall(share)
        )
    if found is None:
        unknown = dict.fromkeys(("machines", "by_site", "cores_by_site", "add"))
        largest = fleet_search.grown(floors, max(0, most - sum(floors)), weights)
        last = today if _always_unserved(scenario, today) else trials.run(policy, largest)
        return Sized(
            name=policy, **unknown, ci=(None, None), achieved=last.share.mean, cause=last.cause
        )

    above = np.subtract(found, floors).tolist()

    def meets(extra: int, end: str) -> bool:
        fleet = fleet_search.grown(floors, extra, above)
        return not trials.run(policy, fleet).shortfall(share, end)

    step = fleet_search.stride(found)
    fewer, more = range(sum(above), -1, -step), range(sum(above), most - sum(floors) + 1, step)
    too_few = fleet_search.first(fewer, fewer[0], lambda extra: not meets(extra, "high"))
    surely = fleet_search.first(more, more[0], lambda extra: meets(extra, "low"))
    variant = trials.variant(found)
    return Sized(
        name=policy,
        machines=sum(found),
        ci=[
            sum(floors) + (0 if too_few is None else too_few + step),
            None if surely is None else sum(floors) + surely,
        ],
        by_site=list(found),
        cores_by_site=[machines.total_cores for machines in variant.fleet],
        add=list(variant.config.sites.add),
        achieved=trials.run(policy, found).share.mean,
        overload_share=trials.run(policy, found).overload_share,
        cause=trials.run(policy, found).cause,
    )


def _always_unserved(scenario: Scenario, today: Trial) -> bool:
    """Say whether an outage strands services that no number of machines could take."""
    config = scenario.config
    site_outages = any(outage.site is not None for outage in config.outages)
    return site_outages and today.unserved > 0 and not (config.fails_over and config.site_count > 1)


def _highest_load(trials: Trials, policy: str, share: float) -> Sized:
    def at(step: int) -> Trial:
        return trials.run(policy, trials.today, step / LOAD_STEPS)

    def last(end: str) -> int | None:
        steps = range(1, REACH * LOAD_STEPS + 1)
        failing = fleet_search.first(steps, LOAD_STEPS, lambda n: at(n).shortfall(share, end) > 0)
        return (failing or steps[-1] + 1) - 1 or None

    low, found, high = map(last, ("low", "mean", "high"))
    return Sized(
        name=policy,
        machines=found and sum(trials.today),
        at_least=found == REACH * LOAD_STEPS,  # the search ended before the target failed
        load_factor=found and found / LOAD_STEPS,
        ci=(low and low / LOAD_STEPS, high and high / LOAD_STEPS),
        achieved=at(found or LOAD_STEPS).share.mean,
        cause=at(found or LOAD_STEPS).cause,
    )
