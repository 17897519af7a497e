"""Features from a user's function of an observation."""

from functools import partial
from typing import Any

import numpy as np

from dcsim.model.boundary import Setting
from dcsim.model.observation import Observation
from dcsim.model.records import JOB_VIEW, SITE_VIEW
from dcsim.scenario.config import Config
from dcsim.scenario.problem import OwnFunction

SHOWN = "dcsim_features_1"  # an attribute of an observation space, which a model's file keeps


def mark_space(space: object, own: OwnFunction | None, scale: np.ndarray) -> None:
    """Note which features a space shows, so that a model can be shown the same anywhere."""
    setattr(space, SHOWN, (own and own.digest, scale.tolist()))


def own_count(own: OwnFunction, config: Config) -> int:
    """Ask the function about two made-up jobs, together and apart, and count its features."""
    both = _made_up(config)
    with np.errstate(all="ignore"):
        together, *apart = (
            own.call(partial(_as_table, len(obs)), obs)
            for obs in (both, both.take(np.array([0])), both.take(np.array([1])))
        )
    for row, (alone,) in zip(together, apart, strict=True):
        if row.shape != alone.shape or not np.allclose(row, alone, 1e-3, 1e-5, equal_nan=True):
            raise own.error(
                "gave a job other features alone than in a batch. A row must depend on its own job "
                "only: divide by fixed sizes, and take a mean or a maximum with axis=1"
            )
    return together.shape[1]


def _made_up(config: Config) -> Observation:
    sites, machines = Setting.of(config).columns
    jobs, views = np.ones(2, JOB_VIEW), np.ones((2, sites), SITE_VIEW)
    cpu_pct = np.ones((2, machines), np.float32)
    jobs[1], views[1], cpu_pct[1] = 2, 0.5, 2
    jobs["site"], jobs["draw"], jobs["reject"] = 0, 0.5, sites if config.holds else 0
    return Observation(jobs, views, cpu_pct, np.zeros(2, int))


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
