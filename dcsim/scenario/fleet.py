"""A site's machines: those that the trace recorded, and those that the scenario has."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from dcsim.scenario.config import MAX_SITES

CORE_STEP = 1 / 256


def whole_steps(cores: np.ndarray) -> np.ndarray:
    return np.rint(cores / CORE_STEP) * CORE_STEP


@dataclass(frozen=True, eq=False)
class Machines:
    recorded_cores: np.ndarray  # [recorded machines] the sizes that their CPU percent refers to
    models: np.ndarray  # [machines] the recorded machine that each one is, or is a copy of
    cores: np.ndarray  # [machines]

    @property
    def total_cores(self) -> float:
        return float(self.cores.sum())

    @property
    def mean_cores(self) -> float:
        return round(float(self.cores.mean()), 9)


@lru_cache(maxsize=4 * MAX_SITES)
def site_machines(recorded_cores: tuple[float, ...], count: int, cores: float | None) -> Machines:
    """Return `count` machines in the site's own mix of sizes, or all of `cores`.

    A larger count keeps every machine of a smaller one.
    """
    recorded = np.array(recorded_cores, float)
    turn = np.zeros(len(recorded))
    for size in np.unique(recorded):
        (alike,) = np.nonzero(recorded == size)
        turn[alike] = (np.arange(len(alike)) + 0.5) / len(alike)
    models = np.resize(np.argsort(turn, kind="stable"), count)
    models[: len(recorded)].sort()
    return Machines(recorded, models, recorded[models] if cores is None else np.full(count, cores))
