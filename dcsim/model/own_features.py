"""Features from a user's function of an observation."""

from functools import partial
from typing import Any

import numpy as np

from dcsim.model.boundary import Setting
from dcsim.model.observation import Observation
from dcsim.model.records import JOB_VIEW, SITE_VIEW
from dcsim.scenario.config import Config
from dcsim.scenario.problem import OwnFunction


def own_count(own: OwnFunction, config: Config) -> int:
    """Ask the function about two made-up jobs, to see how many features it gives."""
    sites, machines = Setting.of(config).columns
    jobs = np.ones(2, JOB_VIEW)
    jobs["site"], jobs["draw"], jobs["reject"] = 0, 0.5, sites if config.holds else 0
    cpu_pct = np.ones((2, machines), np.float32)
    obs = Observation(jobs, np.ones((2, sites), SITE_VIEW), cpu_pct, np.zeros(2, int))
    with np.errstate(all="ignore"):
        return own.call(partial(_as_table, len(obs)), obs).shape[1]


def own_features(own: OwnFunction, obs: Observation, count: int) -> np.ndarray:
    if not len(obs):
        return np.zeros((0, count), np.float32)
    return own.call(partial(_as_features, len(obs), count), obs)


def _as_table(rows: int, returned: Any) -> np.ndarray:
    table = np.array(returned, np.float32, order="C")
    if table.ndim != 2 or len(table) != rows or not table.shape[1]:
        raise ValueError(f"shape {table.shape} for {rows} jobs. Return [jobs, features]")
    return table


def _as_features(rows: int, count: int, returned: Any) -> np.ndarray:
    table = _as_table(rows, returned)
    if table.shape[1] != count:
        raise ValueError(f"{table.shape[1]} features for {rows} jobs, after {count} before")
    if not (finite := np.isfinite(table).all(axis=0)).all():
        raise ValueError(f"column {finite.argmin()} has a value that is NaN or infinite")
    return table
