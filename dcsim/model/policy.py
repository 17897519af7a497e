"""What can drive a batch: a policy in Python or compiled, and any scheduler of its own."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Protocol

import numpy as np

from dcsim.model import driving
from dcsim.model.boundary import Setting, checked_views
from dcsim.model.compiled import callback
from dcsim.model.observation import Observation
from dcsim.model.records import WORST_FIT, rule_signature
from dcsim.model.scheduler import Scheduler
from dcsim.scenario.config_tables import PLACEMENTS


class Policy(Protocol):
    def act(self, obs: Observation) -> np.ndarray:
        """Return an action for each job of the batch."""


@dataclass
class Rule:
    """A policy that is compiled into the simulation loop. See `records.rule_signature`."""

    function: Callable[..., int]
    parameters: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    networks: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    setting: Setting | None = None  # None where it makes sense in any
    looks_ahead: bool = True  # whether it reads forecasts, which take long to make
    reads_rates: bool = False  # whether it reads the past and mean rates without those
    stays_home: bool = False  # whether it always returns 0, and so need not be asked

    def __post_init__(self) -> None:
        self.parameters = np.ascontiguousarray(self.parameters, np.float32)

    def address(self, job_view: np.dtype, site_view: np.dtype) -> int:
        return _address(self.function, job_view, site_view)

    def check(self) -> None:
        """Raise if it has failed, which compiled code can't. A built-in one never does."""

    def act(self, obs: Observation) -> np.ndarray:
        return self.decide(*checked_views(obs, self.setting))

    def decide(self, jobs: np.ndarray, sites: np.ndarray, cpu_pct: np.ndarray) -> np.ndarray:
        """Take the three arrays that `function` reads a row of, which must have been checked."""
        actions, address = np.zeros(len(jobs), np.int64), self.address(jobs.dtype, sites.dtype)
        driving.decide(address, jobs, sites, cpu_pct, self.parameters, self.networks, actions)
        self.check()
        return actions


@cache
def _address(function: Callable[..., int], job_view: np.dtype, site_view: np.dtype) -> int:
    """An address holds in one process only, so no rule keeps it."""
    return callback(function, rule_signature(job_view, site_view)).address


@dataclass(frozen=True)
class Scheduled:
    """A route, with its own order or placement."""

    route: Policy
    scheduler: Scheduler

    def act(self, obs: Observation) -> np.ndarray:
        return self.route.act(obs)


def is_compiled(policy: Policy) -> bool:
    """Say whether a policy keeps nothing between jobs, so that one instance serves all sites."""
    if not isinstance(policy, Scheduled):
        return isinstance(policy, Rule)
    return isinstance(policy.route, Rule) and not policy.scheduler.has_own_code


def needs_cluster(policy: object) -> bool:
    placement = policy.scheduler.placement if isinstance(policy, Scheduled) else None
    return placement is not None and placement not in PLACEMENTS[: WORST_FIT + 1]
