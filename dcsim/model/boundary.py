"""Checks of what callers hand to compiled code, which itself checks no index and no type."""

import reprlib
from typing import Any, NamedTuple, Self

import numpy as np

from dcsim.errors import UserError
from dcsim.model.cluster.records import CLUSTER_JOB_VIEW, CLUSTER_SITE_VIEW
from dcsim.model.compiled import compiled
from dcsim.model.observation import Observation
from dcsim.model.records import JOB_VIEW, SITE_VIEW
from dcsim.scenario.config import Config

FAULTS = (
    "a site that is not one of its sites",
    "a reject that is neither the number of sites, with no cpu_pct, nor 0, with cpu_pct",
    "a draw outside [0, 1)",
    "a negative index",
    "cores, a duration or work of 0 or less",
    "a site with no cores",
    "a value that is NaN or infinite",
    "other machines",
)
ORIGIN, REJECT, DRAW, INDEX, SIZE, NO_CORES, NOT_FINITE, OTHER_MACHINES, SOUND = range(
    len(FAULTS) + 1
)


class Setting(NamedTuple):
    """What gives a network's inputs and actions their meaning."""

    holds: bool
    machines: tuple[int, ...]  # by site
    resources: bool = False  # whether a job is more than its cores

    @classmethod
    def of(cls, config: Config) -> Self:
        return cls(config.holds, tuple(config.machine_counts), config.has_resources)

    @property
    def columns(self) -> tuple[int, int]:
        """Those of an observation's sites, and of its `cpu_pct`."""
        return len(self.machines), 0 if self.holds else sum(self.machines)

    def refusal(self, other: "Setting") -> UserError:
        return UserError(
            f"this policy is for {self}, and was given {other}: "
            "load it with the scenario that it is to play"
        )

    def __str__(self) -> str:
        kind = "held" if self.holds else "instant"
        return f"{len(self.machines)} sites with {kind} jobs on {list(self.machines)} machines"


def machine_counts(cores: np.ndarray, machine_cores: np.ndarray) -> tuple[int, ...]:
    return tuple(map(round, (cores.astype(float) / machine_cores).tolist()))


def is_array(value: Any, dtype: Any, dimensions: int) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == dimensions and value.dtype == dtype


def checked_views(obs: Observation, setting: Setting | None) -> tuple[np.ndarray, ...]:
    """Return an observation's arrays as compiled code reads them. None stands for any setting."""
    if not isinstance(obs, Observation):
        raise UserError(
            f"a policy takes an Observation, such as env.unwrapped.observation, not "
            f"{type(obs).__name__}"
        )
    views = obs.job_views, obs.site_views, obs.cpu_pct
    kinds = (JOB_VIEW, SITE_VIEW, np.float32), (CLUSTER_JOB_VIEW, CLUSTER_SITE_VIEW, np.float32)
    plain, rich = (all(map(is_array, views, each, (1, 2, 2))) for each in kinds)
    typed = rich or (plain and not (setting and setting.resources))
    if not typed or len(set(map(len, views))) > 1 or not obs.site_views.shape[1]:
        raise UserError(
            "an Observation needs job_views [n], site_views [n, sites] and cpu_pct [n, machines], "
            "with the dtypes that an environment gives them"
        )
    jobs, sites, cpu_pct = map(np.ascontiguousarray, views)
    fits = setting is None or setting.columns == (sites.shape[1], cpu_pct.shape[1])
    machines = np.array(setting.machines if setting and fits else (), np.int64)
    row, fault = _first_fault(jobs, sites, sites.view(np.float32), cpu_pct, machines, rich)
    if fault < OTHER_MACHINES:
        raise UserError(f"job {row} of the observation has {FAULTS[fault]}")
    if setting and len(jobs) and (fault == OTHER_MACHINES or not fits):
        by_site = np.roll(sites[row], int(jobs["site"][row]))
        counts = machine_counts(by_site["total_cores"], by_site["machine_cores"])
        raise setting.refusal(Setting(not cpu_pct.shape[1], counts))
    return jobs, sites, cpu_pct


@compiled
def _first_fault(
    jobs: np.ndarray,
    sites: np.ndarray,
    site_values: np.ndarray,
    cpu_pct: np.ndarray,
    machines: np.ndarray,
    needs_no_cores: bool,
) -> tuple[int, int]:
    """Return a row and its fault. Each test is written so that NaN fails it."""
    count = sites.shape[1]
    for row in range(len(jobs)):
        job = jobs[row]
        total = np.float64(job.tick) + job.hour + job.cores + job.duration + job.priority + job.work
        for column in range(site_values.shape[1]):
            total += site_values[row, column]
        for machine in range(cpu_pct.shape[1]):
            total += cpu_pct[row, machine]
        if not np.isfinite(total):
            return row, NOT_FINITE
        if not (0 <= job.site < count and job.site == np.floor(job.site)):
            return row, ORIGIN
        if job.reject != (0 if cpu_pct.shape[1] else count):
            return row, REJECT
        if not 0 <= job.draw < 1:
            return row, DRAW
        if job.index < 0:
            return row, INDEX
        least = min(job.cores, job.work)
        if not (job.duration > 0 and (least > 0 or (needs_no_cores and least == 0))):
            return row, SIZE
        for choice in range(count):
            if not (sites[row, choice].total_cores > 0 and sites[row, choice].machine_cores > 0):
                return row, NO_CORES
        for choice in range(len(machines)):
            site, expected = sites[row, choice], machines[(int(job.site) + choice) % count]
            if np.rint(site.total_cores / site.machine_cores) != expected:
                return row, OTHER_MACHINES
    return 0, SOUND


def whole_actions(actions: Any, jobs: int) -> np.ndarray:
    """Return int64 actions: one for each job, or one for all. Nothing is rounded."""
    given = np.asarray(actions)
    if given.shape not in ((), (jobs,)):
        raise UserError(f"actions need the shape ({jobs},): got {given.shape}")
    if given.dtype.kind in "ib":
        return given.astype(np.int64, copy=False)
    if given.dtype.kind in "uf":
        with np.errstate(invalid="ignore"):
            whole = given.astype(np.int64)
        if np.array_equal(whole, given):
            return whole
    raise UserError(f"an action is a small whole number: got {reprlib.repr(given.tolist())}")


def illegal_action(action: int, actions: int) -> UserError:
    return UserError(f"actions run from 0 to {actions - 1}: got {action}")
