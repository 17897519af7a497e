"""The services' demand, and the cores that it leaves for jobs on each machine."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

from dcsim.scenario.fields import Span, cycle
from dcsim.scenario.fleet import Machines, usable_cores, whole_steps
from dcsim.scenario.scenario import Scenario
from trace_tools.resample import resample


class ServiceLoad(NamedTuple):
    spare: np.ndarray  # float32 [steps of the span, machines] cores
    demand: np.ndarray  # float64 [steps of the span, K] cores; 0 at sites that are out of sight


class Services:
    """Reads each site's series once. It serves every fleet that `sites.add` makes of a scenario."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.filled_shares = np.zeros(scenario.config.site_count)
        self._used: dict[tuple[int, Span], np.ndarray] = {}

    @classmethod
    def of(cls, scenario: Scenario) -> "Services":
        return _shared.get() or cls(scenario)

    @contextmanager
    def shared(self) -> Iterator[None]:
        """Serve every run within, whose scenarios may differ only in their fleets and jobs."""
        token = _shared.set(self)
        try:
            yield
        finally:
            _shared.reset(token)

    def demand(self, site: int, span_s: Span) -> np.ndarray:
        """Return the cores that a site's services ask for at each tick."""
        return self._recorded(site, span_s).sum(axis=1, dtype=float) * self._scale(site)

    def background(self, fleet: list[Machines], sites: range, span_s: Span) -> ServiceLoad:
        config, spare, step_s = self.scenario.config, [], self.scenario.load_step_s(span_s)
        demand = np.zeros(((span_s[1] - span_s[0]) // step_s, config.site_count))
        for site in sites:
            demand[:, site] = self.demand(site, span_s)
            used, limit = self._recorded(site, span_s), config.background.limit
            spare.append(_spread(used, demand[:, site], fleet[site], self._scale(site), limit))
        return ServiceLoad(np.ascontiguousarray(np.hstack(spare), np.float32), demand)

    def _scale(self, site: int) -> float:
        return cycle(self.scenario.config.background.scale, site + 1)[site]

    def _recorded(self, site: int, span_s: Span) -> np.ndarray:
        """Return the cores in use, [ticks, recorded machines and then the retired ones]."""
        if (site, span_s) not in self._used:
            cores = whole_steps(self._sizes(site)).astype(np.float32)
            used = cores - whole_steps((1 - self._cpu_pct(site, span_s) / 100) * cores)
            # Rotating within the span keeps test moments out of every site's training.
            config, step_s = self.scenario.config, self.scenario.load_step_s(span_s)
            rows = round(config.shift_ticks[site] * config.tick_s / step_s)
            self._used[site, span_s] = np.roll(used, rows, axis=0)
        return self._used[site, span_s]

    def _sizes(self, site: int) -> np.ndarray:
        recorded = self.scenario.fleet[site].recorded_cores
        gone = self.scenario.hosts(site)[len(recorded) :]
        sizes = self.scenario.open_series().cores if gone else {}
        return np.append(recorded, [sizes.get(machine, recorded[0]) for machine in gone])

    def _cpu_pct(self, site: int, span_s: Span) -> np.ndarray:
        scenario, step_s = self.scenario, self.scenario.load_step_s(span_s)
        times_s, machines = np.arange(*span_s, step_s), scenario.hosts(site)
        if scenario.config.background.source == "none":
            return np.zeros((len(times_s), len(machines)), np.float32)
        columns = {machine: column for column, machine in enumerate(dict.fromkeys(machines))}
        read_s = scenario.stand_in_s or span_s
        grid = resample(scenario.open_series(), list(columns), *read_s, step_s, scenario.own_fleet)
        self.filled_shares[site] = max(self.filled_shares[site], grid.filled_share)
        rows = (times_s - read_s[0]) // step_s % len(grid.cpu_pct)
        return grid.cpu_pct[rows].take([columns[machine] for machine in machines], axis=1)


_shared = ContextVar[Services | None]("services", default=None)


def _spread(
    used: np.ndarray, demand: np.ndarray, machines: Machines, scale: float, limit: float
) -> np.ndarray:
    """Return the cores that a site's demand leaves on each of its machines.

    A machine keeps the shape of its own series. Added machines relieve all in proportion to their
    load. What has lost its machine, or does not fit on it, goes where there is room, in proportion.
    """
    usable = usable_cores(machines, limit).astype(np.float32)
    each_once = np.array_equal(np.sort(machines.models), np.arange(used.shape[1]))
    as_recorded = each_once and np.array_equal(
        machines.cores, machines.recorded_cores[machines.models]
    )
    if scale == 1 and limit == 1 and as_recorded:
        return usable - used.take(machines.models, axis=1)
    load = used.take(machines.models, axis=1)
    load *= (scale * machines.cores / machines.recorded_cores[machines.models]).astype(np.float32)
    load *= _shares(demand, load)
    room = np.maximum(usable - load, 0)
    room *= _shares(usable.sum(dtype=float) - demand, room)
    return whole_steps(room)


def _shares(wanted: np.ndarray, cores: np.ndarray) -> np.ndarray:
    """Return [ticks, 1]: the factor, from 0 to 1, that brings each row's sum down to `wanted`."""
    total = np.maximum(cores.sum(axis=1, dtype=float), 1e-9)
    return np.clip(wanted / total, 0, 1).astype(np.float32)[:, None]
