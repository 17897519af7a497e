"""The fewest machines, or the highest load, at which a policy meets a target on held-out time."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache
from time import perf_counter
from typing import Any

import numpy as np

from dcsim.errors import UserError
from dcsim.model.config import MAX_MACHINES, cycle
from dcsim.model.config_file import override
from dcsim.model.records import REJECTED
from dcsim.model.scenario import Scenario
from dcsim.policies.catalogue import AGENTS, is_trained_run, load_policy
from dcsim.runtime.plan import Plan
from dcsim.study.evaluation import Progress, evaluate, no_progress
from dcsim.study.standings import episode_starts
from dcsim.study.statistics import Estimate, estimate

POLICIES = ("local", "overflow", "least-loaded")
EPISODES = 100
REACH = 16  # the search goes up to this many times the config's machines or load
LOAD_STEPS = 200  # to the config's load

# What was served and what arrived, from tallies [episodes, sites].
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


def _variant(scenario: Scenario, machines: Sequence[int], load_factors: Any) -> Scenario:
    """Each site has its own machines, over again if need be, and the spans stay as they are."""
    config, changes = scenario.config, dict[str, Any]({"sites.machines": list(machines)})
    if load := getattr(config.arrivals, "load", None):
        changes["arrivals.load"] = np.multiply(cycle(load, len(machines)), load_factors).tolist()
    ids = tuple(tuple(cycle(own, n)) for own, n in zip(scenario.machine_ids, machines, strict=True))
    return scenario.model_copy(update={"config": override(config, changes), "machine_ids": ids})


def shared_out(total: int, weights: Sequence[int]) -> list[int]:
    """Share machines out in proportion, so that no site loses one as the total grows."""
    counts = np.ones(len(weights), int)
    for _ in range(total - len(weights)):
        counts[np.argmax(np.divide(weights, 2 * counts + 1))] += 1
    return counts.tolist()


def _share(scenario: Scenario, policy: str, measure: str, episodes: int) -> Estimate:
    """Estimate a ratio of sums, through the episodes' deviations from it."""
    tallies = evaluate(Plan(scenario=scenario, policy=policy, episodes=episodes)).tallies
    served, arrived = (
        part.reshape(episodes, -1).sum(axis=1) for part in MEASURES[measure](tallies)
    )
    if not arrived.any():
        raise UserError(f"no job arrives that counts for the target {measure}")
    ratio = served.sum() / arrived.sum()
    deviations = ratio + (served - ratio * arrived) / arrived.mean()
    return estimate(deviations[None], episode_starts(scenario, episodes))


def _first(steps: range, start: int, meets: Callable[[int], bool]) -> int | None:
    """Find the first step that meets the target, galloping up from `start` and then bisecting."""
    low, high = 0, steps.index(start)
    while not meets(steps[high]):
        if high == len(steps) - 1:
            return None
        low, high = high + 1, min(2 * high + 1, len(steps) - 1)
    return steps[bisect_left(steps, True, low, high, key=meets)]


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
    episodes = scenario.evenly(EPISODES) if episodes is None else episodes
    policies = [policies] if isinstance(policies, str) else policies
    names = list(dict.fromkeys(["local", *(policies or POLICIES)]))
    if find not in ("machines", "load") or episodes < 2:
        raise UserError('find is "machines" or "load", and an interval needs 2 episodes')
    if find == "load" and not getattr(scenario.config.arrivals, "load", None):
        raise UserError("these arrivals have no load to raise: give arrivals.load a value")
    for name in names:
        if find == "machines" and (name in AGENTS or is_trained_run(name)):
            raise UserError(f"{name} fits only one number of machines: give a run with --find load")
        load_policy(name, scenario)

    rows: list[dict[str, Any]] = []
    for name in names:
        progress(len(rows), len(names))
        size = _fewest_machines if find == "machines" else _highest_load
        rows.append({"name": name} | size(scenario, share, _sharer(name, measure, episodes)))
    for row in rows:
        known = find == "machines" and row["machines"] and rows[0]["machines"]
        row["saved"] = rows[0]["machines"] - row["machines"] if known else None
    return {
        "target": f"{measure} ≥ {100 * share:g}%",
        "find": find,
        "configured": sum(scenario.config.machine_counts),
        "searched": REACH,
        "policies": rows,
        "episodes": episodes,
        "seconds": perf_counter() - started,
    }


Sharer = Callable[[Scenario], Estimate]


def _sharer(policy: str, measure: str, episodes: int) -> Sharer:
    return lambda scenario: _share(scenario, policy, measure, episodes)


def _fewest_machines(scenario: Scenario, share: float, sharer: Sharer) -> dict[str, Any]:
    """The jobs stay the same as the machines change, so the load changes with them."""
    counts = scenario.config.machine_counts

    @cache
    def at(total: int) -> Estimate:
        machines = shared_out(total, counts)
        return sharer(_variant(scenario, machines, np.divide(counts, machines)))

    heaviest = np.max(getattr(scenario.config.arrivals, "load", None) or 0)
    least = max(len(counts), int(sum(counts) * heaviest / 50))  # fewer would pass the limit on load
    steps = range(least, min(REACH * sum(counts), MAX_MACHINES) + 1)
    low, found, high = (
        _first(steps, max(least, sum(counts)), lambda n, end=end: getattr(at(n), end) >= share)  # type: ignore[misc]
        for end in ("high", "mean", "low")
    )
    return {
        "machines": found,
        "ci": [low, high],
        "by_site": found and shared_out(found, counts),
        "achieved": at(found or steps[-1]).mean,
    }


def _highest_load(scenario: Scenario, share: float, sharer: Sharer) -> dict[str, Any]:
    counts = scenario.config.machine_counts

    @cache
    def at(step: int) -> Estimate:
        return sharer(_variant(scenario, counts, step / LOAD_STEPS))

    def last(end: str) -> int | None:
        steps = range(1, REACH * LOAD_STEPS + 1)
        failing = _first(steps, LOAD_STEPS, lambda step: getattr(at(step), end) < share)
        return (failing or steps[-1] + 1) - 1 or None

    low, found, high = map(last, ("low", "mean", "high"))
    return {
        "machines": found and sum(counts),
        "at_least": found == REACH * LOAD_STEPS,  # the search ended before the target failed
        "load_factor": found and found / LOAD_STEPS,
        "ci": [step and step / LOAD_STEPS for step in (low, high)],
        "achieved": at(found or 1).mean,
    }
