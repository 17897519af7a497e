"""Searching for the smallest fleet that meets a target, site by site."""

import heapq
from bisect import bisect_left
from collections.abc import Callable, Sequence

import numpy as np

MOST_SITES_APART = 8  # with more, trying each on its own would take too long

Fleet = tuple[int, ...]  # the machines of each site
Shortfall = Callable[[Fleet], float]  # 0 where the target is met, and more the further off it is


def first(steps: range, start: int, meets: Callable[[int], bool]) -> int | None:
    """Find the first step that meets the target, galloping up from `start` and then bisecting."""
    low, high = 0, steps.index(start)
    while not meets(steps[high]):
        if high == len(steps) - 1:
            return None
        low, high = high + 1, min(2 * high + 1, len(steps) - 1)
    return steps[bisect_left(steps, True, low, high, key=meets)]


def grown(floors: Fleet, extra: int, weights: Sequence[float]) -> Fleet:
    """Share more machines out in proportion, so that no site loses one as their number grows."""
    shares = np.array(weights if any(weights) else [1] * len(weights), float)
    counts = np.zeros(len(floors), int)
    for _ in range(extra):
        counts[np.argmax(shares / (2 * counts + 1))] += 1
    return tuple((counts + floors).tolist())


def stride(fleet: Fleet) -> int:
    """Return the machines below which a change is lost in the noise of placing the jobs."""
    return max(1, sum(fleet) // 200)


def smallest(floors: Fleet, weights: Sequence[float], most: int, short: Shortfall) -> Fleet | None:
    """Return a fleet of at most `most` machines, from which no site can lose one.

    `weights` is a first guess at each site's machines above its floor. This is a heuristic, and it
    takes for granted that more machines serve no less.
    """
    extras = range(max(0, most - sum(floors)) + 1)
    guess = min(extras[-1], max(1, round(sum(weights))))
    if len(floors) > MOST_SITES_APART:
        extra = first(extras, guess, lambda extra: not short(grown(floors, extra, weights)))
        return None if extra is None else grown(floors, extra, weights)
    if not short(floors):
        return floors
    while short(enough := grown(floors, guess, weights)):
        if guess == extras[-1]:
            return None
        guess = min(2 * guess, extras[-1])

    step = first_step = 1 << max(0, (guess // (2 * len(floors))).bit_length() - 1)
    fleet = floors
    while step >= min(first_step, stride(enough)):
        if not short(fleet := _filled(fleet, step, sum(enough), short)):
            enough = min(enough, fleet, key=sum)
        fleet = tuple(max(floor, count - step) for floor, count in zip(floors, fleet, strict=True))
        step //= 2
    return _trimmed(enough, floors, short)


def _changed(fleet: Fleet, site: int, machines: int) -> Fleet:
    return tuple(count + machines * (other == site) for other, count in enumerate(fleet))


def _filled(fleet: Fleet, step: int, most: int, short: Shortfall) -> Fleet:
    """Add machines where they help most, until the target is met or there are `most`.

    What a site gains from more machines only shrinks, so only the best site is tried anew.
    """
    sites = [(-np.inf, site) for site in range(len(fleet))]
    while short(fleet) and sum(fleet) < most:
        site = heapq.heappop(sites)[1]
        larger = _changed(fleet, site, step)
        entry = short(larger) - short(fleet), site
        if not short(larger) or not sites or entry <= sites[0]:
            fleet = larger
        heapq.heappush(sites, entry)
    return fleet


def _trimmed(fleet: Fleet, floors: Fleet, short: Shortfall) -> Fleet:
    before = None
    while fleet != before:
        before = fleet
        for site, floor in enumerate(floors):
            step = 1
            while step:
                smaller = _changed(fleet, site, -step)
                if smaller[site] >= floor and not short(smaller):
                    fleet, step = smaller, 2 * step
                else:
                    step //= 2
    return fleet
