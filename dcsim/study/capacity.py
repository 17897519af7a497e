"""The fewest machines, or the highest load, at which a policy meets a target."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from time import perf_counter
from typing import Any

import numpy as np

from dcsim.errors import UserError
from dcsim.model import accounting
from dcsim.model.metrics import METRICS
from dcsim.policies.spec import Context
from dcsim.scenario.assumptions import assumptions
from dcsim.scenario.background import Services
from dcsim.scenario.config_tables import MAX_MACHINES, Switching
from dcsim.scenario.fleet import usable_cores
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
from dcsim.study.targets import Target, parse_target
from dcsim.study.tasks.centers import DataCenters
from dcsim.study.work import Work

POLICIES = ("local", "overflow", "least-loaded")
EPISODES, MOST_EPISODES = 100, 1000  # by default: more than the first where jobs are few
CLUSTER_EPISODES = 8
ENOUGH_JOBS = 10_000
REACH = 16  # the search goes up to this many times the config's machines or load
LOAD_STEPS = 200  # to the config's load


@dataclass(frozen=True)
class Trial:
    """What came of one fleet and load under one policy."""

    values: dict[Target, Estimate]
    work: list[float]  # core-hours that arrive at each site in an episode
    unserved: float  # core-hours of the services, likewise
    unfinished: float  # the share of queued jobs that fit nowhere, or were stranded
    overload_share: float  # of the work
    cause: Cause  # of most of what was not served

    @property
    def achieved(self) -> dict[str, float]:
        return {target.metric.name: value.mean for target, value in self.values.items()}

    def shortfall(self, end: str = "mean") -> float:
        """Return 0 if all targets are met, by the mean or an interval's `best` or `worst` end."""
        missed = self.unserved / (sum(self.work) or 1) + self.unfinished
        for target, value in self.values.items():
            worst, best = value.interval[:: target.metric.sign]
            missed += target.miss({"mean": value.mean, "best": best, "worst": worst}[end])
        return missed


class Trials:
    """Plays a scenario with other fleets or more jobs, and reads its trace only once."""

    def __init__(
        self, scenario: Scenario, targets: Sequence[Target], episodes: int, rows: Sequence[Entrant]
    ) -> None:
        self.rows = {row.label: row for row in rows}
        self.scenario, self.targets, self.episodes = scenario, targets, episodes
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

            def usable(count: int) -> float:
                fleet = (*self.today[:site], count, *self.today[site + 1 :])
                return float(usable_cores(self.variant(fleet).fleet[site], limit).sum())

            counts = range(MAX_MACHINES)
            return (
                1
                if usable(1) >= peak
                else fleet_search.first(counts[1:], 1, lambda n: usable(n) >= peak) or counts[-1]
            )

        return tuple(map(floor, range(len(self.today))))

    def _run(self, policy: str, fleet: Fleet, load: float = 1) -> Trial:
        point = Point(DataCenters(self.variant(fleet, load)), self.episodes)
        check_size(point.task.scenario)
        with self.services.shared():
            (entries,) = run_study([point], [self.rows[policy]], Options(tunes=False), Work())
        runs = entries[policy].evaluations
        tallies, values = np.concatenate([run.tallies for run in runs]), {}
        for target in self.targets:
            metric = target.metric
            if load >= 1 and not metric.needs and metric.whole and not metric.whole(tallies).any():
                raise UserError(f"no job arrives that counts for the target {metric.target}")
            each = np.stack([self.sampling.values(metric, run.samples) for run in runs])
            values[target] = replace(
                estimate(each, self.sampling.starts_s), mean=metric.total(tallies)
            )
        work, counts = tallies["work_arrived"].mean(axis=0), accounting.job_counts(tallies)
        overload_share = METRICS["overload"].total(tallies) / (float(work.sum()) or 1)
        outage = sum(counts.lost["outage"].values())
        unserved = METRICS["background_unserved"].total(tallies)
        causes: dict[Cause, float] = {"outage": outage, "no_room": counts.jobs["lost"] - outage}
        causes["overload"], unfinished = overload_share * counts.jobs["arrived"], 0.0
        if self.scenario.config.queues:
            causes["no_room"] += tallies["stranded"].sum()
            causes["waiting"], unfinished = 0.5, causes["no_room"] / max(1, counts.jobs["arrived"])
        cause = "services" if unserved else max(causes, key=causes.__getitem__)
        return Trial(values, work.tolist(), unserved, unfinished, overload_share, cause)


def find(
    task: DataCenters,
    texts: Sequence[str],
    policies: Policies,
    what: str,
    episodes: int | None,
    progress: Progress,
) -> Capacity:
    """`what` is "machines" or "load"."""
    started, scenario = perf_counter(), task.scenario
    usual = "wait_p95=1h" if scenario.config.queues else "served=99%"
    targets = [parse_target(text, task.metrics) for text in texts or [usual]]
    if len({target.metric for target in targets}) < len(targets):
        raise UserError("two targets are for the same metric: keep one")
    alone = scenario.config.has_resources and scenario.config.site_count == 1
    others = [
        row
        for row in entrants(task, policies) or entrants(task, "local" if alone else POLICIES)
        if row.label != "local"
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
    trials = Trials(scenario, targets, episodes, rows)

    sized: list[Sized] = []
    for row in rows:
        progress(len(sized), len(rows))
        own = (_fewest_machines if what == "machines" else _highest_load)(trials, row.label)
        local = (sized or [own])[0].machines
        saved = local - own.machines if what == "machines" and local and own.machines else None
        sized.append(own.model_copy(update={"saved": saved}))
    options = [] if scenario.record else [f"--episodes {episodes}"]
    options += [] if scenario == as_simulated else ["--set trace.evaluate=whole"]
    return Capacity(
        target=" and ".join(map(str, targets)),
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
    if scenario.config.has_resources:
        return min(max(CLUSTER_EPISODES, math.ceil(ENOUGH_JOBS / (jobs or 1))), MOST_EPISODES)
    return min(max(EPISODES, math.ceil(ENOUGH_JOBS / (jobs or 1))), MOST_EPISODES)


def _fewest_machines(trials: Trials, policy: str) -> Sized:
    scenario, floors, today = trials.scenario, trials.floors(), trials.run(policy, trials.today)
    hours = scenario.timing(Purpose.TEST).ticks * scenario.config.tick_s / 3600
    weights = [w / hours / m.mean_cores for w, m in zip(today.work, scenario.fleet, strict=True)]
    if scenario.stock:  # where cores may not be what binds
        weights = np.maximum(weights, np.subtract(trials.today, floors)).tolist()
    most = min(REACH * max(sum(trials.today), sum(floors)), MAX_MACHINES)
    found = None
    if sum(floors) < most and not _always_unserved(scenario, today):
        found = fleet_search.smallest(
            floors, weights, most, lambda fleet: trials.run(policy, fleet).shortfall()
        )
    if found is None:
        unknown = dict.fromkeys(("machines", "by_site", "cores_by_site", "add"))
        largest = fleet_search.grown(floors, max(0, most - sum(floors)), weights)
        last = today if _always_unserved(scenario, today) else trials.run(policy, largest)
        return Sized(name=policy, **unknown, ci=(None, None), **_achieved(last), cause=last.cause)

    above = np.subtract(found, floors).tolist()

    def meets(extra: int, end: str) -> bool:
        fleet = fleet_search.grown(floors, extra, above)
        return not trials.run(policy, fleet).shortfall(end)

    step = fleet_search.stride(found)
    fewer, more = range(sum(above), -1, -step), range(sum(above), most - sum(floors) + 1, step)
    too_few = fleet_search.first(fewer, fewer[0], lambda extra: not meets(extra, "best"))
    surely = fleet_search.first(more, more[0], lambda extra: meets(extra, "worst"))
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
        **_achieved(trials.run(policy, found)),
        **_stock(variant),
        overload_share=trials.run(policy, found).overload_share,
        cause=trials.run(policy, found).cause,
    )


def _achieved(trial: Trial) -> dict[str, Any]:
    """`achieved` is the first target's."""
    return {"achieved": next(iter(trial.achieved.values())), "metrics": trial.achieved}


def _stock(scenario: Scenario) -> dict[str, Any]:
    """Count a fleet's machines by type, and add up their cost if all have one."""
    if not scenario.stock:
        return {}
    names = [[own.types[kind].type for kind in own.kinds] for own in scenario.fleet]
    cost = sum(own.column("cost", math.nan).sum() for own in scenario.fleet)
    return {"by_type": list(map(Counter, names)), "cost": None if math.isnan(cost) else cost}


def _always_unserved(scenario: Scenario, today: Trial) -> bool:
    """Say whether an outage strands services that no number of machines could take."""
    config = scenario.config
    site_outages = any(outage.site is not None for outage in config.outages)
    return site_outages and today.unserved > 0 and not (config.fails_over and config.site_count > 1)


def _highest_load(trials: Trials, policy: str) -> Sized:
    def at(step: int) -> Trial:
        return trials.run(policy, trials.today, step / LOAD_STEPS)

    def last(end: str) -> int | None:
        steps = range(1, REACH * LOAD_STEPS + 1)
        failing = fleet_search.first(steps, LOAD_STEPS, lambda n: at(n).shortfall(end) > 0)
        return (failing or steps[-1] + 1) - 1 or None

    low, found, high = map(last, ("worst", "mean", "best"))
    return Sized(
        name=policy,
        machines=found and sum(trials.today),
        at_least=found == REACH * LOAD_STEPS,  # the search ended before the target failed
        load_factor=found and found / LOAD_STEPS,
        ci=(low and low / LOAD_STEPS, high and high / LOAD_STEPS),
        **_achieved(at(found or LOAD_STEPS)),
        cause=at(found or LOAD_STEPS).cause,
    )
