"""The fleets that a search may choose from, what each costs, and which hold the services."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from dcsim.scenario.config_tables import MAX_MACHINES
from dcsim.scenario.fields import cycle
from dcsim.scenario.fleet import Machines, usable_cores, whole_steps
from dcsim.scenario.scenario import Scenario
from dcsim.scenario.site_tables import MachineType
from dcsim.study.capacity.demand import RESOURCES, Demand
from trace_tools.machine import site_key

REACH = 16  # a search goes up to this many times the machines or the load
ROUNDING = 1e-6  # cores
NEARLY = 0.75  # of the most that a type gives for its cost

Fleet = tuple[int, ...]  # the machines that each lever adds to today's


class Lever(NamedTuple):
    """A way to change a site: by machines of one type or, with no label, in the site's own mix."""

    site: int
    label: str | None
    cost: float  # of one machine a year, or 1 in a mix, where machines are only counted
    sizes: tuple[float, ...]  # RESOURCES of one machine; for a mix, the most that any has


def resources(machines: Machines, limit: float) -> np.ndarray:
    """Return RESOURCES: the usable cores, the memory and the GPUs."""
    others = (machines.column(key).sum() for key in RESOURCES[1:])
    return np.array([usable_cores(machines, limit).sum(), *others])


def yearly_cost(scenario: Scenario) -> float | None:
    cost = sum(float(own.column("cost", math.nan).sum()) for own in scenario.fleet)
    return None if math.isnan(cost) else cost


def _outdoes(one: MachineType, other: MachineType) -> bool:
    has_all = all((getattr(one, key) or 0) >= (getattr(other, key) or 0) for key in RESOURCES)
    same_gpus = not other.gpus or one.gpu_model == other.gpu_model
    return has_all and same_gpus and (one.cost or 0) <= (other.cost or 0)


class Fleets:
    """Machines are bought by type where all have a cost, and otherwise added in the site's mix.

    They are removed in that mix, and only at a site that buys none. `survives` says whether any
    one site may be lost, and `keeps` whether all of today's machines stay.
    """

    def __init__(self, demand: Demand, keeps: bool, survives: bool) -> None:
        self.demand, self.scenario = demand, (scenario := demand.scenario)
        self.config = config = scenario.config
        self.priced = bool(scenario.stock) and all(
            each.cost for site in scenario.stock for each in site.types
        )
        self.levers = [lever for site in range(config.site_count) for lever in self._levers(site)]
        self.sites = np.array([lever.site for lever in self.levers])
        self.typed = np.array([lever.label is not None for lever in self.levers])
        self.costs = np.array([lever.cost for lever in self.levers])
        self.mixes = np.flatnonzero(~self.typed)  # each site's lever
        self.today: Fleet = (0,) * len(self.levers)
        self._mixed = cache(self._mix)

        # Each row of `together` picks sites that must have `needed` cores between them.
        self.together, self.needed = np.eye(config.site_count), demand.services.max(axis=0)
        self.least = tuple(
            0 if keeps or lever.label else self._fewest(lever.site) for lever in self.levers
        )
        if survives:
            peak = demand.services.sum(axis=1).max()
            others = (1 - self.together) * (config.background.failover != "none")
            self.together = np.vstack([self.together, others])
            self.needed = np.append(self.needed, np.full(config.site_count, peak))

    def _levers(self, site: int) -> Iterator[Lever]:
        machines, limit = self.scenario.fleet[site], self.config.background.limit

        def sizes(each: MachineType) -> tuple[float, ...]:
            return float(whole_steps(np.array(each.cores * limit))), each.memory_gib or 0, each.gpus

        yield Lever(site, None, 1, tuple(np.max(list(map(sizes, machines.types)), axis=0)))
        offered: dict[str, MachineType] = {}
        stock = self.scenario.stock[site] if self.priced else None
        for label, own in zip(stock.labels, stock.types, strict=True) if stock else ():
            if not any(_outdoes(other, own) for other in offered.values()):
                offered = {k: other for k, other in offered.items() if not _outdoes(own, other)}
                offered[label] = own
        yield from (Lever(site, key, own.cost or 0, sizes(own)) for key, own in offered.items())

    def _mix(self, site: int, added: int) -> np.ndarray:
        """Return a site's RESOURCES, with so many more machines in its mix."""
        fleet = self.changed(self.today, self.mixes[site], added)
        return resources(self.variant(fleet).fleet[site], self.config.background.limit)

    def _fewest(self, site: int) -> int:
        """Return the lowest that a site's mix goes, while that holds its services' peak."""
        fewer, needed = range(1 - self.config.mixed_counts[site], 0), self.needed[site] - ROUNDING
        return fewer.start + bisect_left(fewer, needed, key=lambda n: self._mixed(site, n)[0])

    def variant(self, fleet: Fleet) -> Scenario:
        sites, count = self.config.sites, self.config.site_count
        add = np.take(fleet, self.mixes) + cycle(sites.add, count)
        bought = [dict(own) for own in cycle(sites.buy, count)]
        for lever, more in zip(self.levers, fleet, strict=True):
            if lever.label and more:
                own = bought[lever.site]
                label = next((k for k in own if site_key(k) == site_key(lever.label)), lever.label)
                own[label] = own.get(label, 0) + more
        buy = tuple(tuple(own.items()) for own in bought) if any(bought) else ((),)
        changes = {"add": tuple(add.tolist()), "buy": buy}
        return self.scenario.with_config(sites=sites.model_copy(update=changes))

    @staticmethod
    def changed(fleet: Fleet, lever: int, machines: int) -> Fleet:
        return (*fleet[:lever], fleet[lever] + machines, *fleet[lever + 1 :])

    def machines(self, fleet: Fleet) -> int:
        return sum(self.config.machine_counts) + sum(fleet)

    def cost(self, fleet: Fleet) -> float:
        return float(self.costs @ fleet)

    def rank(self, fleet: Fleet) -> tuple[float, int]:
        """The better fleet buys less or, failing that, has fewer machines."""
        return float(self.costs @ (self.typed * fleet)), sum(fleet)

    def resources(self, fleet: Fleet) -> np.ndarray:
        """Return [K, RESOURCES]."""
        totals = np.array([self._mixed(site, fleet[at]) for site, at in enumerate(self.mixes)])
        sizes = np.array([lever.sizes for lever in self.levers])
        np.add.at(totals, self.sites, sizes * (self.typed * fleet)[:, None])
        return totals

    def bought_for(self, fleet: Fleet, site: int) -> np.ndarray:
        """Return [RESOURCES] which may be the reason for what a site buys, or all if it buys none.

        Of those, the purchase must give about as much for its cost as the site's best type does.
        """
        offered, values = self._values(site)
        if not (bought := np.take(fleet, offered) > 0).any():
            return np.ones(len(RESOURCES), bool)
        best = values.max(axis=0)
        shares = values[bought].max(axis=0) / np.where(best, best, 1)
        return shares >= NEARLY * shares.max()

    def best_for_cores(self, levers: Iterable[int]) -> list[int]:
        """Return each site's lever, among these, that gives the most cores for its cost."""
        ranked = sorted(levers, key=lambda n: self.levers[n].sizes[0] / self.costs[n])
        return list({self.levers[lever].site: lever for lever in ranked}.values())

    def likely_types(self, fleet: Fleet) -> np.ndarray:
        """Return [levers] the types that a fleet has bought, and each site's best buy of the rest.

        That is the best for each of the RESOURCES for which the site has bought nothing.
        """
        likely = self.typed & np.greater(fleet, 0)
        for site in range(self.config.site_count):
            offered, values = self._values(site)
            is_open = ~self.bought_for(fleet, site) if likely[offered].any() else True
            likely[offered[values.argmax(axis=0)[is_open & values.any(axis=0)]]] = True
        return likely

    def _values(self, site: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a site's types, and [types, RESOURCES] what each gives for its cost."""
        offered = np.flatnonzero(self.typed & (self.sites == site))
        sizes = np.reshape([self.levers[n].sizes for n in offered], (-1, len(RESOURCES)))
        return offered, sizes / self.costs[offered, None]

    def missing_cores(self, fleet: Fleet) -> float:
        """Return the cores that the services lack at their peaks."""
        missing = self.needed - self.together @ self.resources(fleet)[:, 0]
        return float(missing[missing > ROUNDING].sum())

    def rising(self, fleet: Fleet) -> list[int]:
        """Return the levers that may add a machine."""
        by_type = self.priced & (np.take(fleet, self.mixes)[self.sites] >= 0)
        return np.flatnonzero(self.typed == by_type).tolist()

    def falling(self, fleet: Fleet) -> list[int]:
        """Return the levers that may take one away, the dearest first."""
        buys = np.bincount(self.sites, self.typed * fleet)[self.sites] > 0
        able = np.flatnonzero((self.typed == buys) & np.greater(fleet, self.least)).tolist()
        return sorted(able, key=lambda lever: -self.costs[lever])

    def moved(self, fleet: Fleet, lever: int, money: float) -> Fleet:
        """Spend about so much more, or less, on one lever: at least a machine's worth."""
        machines = int(math.copysign(max(1, round(abs(money) / self.costs[lever])), money))
        most = 0 if self.priced and not self.typed[lever] else math.inf
        count = int(min(max(fleet[lever] + machines, self.least[lever]), most))
        return self.changed(fleet, lever, count - fleet[lever])

    def repaired(self, fleet: Fleet) -> Fleet | None:
        """Add the cheapest cores until the services have room, if they ever can."""
        fleet = tuple(map(max, fleet, self.least))
        while missing := self.missing_cores(fleet):
            gains = {}
            for lever in self.rising(fleet):
                machines = missing / len(self.needed) / self.levers[lever].sizes[0] / 2
                larger = self.moved(fleet, lever, machines * self.costs[lever])
                spent = self.cost(larger) - self.cost(fleet)
                gains[larger] = (missing - self.missing_cores(larger)) / spent
            fleet = max(gains, key=gains.__getitem__)
            if not gains[fleet] or self.machines(fleet) > MAX_MACHINES:
                return None
        return fleet

    def largest(self, fleet: Fleet) -> Fleet:
        """Return the fleet beyond which a search gives up: REACH times this one, in the mix."""
        counts = np.array(self.variant(fleet).config.machine_counts)
        more = np.zeros(len(fleet), int)
        more[self.mixes] = counts * (min(REACH, MAX_MACHINES / counts.sum()) - 1)
        return tuple((more + fleet).tolist())

    def in_proportion(self, fleet: Fleet, machines: int) -> Fleet:
        """Add or remove machines, in proportion to what each lever has above its least."""
        above = np.subtract(fleet, self.least) * np.isin(range(len(fleet)), self.falling(fleet))
        shares, counts = above if above.any() else ~self.typed, np.zeros(len(fleet), int)
        for _ in range(above.sum() + machines):  # so no lever loses one as their number grows
            counts[np.argmax(shares / (2 * counts + 1))] += 1
        return tuple((fleet + counts - above).tolist())

    def cheaper_than(self, fleet: Fleet, levers: Sequence[int]) -> Iterator[Fleet]:
        """Yield every fleet that costs less, and differs only in these levers."""
        limit = self.cost(fleet)

        def varied(own: Fleet, rest: Sequence[int]) -> Iterator[Fleet]:
            if not rest:
                yield own
            while rest and self.cost(own) < limit:
                yield from varied(own, rest[1:])
                if rest[0] not in self.rising(own):
                    return
                own = self.changed(own, rest[0], 1)

        lowest = np.where(np.isin(range(len(fleet)), levers), self.least, fleet)
        return varied(tuple(lowest.tolist()), levers) if levers else iter(())

    def lower_bound(self, least_sizes: Sequence[float]) -> tuple[float, Fleet] | None:
        """Return the least that additions can cost, and those additions, if any are enough.

        They hold the services, and give all sites together `least_sizes` of RESOURCES.
        """
        from scipy.optimize import Bounds, LinearConstraint, milp  # slow to import

        sizes, today = np.array([each.sizes for each in self.levers]), self.resources(self.today)
        rows = np.vstack([self.together[:, self.sites] * sizes[:, 0], sizes.T])
        needs = [*self.needed - self.together @ today[:, 0], *least_sizes - today.sum(axis=0)]
        solution = milp(
            self.costs,
            constraints=LinearConstraint(rows, np.subtract(needs, ROUNDING)),
            integrality=1,
            bounds=Bounds(0, np.where(self.typed == self.priced, MAX_MACHINES, 0)),
            options={"node_limit": 1000},
        )
        if solution.x is None:
            return None
        return max(0.0, solution.mip_dual_bound), tuple(np.rint(solution.x).astype(int).tolist())
