"""An upper bound on the reward of queued jobs: a fluid linear program with hindsight.

Cores and GPUs are two separate fluids, which flow to any site and moment at no cost. A group of
jobs can't get ahead of starting each on arrival. What it falls behind that costs waiting, and what
it falls behind its deadlines costs late jobs, both as if its largest jobs had borne it.
"""

from typing import NamedTuple

import numpy as np

from dcsim.errors import RunError
from dcsim.model.cluster.records import Cluster
from dcsim.model.records import World
from dcsim.scenario.needs import CARD

MOST_STEPS = 1200
MOST_TIERS = 3  # of a site's machines, by their power
SIZE_RATIO = 4  # within a group of jobs


class Group(NamedTuple):
    earliest: np.ndarray  # [steps + 1] the work done by each edge if all start on arrival
    latest: np.ndarray  # and if all start as late as they may
    total: float
    largest: float  # job's work; infinite where their waiting is charged to the other fluid
    may_be_late: bool


def work_by(
    edges: np.ndarray, starts: np.ndarray, ticks: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """Return the work that jobs have done by each edge, if they run from these starts."""

    def ramps(begins: np.ndarray) -> np.ndarray:
        order = np.argsort(begins)
        begun = np.searchsorted(begins[order], edges)
        slope, offset = (np.append(0, np.cumsum(v[order]))[begun] for v in (sizes, sizes * begins))
        return slope * edges - offset

    return np.maximum(ramps(starts) - ramps(starts + ticks), 0)


def _groups(
    jobs: np.ndarray, sizes: np.ndarray, charged: np.ndarray, edges: np.ndarray
) -> list[Group]:
    starts, ticks = jobs["tick"].astype(float), jobs["duration"].astype(float)
    work, latest = sizes * ticks, jobs["deadline"] - ticks
    kinds = np.floor(np.log(np.maximum(work, 1e-9)) / np.log(SIZE_RATIO))
    kinds = np.where(latest < starts, -np.inf, np.where(charged, kinds, np.inf))
    groups = []
    for kind in np.unique(kinds[work > 0]):
        own = (kinds == kind) & (work > 0)
        done = [work_by(edges, each[own], ticks[own], sizes[own]) for each in (starts, latest)]
        largest = work[own].max() if np.isfinite(kind) else np.inf
        groups.append(
            Group(done[0], np.minimum(*done), work[own].sum(), largest, kind < 0 and np.isinf(kind))
        )
    return groups


def _least_cost(
    world: World, groups: list[Group], rates: np.ndarray, room: np.ndarray, step: int, on_time: bool
) -> float | None:
    """`rates` [steps + 1, K] are those of a unit of work, and `room` [steps, K] what fits."""
    from scipy import sparse  # slow to import
    from scipy.optimize import linprog

    rules, (steps, sites), count = world.rules, room.shape, len(groups)
    unit = max(group.total for group in groups) / steps  # which keeps the numbers near 1
    earliest = np.array([group.earliest for group in groups]) / unit
    latest = np.array([group.latest[1:] for group in groups]) / unit
    per_job = np.array([unit / group.largest for group in groups])
    each, every = sparse.eye_array(steps), sparse.eye_array(count * steps)
    rise = each - sparse.eye_array(steps, k=-1)
    beyond = rates[-1].min() * unit  # for work that is left after the last step
    # Variables: work done by each group and step; at each step and site; waiting; and lateness.
    done_cost = np.zeros((count, steps))
    done_cost[:, -1] = -beyond
    waiting_cost = np.repeat(per_job * rules["wait_penalty"] * rules["tick_h"] * step, steps)
    costs = [
        done_cost.ravel(),
        unit * rates[:-1].ravel(),
        waiting_cost,
        per_job * rules["late_penalty"],
    ]
    most_late = [0 if on_time and not group.may_be_late else np.inf for group in groups]
    uppers = [
        earliest[:, 1:].ravel(),
        room.ravel() / unit,
        np.full(count * steps, np.inf),
        most_late,
    ]
    flow = [
        sparse.kron(np.ones((1, count)), rise),
        -sparse.kron(each, np.ones((1, sites))),
        None,
        None,
    ]
    rows = [
        flow,  # work that an eviction wastes may use more room, and earn from negative prices
        [-sparse.kron(sparse.eye_array(count), rise), None, None, None],
        [-every, None, -every, None],
        [-every, None, None, -sparse.kron(sparse.eye_array(count), np.ones((steps, 1)))],
    ]
    limits = [np.zeros(steps), np.zeros(count * steps), -earliest[:, :-1].ravel(), -latest.ravel()]
    if rules["keeps_background"] and not len(world.outages):
        rows = [*rows, [-part for part in flow[:2] if part is not None] + flow[2:]]
        limits = [*limits, np.zeros(steps)]
    upper = np.concatenate(uppers)
    solution = linprog(
        np.concatenate(costs),
        A_ub=sparse.block_array(rows, format="csr"),
        b_ub=np.concatenate(limits),
        bounds=np.column_stack([np.zeros(len(upper)), upper * (1 + 1e-9)]),
    )
    if on_time and solution.status == 2:
        return None
    if not solution.success:
        raise RunError(f"the bound's linear program failed: {solution.message}")
    return solution.fun + beyond * sum(group.total for group in groups) / unit


def _lowest(table: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Return the least of a repeating table's rows from each `first` to its `last`."""
    return np.array(
        [
            table[np.arange(a, min(b + 1, a + len(table))) % len(table)].min(axis=0)
            for a, b in zip(first, last, strict=True)
        ]
    )


def fluid_bound(world: World, cluster: Cluster, on_time: bool) -> float | None:
    """Bound one episode's reward or, `on_time`, that of policies which make no job late.

    There is no such policy where that is None. Jobs that are late even at once are excused.
    """
    rules, jobs, start = world.rules, world.jobs, world.clocks["start"][0]
    jobs = jobs[(jobs["tick"] >= 0) & (jobs["tick"] < rules["uncounted"]) & (jobs["able"] > 0)]
    if not len(jobs):
        return 0.0
    ends, row = jobs["tick"] + jobs["duration"].astype(np.int64), rules["tariff_step"]
    end = np.clip(jobs["deadline"], ends, ends + 2 * rules["ticks"]).max() + row
    step = row * -(-end // (row * MOST_STEPS))
    edges = np.arange(-((start + rules["tariff_lead"]) % row), end + step, step)
    firsts, lasts = start + edges[:-1], start + edges[1:] - 1
    tariffs = world.tariffs[:-1]
    weighted = rules["price_weight"] * tariffs["price"] + rules["carbon_weight"] * tariffs["carbon"]
    rates = _lowest(weighted, *((each + rules["tariff_lead"]) // row for each in (firsts, lasts)))
    rates = np.vstack([rates, weighted.min(axis=0)]) * rules["tick_h"]
    demand = _lowest(world.demand, firsts // rules["load_step"], lasts // rules["load_step"])
    demand[edges[1:] > rules["ticks"] + rules["patience"]] = 0
    pieces, has_gpus = jobs["pieces"].astype(float), jobs["each_gpus"] > 0
    fluids = {
        "core_kw": (
            jobs["each_cores"] * pieces,
            ~has_gpus,
            (world.sites["usable"] - demand).clip(0),
        ),
        "gpu_kw": (jobs["each_gpus"] * pieces / CARD, has_gpus, world.sites["gpus"] + 0 * demand),
    }
    cost = rules["wait_penalty"] * jobs["early_s"].sum() / 3600
    cost += rules["late_penalty"] * np.count_nonzero(jobs["deadline"] < ends)
    for power, (sizes, charged, room) in fluids.items():
        if groups := _groups(jobs, sizes, charged, edges):
            sites, least, most, size = _tiers(world, cluster.machines[0], power)
            own = np.where(rates[:, sites] < 0, most, least) * rates[:, sites]
            fits = np.minimum(room[:, sites], size) * step
            if (part := _least_cost(world, groups, own, fits, step, on_time)) is None:
                return None
            cost += part
    return -float(cost)


def _tiers(world: World, machines: np.ndarray, key: str) -> tuple[np.ndarray, ...]:
    """Group machines by the power of a core, or a card. Return each group's site, least and most
    power, and cores or cards."""
    tiers = []
    for site, own in enumerate(np.split(machines, world.sites["first_machine"][1:])):
        sizes = own["cards" if key == "gpu_kw" else "usable"].astype(float)
        levels = np.unique(own[key][sizes > 0])
        for alike in np.array_split(levels, min(len(levels), MOST_TIERS)) if len(levels) else ():
            tiers.append((site, alike[0], alike[-1], sizes[np.isin(own[key], alike)].sum()))
    return tuple(map(np.array, zip(*tiers, strict=True)))


def standing_charge(world: World, cluster: Cluster, sleeps: bool) -> float:
    """Return the charge for the idle power and the services' in an episode.

    If machines may sleep, the services take only their share of the thriftiest one's idle power.
    """
    rules, start = world.rules, world.clocks["start"][0]
    step = np.gcd.reduce(
        [start, *rules[["load_step", "tariff_step", "tariff_lead", "ticks"]].tolist()]
    )
    ticks = start + np.arange(0, rules["ticks"], step)
    rows = (ticks + rules["tariff_lead"]) // rules["tariff_step"] % (len(world.tariffs) - 1)
    rates = (
        rules["price_weight"] * world.tariffs["price"]
        + rules["carbon_weight"] * world.tariffs["carbon"]
    )
    moments, charge = ticks // rules["load_step"] % len(world.spare), 0.0
    for site, (first, end) in enumerate(world.sites[["first_machine", "end_machine"]].tolist()):
        machines = cluster.machines[0, first:end]
        idle_kw = cluster.switches[0, first:end]["idle_kw"]
        used = machines["usable"] - world.spare[:, first:end]
        rate, awake_kw = rates[rows, site], np.full(len(ticks), idle_kw.sum(dtype=float))
        if sleeps:
            least_kw = used.sum(axis=1)[moments] * (idle_kw / machines["usable"]).min()
            awake_kw = np.where(rate > 0, least_kw, awake_kw)
        charge += float(rate @ (awake_kw + (used @ machines["core_kw"])[moments]))
    return charge * step * rules["tick_h"]
