"""A site's machines: those that the trace recorded, and those that the scenario has."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from dcsim.errors import UserError
from dcsim.scenario.config import Config
from dcsim.scenario.config_tables import MAX_SITES
from dcsim.scenario.fields import cycle
from dcsim.scenario.inventory import SiteStock, Stock
from dcsim.scenario.site_tables import MachineType, Purchase
from dcsim.text import some
from trace_tools.machine import site_key

CORE_STEP = 1 / 256

Sizes = tuple[tuple[float, ...], ...]  # the cores of each machine, by site
Ids = tuple[tuple[str, ...], ...]


def whole_steps(cores: np.ndarray) -> np.ndarray:
    return np.rint(cores / CORE_STEP) * CORE_STEP


@dataclass(frozen=True, eq=False)
class Machines:
    recorded_cores: np.ndarray  # [recorded machines] the sizes that their CPU percent refers to
    models: np.ndarray  # [machines] the recorded machine that each one is, or is a copy of
    types: tuple[MachineType, ...]
    kinds: np.ndarray  # [machines] positions in `types`

    def column(self, key: str, default: float = 0) -> np.ndarray:
        """Return [machines] a key of their types."""
        values = [getattr(each, key) for each in self.types]
        return np.array([default if own is None else own for own in values], float)[self.kinds]

    @property
    def cores(self) -> np.ndarray:
        return self.column("cores")

    @property
    def total_cores(self) -> float:
        return float(self.cores.sum())

    @property
    def mean_cores(self) -> float:
        return round(float(self.cores.mean()), 9)

    def watts(self, config: Config, site: int) -> tuple[np.ndarray, ...]:
        """Return [machines] what each draws when idle, with all cores busy, and for a busy card."""
        columns = []
        for key in ("idle_w", "peak_w", "gpu_w"):
            given = getattr(config.energy, key, (0,)) or (np.nan,)
            own = self.column(key, cycle(given, site + 1)[site])
            columns.append(np.where(self.column("gpus") > 0, own, 0) if key == "gpu_w" else own)
            if np.isnan(columns[-1]).any():
                raise UserError(
                    f"some machines of {config.site_names[site]} have no {key}: give it in "
                    f"sites.inventory, or as energy.{key}"
                )
        if (columns[0] > columns[1]).any():
            raise UserError(f"at {config.site_names[site]}, a machine's idle_w is above its peak_w")
        return tuple(columns)


def fleet_of(config: Config, sizes: Sizes, stock: Stock, ids: Ids) -> list[Machines]:
    """`sizes` and `ids` are those of the recorded machines."""
    if stock:
        bought = cycle(config.sites.buy, config.site_count)
        return list(map(stocked_machines, sizes, config.mixed_counts, stock, ids, bought))
    cores = cycle(config.sites.cores or [None], config.site_count)
    return list(map(site_machines, sizes, config.machine_counts, cores))


def _in_the_same_mix(kinds: np.ndarray, count: int) -> np.ndarray:
    """Return the positions of `count` machines. A larger count keeps all of a smaller one's."""
    turn = np.zeros(len(kinds))
    for kind in np.unique(kinds):
        (alike,) = np.nonzero(kinds == kind)
        turn[alike] = (np.arange(len(alike)) + 0.5) / len(alike)
    picked = np.resize(np.argsort(turn, kind="stable"), count)
    picked[: len(kinds)].sort()
    return picked


@lru_cache(maxsize=4 * MAX_SITES)
def site_machines(recorded_cores: tuple[float, ...], count: int, cores: float | None) -> Machines:
    """Return `count` machines in the site's own mix of sizes, or all of `cores`."""
    recorded = np.array(recorded_cores, float)
    models = _in_the_same_mix(recorded, count)
    sizes = recorded[models] if cores is None else np.full(count, cores)
    sizes, kinds = np.unique(sizes, return_inverse=True)
    types = tuple(MachineType.model_construct(cores=size) for size in sizes.tolist())
    return Machines(recorded, models, types, kinds)


@lru_cache(maxsize=4 * MAX_SITES)
def stocked_machines(
    recorded_cores: tuple[float, ...],
    count: int,
    stock: SiteStock,
    ids: Sequence[str],
    bought: Purchase,
) -> Machines:
    """Return `count` machines in the inventory's mix, and those bought, as if listed after them.

    One that is named in the trace has its own series.
    """
    recorded = {machine: place for place, machine in enumerate(ids)}
    kinds = np.array([*stock.kinds, *_kinds(stock, bought)])
    models = np.arange(len(kinds)) % len(recorded_cores)
    for listed, machine in enumerate(stock.machines):
        models[listed] = recorded.get(machine, models[listed])
    own = len(stock.kinds)
    picked = np.append(_in_the_same_mix(kinds[:own], count), np.arange(own, len(kinds)))
    return Machines(np.array(recorded_cores, float), models[picked], stock.types, kinds[picked])


def _kinds(stock: SiteStock, bought: Purchase) -> list[int]:
    places = {site_key(label): place for place, label in enumerate(stock.labels)}
    if unknown := [label for label, _ in bought if site_key(label) not in places]:
        raise UserError(
            f"sites.buy names the type {unknown[0]!r}, and those of {stock.name or 'the site'} are "
            + some(stock.labels)
        )
    return sorted(places[site_key(label)] for label, count in bought for _ in range(count))


def usable_cores(machines: Machines, limit: float) -> np.ndarray:
    return whole_steps(machines.cores * limit)
