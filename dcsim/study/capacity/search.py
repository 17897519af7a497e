"""Searching for the cheapest fleet that meets the targets.

A search is a generator. It yields the work that it needs next and is sent the results, so that
several can share the workers, and none depends on their number.
"""

import math
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from dcsim.study.capacity.fleets import Fleet, Fleets, yearly_cost

T = TypeVar("T")
Search = Generator[list[Any], list[Any], T]
Shortfall = Callable[[Fleet], Search[float]]  # 0 where the targets are met, more the further off

MOST_LISTED = 2000  # cheaper fleets, beyond which they are not gone through
UNEVEN, EXCHANGED = 1.6, 3  # a lever that helps so many times less than another gives up 3 steps
FAR = 2  # a shortfall at which queues are long, and so trials slow


def together(searches: Iterable[Search[T]]) -> Search[list[T]]:
    """Run searches side by side, and return their results in order."""
    running, results = dict(enumerate(searches)), dict[int, T]()
    answers: dict[int, Any] = dict.fromkeys(running)
    while running:
        asked = {}
        for place, search in list(running.items()):
            try:
                asked[place] = search.send(answers[place])
            except StopIteration as end:
                results[place] = end.value
                del running[place]
        if asked:
            done = iter((yield [item for items in asked.values() for item in items]))
            answers = {place: list(islice(done, len(items))) for place, items in asked.items()}
    return [results[place] for place in sorted(results)]


def first(steps: range, start: int, meets: Callable[[int], Search[bool]]) -> Search[int | None]:
    """Find the first step that meets the targets, galloping up from `start` and then bisecting."""
    low, high = 0, steps.index(start)
    while not (yield from meets(steps[high])):
        if high == len(steps) - 1:
            return None
        low, high = high + 1, min(2 * high + 1, len(steps) - 1)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if (yield from meets(steps[middle])) else (middle + 1, high)
    return steps[low]


def cheapest(
    fleets: Fleets,
    short: Shortfall,
    start: Fleet,
    steps: tuple[float, float],
    most_rivals: int | None,
) -> Search[Fleet | None]:
    """Return a fleet that meets the targets.

    `steps` are the first step, as a share of a site, and the finest, as one of the fleet.
    With costs, it first buys what today's fleet lacks, and then removes what it can at the other
    sites: no machine is bought to replace another. Unless `most_rivals` is None, the fleet can't
    lose a single machine, and where there are no more cheaper fleets than that, all are tried.
    """
    levers: list[int] = fleets.mixes.tolist()
    if fleets.priced:
        size = yearly_cost(fleets.scenario) or 1
        types = fleets.typed if most_rivals is not None else fleets.likely_types(start)
        buying = _Stage(fleets, short, np.flatnonzero(types).tolist(), size)
        bought = yield from buying.run(tuple((fleets.typed * start).tolist()), steps, most_rivals)
        if bought is None:
            return None
        levers = [lever for lever in levers if lever in fleets.falling(bought)]
        start = tuple(start[n] if n in levers else own for n, own in enumerate(bought))
    stage = _Stage(fleets, short, levers, fleets.machines(fleets.repaired(start) or start))
    fleet = yield from stage.run(start, steps, most_rivals)
    if fleet is None or most_rivals is None:
        return fleet
    return (yield from _Stage(fleets, short, range(len(fleet)), 0).trimmed(fleet))


@dataclass
class _Stage:
    """A heuristic over some levers, which takes for granted that more machines serve no less.

    It takes a step of cost off every lever, buys back what helps most for its cost until the
    targets are met, and does that again with half the step. Where one lever helps far less than
    another, it first trades several steps of it for fewer of the others.
    """

    fleets: Fleets
    short: Shortfall
    levers: Sequence[int]
    size: float  # of the whole fleet, in the unit of those levers' costs
    gains: dict[int, float] = field(default_factory=dict)  # for their cost, when last tried

    def run(
        self, start: Fleet, steps: tuple[float, float], most_rivals: int | None
    ) -> Search[Fleet | None]:
        fleets, best = self.fleets, self.fleets.repaired(start)
        if best is None or not self.levers:
            return best
        money = steps[0] * self.size / len(fleets.mixes)
        finest = max(steps[1] * self.size, fleets.costs[self.levers].min())
        best = yield from self._nearer(best, money)
        if (best := (yield from self._grown(best, money))) is None:
            return None
        seen = set()
        while True:
            seen.add(before := best)
            is_single = money <= fleets.costs[self.levers].min()  # then an even swap may lead on
            limit = fleets.cost(best) + (money / 2 if is_single else 0)
            best = min((yield from self._bought_back(best, money, limit)), best, key=fleets.cost)
            if best == before and money > finest:
                best = yield from self._exchanged(best, money)
            if best in seen or (fleets.cost(before) - fleets.cost(best) < money and not is_single):
                if money <= finest:
                    break
                money /= 2
        return best if most_rivals is None else (yield from self._exactly(best, most_rivals))

    def _own(self, levers: Iterable[int]) -> list[int]:
        return [lever for lever in levers if lever in self.levers]

    def _bought_back(self, fleet: Fleet, money: float, limit: float) -> Search[Fleet]:
        fleets, smaller = self.fleets, fleet
        for lever in self._own(fleets.falling(fleet)):
            smaller = fleets.moved(smaller, lever, -money)
            self.gains.pop(lever, None)
        repaired = fleets.repaired(smaller) or fleet
        return (yield from self._filled(repaired, money, limit)) or fleet

    def _exchanged(self, fleet: Fleet, money: float) -> Search[Fleet]:
        fleets, gains = self.fleets, self.gains
        falling = [lever for lever in fleets.falling(fleet) if lever in gains]
        for lever in sorted(falling, key=gains.__getitem__):
            smaller = fleets.repaired(fleets.moved(fleet, lever, -EXCHANGED * money)) or fleet
            if fleets.cost(fleet) - fleets.cost(smaller) < (EXCHANGED - 1) * money:
                continue
            if UNEVEN * gains[lever] < max(map(gains.__getitem__, falling)):
                limit = fleets.cost(fleet) - money / 2
                return (yield from self._filled(smaller, money, limit)) or fleet
        return fleet

    def _nearer(self, fleet: Fleet, money: float) -> Search[Fleet]:
        """Far from the targets, add cores at all sites at once, for as long as that helps much."""
        while (before := (yield from self.short(fleet))) > FAR:
            larger = fleet
            for lever in self.fleets.best_for_cores(self._own(self.fleets.rising(fleet))):
                larger = self.fleets.moved(larger, lever, money)
            if (yield from self.short(larger)) > before - FAR / 2:
                break
            fleet = larger
        return fleet

    def _grown(self, fleet: Fleet, money: float) -> Search[Fleet | None]:
        """Buy in ever larger steps until the targets are met, or give up."""
        fleets, largest, start = self.fleets, self.fleets.largest(fleet), self.fleets.cost(fleet)
        while (yield from self.short(fleet)):
            if fleets.cost(fleet) > start + self.size and (yield from self.short(largest)):
                return None
            larger = yield from self._step(fleet, money, math.inf)
            if larger is None:  # no lever helps on its own
                self.gains.clear()
                larger = fleet
                for lever in self._own(fleets.rising(fleet)):
                    larger = fleets.moved(larger, lever, money)
            if larger == fleet or fleets.machines(larger) >= fleets.machines(largest):
                return None if (yield from self.short(largest)) else largest
            fleet, money = larger, max(money, (fleets.cost(larger) - start) / 2)
        return fleet

    def _filled(self, fleet: Fleet, money: float, limit: float) -> Search[Fleet | None]:
        """Buy until the targets are met, unless that would cost `limit`."""
        own: Fleet | None = fleet if self.fleets.cost(fleet) < limit else None
        while own and (yield from self.short(own)):
            own = yield from self._step(own, money, limit)
        return own

    def _step(self, fleet: Fleet, money: float, limit: float) -> Search[Fleet | None]:
        """Move the lever that helps most. Gains mostly shrink, so only the best is tried anew."""
        fleets, tried = self.fleets, dict[int, float]()
        before, cost = (yield from self.short(fleet)), fleets.cost(fleet)
        larger = {
            lever: fleets.moved(fleet, lever, money) for lever in self._own(fleets.rising(fleet))
        }
        larger = {lever: own for lever, own in larger.items() if fleets.cost(own) < limit}
        while larger:
            best = max(larger, key=lambda lever: (self.gains.get(lever, 0), lever not in tried))
            levers = [lever for lever in larger if lever not in self.gains] or [best]
            if levers[0] in tried:
                return larger[best] if self.gains[best] > 0 else None
            shortfalls = yield from together(self.short(larger[lever]) for lever in levers)
            for lever, left in zip(levers, shortfalls, strict=True):
                tried[lever] = left
                self.gains[lever] = max(0, before - left) / (fleets.cost(larger[lever]) - cost)
            if enough := [larger[lever] for lever, left in tried.items() if not left]:
                return min(enough, key=fleets.cost)
        return None

    def _exactly(self, fleet: Fleet, most_trials: int) -> Search[Fleet]:
        """Return a fleet that can't lose a machine. Where few cheaper ones are left, try all."""
        while True:
            fleet = yield from self.trimmed(fleet)
            rivals = self._rivals(fleet)
            rivals = rivals if len(rivals) <= most_trials else []
            shortfalls = yield from together(map(self.short, rivals))
            enough = [rival for rival, left in zip(rivals, shortfalls, strict=True) if not left]
            if not enough:
                return fleet
            fleet = min(enough, key=self.fleets.cost)

    def _rivals(self, fleet: Fleet) -> list[Fleet]:
        """Return the cheaper fleets that no other cheaper one contains, if there are few."""
        fleets = self.fleets
        cheaper = dict.fromkeys(islice(self.fleets.cheaper_than(fleet, self.levers), MOST_LISTED))
        return [
            own
            for own in (cheaper if len(cheaper) < MOST_LISTED else ())
            if not any(fleets.changed(own, lever, 1) in cheaper for lever in fleets.rising(own))
            and not fleets.missing_cores(own)
        ]

    def trimmed(self, fleet: Fleet) -> Search[Fleet]:
        fleets = self.fleets
        while True:
            levers = self._own(fleets.falling(fleet))
            shortfalls = yield from together(
                self.short(fleets.changed(fleet, n, -1)) for n in levers
            )
            if all(shortfalls):
                return fleet
            for lever in (n for n, left in zip(levers, shortfalls, strict=True) if not left):
                step = 1
                while step:
                    smaller = fleets.changed(fleet, lever, -step)
                    if smaller[lever] >= fleets.least[lever] and not (
                        yield from self.short(smaller)
                    ):
                        fleet, step = smaller, 2 * step
                    else:
                        step //= 2
