"""Long holes in the series of one site's machines, and filling them from the others.

A machine's CPU is taken to be its `scale` times the site's `level` at that tick. Both are fitted to
the ticks outside the holes, so the level does not move when a busy or an idle machine drops out.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from trace_tools.durations import UNITS_S
from trace_tools.machine import MAX_GAP_S

Spans = list[tuple[int, int]]
# Machines that together do less than this share of an average machine's work say nothing of the
# site: the jitter of one idle machine would be multiplied into all the others.
LEAST_TELLING_SCALE = 0.1
MAX_ROUNDS = 500
SETTLED_SCALE = 1e-7


def holes_within(stretches: Spans, start_s: int, end_s: int) -> Spans:
    """Return the parts of the span that lie in a machine's long holes.

    The span's time before the first bin, or after the last, is one if it reaches too far from it.
    """
    holes = [(before[1], after[0]) for before, after in pairwise(stretches)]
    first_s, last_s = stretches[0][0], stretches[-1][1]
    if first_s - start_s > MAX_GAP_S:
        holes.insert(0, (start_s, first_s))
    if end_s - last_s > MAX_GAP_S:
        holes.append((last_s, end_s))
    return [(max(a, start_s), min(b, end_s)) for a, b in holes if a < end_s and b > start_s]


def fill_from_site(cpu_pct: np.ndarray, edges_s: np.ndarray, holes: Sequence[Spans]) -> None:
    """Overwrite the ticks of float32[ticks, machines] that lie wholly in a machine's `holes`."""
    missing = _Missing(edges_s, holes)
    for machine, ticks in missing.slices:
        cpu_pct[ticks, machine] = 0
    scale, level = _fit(cpu_pct, missing)
    telling = missing.sum_by_tick(scale) >= LEAST_TELLING_SCALE
    if not telling.any():  # every sample is 0
        return
    level = np.where(telling, level, _usual_level(level, telling, edges_s))
    for machine, ticks in missing.slices:
        cpu_pct[ticks, machine] = np.minimum(scale[machine] * level[ticks], 100)


class _Missing:
    """Machine `_machine[i]` lacks the ticks from `_first[i]` up to `_end[i]`.

    The sums are over the cells that are not missing, and cost a step a hole, not a step a cell.
    """

    def __init__(self, edges_s: np.ndarray, holes: Sequence[Spans]) -> None:
        machine = np.repeat(np.arange(len(holes)), list(map(len, holes)))
        spans = np.array([hole for own in holes for hole in own])
        first = np.searchsorted(edges_s, spans[:, 0])
        end = np.searchsorted(edges_s[1:], spans[:, 1], side="right")
        whole = first < end
        self._machine, self._first, self._end = machine[whole], first[whole], end[whole]
        self._machines, self._edges = len(holes), len(edges_s)
        ticks = map(slice, self._first.tolist(), self._end.tolist())
        self.slices = list(zip(self._machine.tolist(), ticks, strict=True))

    def sum_by_tick(self, of_machines: np.ndarray) -> np.ndarray:
        leaving = np.bincount(self._first, of_machines[self._machine], self._edges)
        returning = np.bincount(self._end, of_machines[self._machine], self._edges)
        return of_machines.sum() - np.cumsum(leaving - returning)[:-1]

    def sum_by_machine(self, of_ticks: np.ndarray) -> np.ndarray:
        before = np.append(0, np.cumsum(of_ticks))
        in_holes = before[self._end] - before[self._first]
        return before[-1] - np.bincount(self._machine, in_holes, self._machines)


def _fit(cpu_pct: np.ndarray, missing: _Missing) -> tuple[np.ndarray, np.ndarray]:
    """Return `scale` and `level` by iterative proportional fitting, from a grid with 0 in holes.

    Scales average 1, so the level is the site's mean. A machine without a sample has the scale 1.
    """
    by_tick, by_machine = (cpu_pct.sum(axis, dtype=np.float64) for axis in (1, 0))
    scale, level = np.zeros(len(by_machine)), np.ones(len(by_tick))
    seen = missing.sum_by_machine(level) > 0
    for _ in range(MAX_ROUNDS):
        previous, scale = scale, _ratio(by_machine, missing.sum_by_machine(level))
        scale /= scale[seen].mean() or 1
        level = _ratio(by_tick, missing.sum_by_tick(scale))
        if np.abs(scale - previous).max() < SETTLED_SCALE:
            break
    return np.where(seen, scale, 1), level


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.zeros(len(above)), where=below > 0)


def _usual_level(level: np.ndarray, known: np.ndarray, edges_s: np.ndarray) -> np.ndarray:
    """Return for each tick the mean known level at its time of day, or else of all times."""
    slot = (edges_s[:-1] - edges_s[0]) % UNITS_S["d"] // (edges_s[1] - edges_s[0])
    days, total = np.bincount(slot, known), np.bincount(slot, level * known)
    return np.where(days > 0, _ratio(total, days), level[known].mean())[slot]
