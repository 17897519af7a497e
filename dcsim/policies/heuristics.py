"""The built-in heuristics.

Each is a function of one job, which is compiled into the simulation loop. It returns the site,
counted from the origin: 0 is local. `job` and `sites[i]` have the fields of `Observation`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dcsim.errors import UserError
from dcsim.model.batch import Rule
from dcsim.model.compiled import inlined
from dcsim.model.config import Config, Instant
from dcsim.model.dynamics import instant_reward
from dcsim.model.layout import instant_rewards

Array = np.ndarray
LOCAL = 0


@inlined
def roomiest_peer(sites: Array) -> int:
    best = 1
    for peer in range(2, len(sites)):
        if sites[peer].room > sites[best].room:
            best = peer
    return best


def local(job: Any, sites: Array, cpu: Array, given: Array, networks: Array) -> int:
    return LOCAL


def remote(job: Any, sites: Array, cpu: Array, given: Array, networks: Array) -> int:
    return roomiest_peer(sites)


def random(job: Any, sites: Array, cpu: Array, given: Array, networks: Array) -> int:
    return int(job.draw * len(sites))


def overflow(job: Any, sites: Array, cpu: Array, given: Array, networks: Array) -> int:
    best = LOCAL
    if job.cores > sites[LOCAL].room:
        for peer in range(1, len(sites)):
            freer = best == LOCAL or sites[peer].free > sites[best].free
            if job.cores <= sites[peer].room and freer:
                best = peer
    return best


def optimal(job: Any, sites: Array, cpu: Array, given: Array, networks: Array) -> int:
    """An instant job changes no later state, so the largest reward now is exactly optimal."""
    best, most = LOCAL, -1.0
    for site in range(len(sites)):
        reward = instant_reward(given, job.cores, sites[site].room, site != LOCAL)
        if reward > most:
            best, most = site, reward
    return best


@dataclass(frozen=True)
class Heuristic:
    function: Callable[..., int]
    defaults: Mapping[str, float] = field(default_factory=dict)


HEURISTICS = {
    "local": Heuristic(local),
    "remote": Heuristic(remote),
    "random": Heuristic(random),
    "overflow": Heuristic(overflow),
    "optimal": Heuristic(optimal),
}


def make_heuristic(name: str, parameters: Mapping[str, float], config: Config) -> Rule:
    heuristic = HEURISTICS[name]
    for key in parameters.keys() - heuristic.defaults.keys():
        known = ", ".join(heuristic.defaults) or "none"
        raise UserError(f"{name} has no parameter {key!r}. Its parameters: {known}")
    values = list({**heuristic.defaults, **parameters}.values())
    if heuristic.function is optimal:
        if not isinstance(config.service, Instant):
            raise UserError(
                "`optimal` is known only where jobs are instant, as in `thesis`. "
                "Where they hold capacity, `compare` shows an upper bound instead"
            )
        values = instant_rewards(config.service)
    return Rule(heuristic.function, np.array(values, np.float32))
