"""The fewest machines, or the highest load, at which a policy meets a target."""

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from time import perf_counter
from typing import Any

import numpy as np

from dcsim.errors import UserError
from dcsim.model import accounting
from dcsim.model.background import Services, usable_cores
from dcsim.model.config import MAX_MACHINES, Switching
from dcsim.model.fleet import site_machines
from dcsim.model.loading import check_size
from dcsim.model.records import REJECTED
from dcsim.model.scenario import Scenario
from dcsim.model.streams import Purpose
from dcsim.policies.catalogue import AGENTS, is_trained_run, load_policy
from dcsim.runtime import inline
from dcsim.runtime.plan import Plan
from dcsim.runtime.runtimes import check_fit
from dcsim.study import fleet_search
from dcsim.study.assumptions import announce
from dcsim.study.evaluation import Progress, evaluate, no_progress
from dcsim.study.fleet_search import Fleet
from dcsim.study.planning_tables import capacity_verdict
from dcsim.study.statistics import Estimate, Sampling

POLICIES = ("local", "overflow", "least-loaded")
EPISODES, MOST_EPISODES = 100, 1000  # by default: more than the first where jobs are few
ENOUGH_JOBS = 10_000
REACH = 16  # the search goes up to this many times the config's machines or load
LOAD_STEPS = 200  # to the config's load

# What was placed and what arrived, from tallies [samples, sites].
MEASURES: dict[str, Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]] = {
    "served": lambda tallies: (tallies["work_served"], tallies["work_arrived"]),
    "jobs": lambda tallies: (tallies["jobs"][..., :REJECTED], tallies["jobs"]),
    "high": lambda tallies: (tallies["jobs"][..., 1, :REJECTED], tallies["jobs"][..., 1, :]),
}


def parse_target(text: str) -> tuple[str, float]:
    match = re.fullmatch(r"(\w+)>?=(\d*[.,]?\d+)(%?)", text.lower().replace(" ", ""))
    share = float(match[2].replace(",", ".")) / (100 if match[3] else 1) if match else 0
    if not match or match[1] not in MEASURES or not 0 < share <= 1:
        raise UserError(
            f"{text!r} is no target: write one of {', '.join(MEASURES)}, as in served=99%"
        )
    return match[1], share


@dataclass(frozen=True)
class Trial:
    """What came of one fleet and load under one policy."""

    share: Estimate  # of the target's measure
    work: list[float]  # core-hours that arrive at each site in an episode
    unserved: float  # core-hours of the services, likewise
    overload_share: float  # of the work
    cause: str  # of most of what was not served

    def shortfall(self, target: float, end: str = "mean") -> float:
        """Return 0 if the target is met, judging by the mean or by an end of its interval."""
        return max(0, target - getattr(self.share, end)) + self.unserved / (sum(self.work) or 1)


class Trials:
    """Plays a scenario with other fleets or more jobs, and reads its trace only once."""

    def __init__(self, scenario: Scenario, measure: str, episodes: int) -> None:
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
        plan = Plan(scenario=self.variant(fleet, load), policy=policy, episodes=self.episodes)
        check_size(plan.scenario)
        check_fit(plan, "inline")
        evaluation = evaluate(plan, partial(inline.run, services=self.services))
        samples, tallies = evaluation.samples, evaluation.tallies
        placed, arrived = (
            part.reshape(len(samples), -1).sum(axis=1) for part in MEASURES[self.measure](samples)
        )
        if not arrived.any() and load >= 1:
            raise UserError(f"no job arrives that counts for the target {self.measure}")
        # Work on cores above a machine's limit is not served, and so neither is that share of jobs.
        overload = samples["overload"].sum(axis=1)
        served = placed - overload * placed.sum() / (samples["work_served"].sum() or 1)
        totals = accounting.totals(tallies)
        work, share = tallies["work_arrived"].mean(axis=0), self.sampling.ratio(served, arrived)
        overload_share = totals["overload"] / (totals["work_arrived"] or 1)
        lost, outage = totals["jobs"]["lost"], sum(totals["lost"]["outage"].values())
        causes = {"outage": outage, "no_room": lost - outage}
        causes["overload"] = overload_share * totals["jobs"]["arrived"]
        cause = "services" if totals["background_unserved"] else max(causes, key=causes.__getitem__)
        return Trial(share, work.tolist(), totals["background_unserved"], overload_share, cause)


def capacity(
    scenario: Scenario,
    target: str = "served=99%",
    policies: Sequence[str] = (),
    *,
    find: str = "machines",
    episodes: int | None = None,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Return what `dcsim capacity --json` prints. `find` is "machines" or "load"."""
    started, (measure, share) = perf_counter(), parse_target(target)
    policies = [policies] if isinstance(policies, str) else policies
    names = list(dict.fromkeys(["local", *(policies or POLICIES)]))
    if find not in ("machines", "load"):
        raise UserError('find is "machines" or "load"')
    if find == "load" and isinstance(scenario.config.arrivals, Switching):
        raise UserError("switching arrivals bring one job a tick, so they have no load to raise")
    for name in names:
        if find == "machines" and (name in AGENTS or is_trained_run(name)):
            raise UserError(f"{name} fits only one number of machines: give a run with --find load")
        load_policy(name, scenario)
    fitted = any(map(is_trained_run, names))
    as_simulated, scenario = scenario.judged(fitted), scenario.judged(fitted, sizing=True)
    episodes = scenario.episodes(episodes, _default_episodes(scenario), least=2)
    notes, trials = announce(scenario, episodes), Trials(scenario, measure, episodes)

    rows: list[dict[str, Any]] = []
    for name in names:
        progress(len(rows), len(names))
        size = _fewest_machines if find == "machines" else _highest_load
        rows.append({"name": name} | size(trials, name, share))
    for row in rows:
        known = find == "machines" and row["machines"] and rows[0]["machines"]
        row["saved"] = rows[0]["machines"] - row["machines"] if known else None
    options = [] if scenario.record else [f"--episodes {episodes}"]
    options += [] if scenario == as_simulated else ["--set trace.evaluate=whole"]
    result = {
        "target": f"{measure} ≥ {100 * share:g}%",
        "find": find,
        "configured": sum(trials.today),
        "configured_by_site": list(trials.today),
        "background_unserved": trials.run("local", trials.today).unserved,
        "site_names": scenario.config.site_names,
        "placement": getattr(scenario.config.service, "placement", None),
        "searched": REACH,
        "each_site_searched": len(trials.today) <= fleet_search.MOST_SITES_APART,
        "policies": rows,
        "episodes": episodes,
        "span_episodes": scenario.span_episodes(episodes),
        "blocks": trials.sampling.blocks,
        "simulate_options": options,
        "filled_share": float(np.average(trials.services.filled_shares, weights=trials.today)),
        "notes": notes,
    }
    return {"verdict": capacity_verdict(result)} | result | {"seconds": perf_counter() - started}


def _default_episodes(scenario: Scenario) -> int:
    jobs = scenario.arrivals.per_tick * scenario.config.ticks
    return min(max(EPISODES, math.ceil(ENOUGH_JOBS / (jobs or 1))), MOST_EPISODES)


def _fewest_machines(trials: Trials, policy: str, share: float) -> dict[str, Any]:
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
        return unknown | {"ci": [None, None], "achieved": last.share.mean, "cause": last.cause}

    above = np.subtract(found, floors).tolist()

    def meets(extra: int, end: str) -> bool:
        fleet = fleet_search.grown(floors, extra, above)
        return not trials.run(policy, fleet).shortfall(share, end)

    step = fleet_search.stride(found)
    fewer, more = range(sum(above), -1, -step), range(sum(above), most - sum(floors) + 1, step)
    too_few = fleet_search.first(fewer, fewer[0], lambda extra: not meets(extra, "high"))
    surely = fleet_search.first(more, more[0], lambda extra: meets(extra, "low"))
    variant = trials.variant(found)
    return {
        "machines": sum(found),
        "ci": [
            sum(floors) + (0 if too_few is None else too_few + step),
            None if surely is None else sum(floors) + surely,
        ],
        "by_site": list(found),
        "cores_by_site": [machines.total_cores for machines in variant.fleet],
        "add": list(variant.config.sites.add),
        "achieved": trials.run(policy, found).share.mean,
        "overload_share": trials.run(policy, found).overload_share,
        "cause": trials.run(policy, found).cause,
    }


def _always_unserved(scenario: Scenario, today: Trial) -> bool:
    """Say whether an outage strands services that no number of machines could take."""
    config = scenario.config
    site_outages = any(outage.site is not None for outage in config.outages)
    return site_outages and today.unserved > 0 and not (config.fails_over and config.site_count > 1)


def _highest_load(trials: Trials, policy: str, share: float) -> dict[str, Any]:
    def at(step: int) -> Trial:
        return trials.run(policy, trials.today, step / LOAD_STEPS)

    def last(end: str) -> int | None:
        steps = range(1, REACH * LOAD_STEPS + 1)
        failing = fleet_search.first(steps, LOAD_STEPS, lambda n: at(n).shortfall(share, end) > 0)
        return (failing or steps[-1] + 1) - 1 or None

    low, found, high = map(last, ("low", "mean", "high"))
    return {
        "machines": found and sum(trials.today),
        "at_least": found == REACH * LOAD_STEPS,  # the search ended before the target failed
        "load_factor": found and found / LOAD_STEPS,
        "ci": [step and step / LOAD_STEPS for step in (low, high)],
        "achieved": at(found or LOAD_STEPS).share.mean,
        "cause": at(found or LOAD_STEPS).cause,
    }
