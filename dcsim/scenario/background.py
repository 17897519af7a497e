"""The services' demand, and the cores that it leaves for jobs on each machine."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dcsim.scenario.fields import Span, cycle
from dcsim.scenario.fleet import Machines, usable_cores, whole_steps
from dcsim.scenario.scenario import Scenario
from trace_tools.resample import resample

CELLS = 100_000  # that are worked on at a time, so that they stay in the processor's cache


class ServiceLoad(NamedTuple):
    spare: np.ndarray  # float32 [steps of the span, machines] cores
    demand: np.ndarray  # float64 [steps of the span, K] cores; 0 at sites that are out of sight


class Recorded(NamedTuple):
    used: np.ndarray  # float32 [steps, distinct series] cores
    columns: np.ndarray  # of the recorded machines, and then of the retired ones


def _parts(rows: int, columns: int) -> Iterator[slice]:
    step = max(1, CELLS // columns)
    return (slice(first, first + step) for first in range(0, rows, step))


@dataclass
class _Read:
    """The series that have been read, and the share of each site's values that lay in gaps."""

    filled_shares: np.ndarray
    used: dict[tuple[int, Span], Recorded] = field(default_factory=dict)


_keeping = ContextVar("keeping", default=False)


@lru_cache(maxsize=1)
def _kept(sites: int, *source: object) -> _Read:
    return _Read(np.zeros(sites))


@contextmanager
def keeping_series(clears: bool = False) -> Iterator[None]:
    """Within this, scenarios that differ only in their fleets and scales read their series once.

    Unless it `clears` them, they are kept for the next time.
    """
    token = _keeping.set(True)
    try:
        yield
    finally:
        _keeping.reset(token)
        if clears:
            _kept.cache_clear()


class Services:
    """Reads each site's series once."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario, config = scenario, scenario.config
        read = _Read(np.zeros(config.site_count))
        self._keeps = _keeping.get()
        if self._keeps:
            hosts = scenario.trace_digest, scenario.machine_ids, scenario.retired_ids
            clock = config.tick_s, config.sites.shift_s, scenario.stand_in_s, scenario.whole_s
            sizes = scenario.recorded_cores, config.sites.cores, scenario.own_fleet
            steps = config.background.source, scenario.load_step_s(scenario.whole_s)
            read = _kept(config.site_count, hosts, clock, sizes, steps)
        self.filled_shares, self._used = read.filled_shares, read.used

    def demand(self, site: int, span_s: Span) -> np.ndarray:
        """Return the cores that a site's services ask for at each step."""
        used, columns = self._recorded(site, span_s)
        if len(columns) > used.shape[1]:
            return used @ np.bincount(columns).astype(float) * self._scale(site)
        return used.sum(axis=1, dtype=float) * self._scale(site)

    def background(self, fleet: list[Machines], sites: range, span_s: Span) -> ServiceLoad:
        config, step_s = self.scenario.config, self.scenario.load_step_s(span_s)
        demand = np.zeros(((span_s[1] - span_s[0]) // step_s, config.site_count))
        edges = np.cumsum([0, *(len(fleet[site].kinds) for site in sites)])
        spare = np.empty((len(demand), edges[-1]), np.float32)
        for site, (first, end) in zip(sites, pairwise(edges), strict=True):
            demand[:, site] = self.demand(site, span_s)
            own, limit = self._recorded(site, span_s), config.background.limit
            _spread(
                own, demand[:, site], fleet[site], self._scale(site), limit, spare[:, first:end]
            )
            if not self._keeps:
                del self._used[site, span_s]
        return ServiceLoad(spare, demand)

    def _scale(self, site: int) -> float:
        return cycle(self.scenario.config.background.scale, site + 1)[site]

    def _recorded(self, site: int, span_s: Span) -> Recorded:
        if (site, span_s) not in self._used:
            config, step_s = self.scenario.config, self.scenario.load_step_s(span_s)
            pairs = list(zip(self.scenario.hosts(site), self._sizes(site).tolist(), strict=True))
            places = {pair: place for place, pair in enumerate(dict.fromkeys(pairs))}
            ids, sizes = zip(*places, strict=True)
            cores = whole_steps(np.array(sizes)).astype(np.float32)
            used = self._cpu_pct(site, ids, span_s)
            for rows in _parts(*used.shape):
                used[rows] = cores - whole_steps((1 - used[rows] / 100) * cores)
            # Rotating within the span keeps test moments out of every site's training.
            if turn := round(config.shift_ticks[site] * config.tick_s / step_s):
                used = np.roll(used, turn, axis=0)
            self._used[site, span_s] = Recorded(used, np.array([places[pair] for pair in pairs]))
        return self._used[site, span_s]

    def _sizes(self, site: int) -> np.ndarray:
        recorded = self.scenario.fleet[site].recorded_cores
        gone = self.scenario.hosts(site)[len(recorded) :]
        sizes = self.scenario.open_series().cores if gone else {}
        return np.append(recorded, [sizes.get(machine, recorded[0]) for machine in gone])

    def _cpu_pct(self, site: int, machines: Sequence[str], span_s: Span) -> np.ndarray:
        scenario, step_s = self.scenario, self.scenario.load_step_s(span_s)
        times_s = np.arange(*span_s, step_s)
        if scenario.config.background.source == "none":
            return np.zeros((len(times_s), len(machines)), np.float32)
        columns = {machine: column for column, machine in enumerate(dict.fromkeys(machines))}
        read_s = scenario.stand_in_s or span_s
        grid = resample(scenario.open_series(), list(columns), *read_s, step_s, scenario.own_fleet)
        self.filled_shares[site] = max(self.filled_shares[site], grid.filled_share)
        rows = (times_s - read_s[0]) // step_s % len(grid.cpu_pct)
        cpu_pct = grid.cpu_pct if read_s == span_s else grid.cpu_pct[rows]
        return cpu_pct.take([columns[machine] for machine in machines], axis=1)


def _spread(
    recorded: Recorded,
    demand: np.ndarray,
    machines: Machines,
    scale: float,
    limit: float,
    spare: np.ndarray,
) -> None:
    """Write the cores that a site's demand leaves on each of its machines.

    A machine keeps the shape of its own series. Added machines relieve all in proportion to their
    load. What has lost its machine, or does not fit on it, goes where there is room, in proportion.
    """
    usable, models = usable_cores(machines, limit).astype(np.float32), machines.models
    sizes = (scale * machines.cores / machines.recorded_cores[models]).astype(np.float32)
    each_once = np.array_equal(np.sort(models), np.arange(len(recorded.columns)))
    as_recorded = each_once and limit == 1 and scale == 1 and np.all(sizes == 1)
    columns = recorded.columns[models]
    for rows in _parts(*spare.shape):
        load = recorded.used[rows].take(columns, axis=1)
        if as_recorded:
            np.subtract(usable, load, out=spare[rows])
            continue
        load *= sizes
        load *= _shares(demand[rows], load)
        room = np.maximum(usable - load, 0)
        room *= _shares(usable.sum(dtype=float) - demand[rows], room)
        spare[rows] = whole_steps(room)


def _shares(wanted: np.ndarray, cores: np.ndarray) -> np.ndarray:
    """Return [ticks, 1]: the factor, from 0 to 1, that brings each row's sum down to `wanted`."""
    total = np.maximum(cores.sum(axis=1, dtype=float), 1e-9)
    return np.clip(wanted / total, 0, 1).astype(np.float32)[:, None]
