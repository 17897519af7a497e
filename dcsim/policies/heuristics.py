"""The built-in heuristics.

Each is a function of one job, which is compiled into the simulation loop. It returns the site,
counted from the origin: 0 is local. `job` and `sites[i]` have the fields of `Observation`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from dcsim.errors import UserError
from dcsim.model.batch import Rule
from dcsim.model.boundary import Setting
from dcsim.model.compiled import inlined
from dcsim.model.dynamics import instant_reward
from dcsim.model.layout import instant_rewards
from dcsim.policies.spec import Context, Parameter, Parameterised
from dcsim.scenario.config import Config, Instant

Array = np.ndarray

HOME = 0  # the action that keeps a job at its origin


@inlined
def turn_away(job: Any, sites: Array) -> int:
    """Reject a job that could have stayed. One that could not is lost for lack of room."""
    return int(job.reject) if job.cores <= sites[HOME].room else HOME


@inlined
def leaves(job: Any, site: Any, margin_pct: float) -> bool:
    """Say whether the job fits and leaves this much free, in percent of one machine."""
    return job.cores <= site.room and site.free - job.cores >= margin_pct / 100 * site.machine_cores


@inlined
def roomiest_peer(job: Any, sites: Array, margin_pct: float, cost_limit: float) -> int:
    """Return the peer with the most room of those that can take the job, or else HOME."""
    best = HOME
    for peer in range(1, len(sites)):
        able = (
            leaves(job, sites[peer], margin_pct)
            and sites[peer].cost + sites[peer].charge < cost_limit
        )
        if able and (best == HOME or sites[peer].room > sites[best].room):
            best = peer
    return best


def local(job: Any, sites: Array, cpu: Array, parameters: Array, networks: Array) -> int:
    return HOME


def remote(job: Any, sites: Array, cpu: Array, parameters: Array, networks: Array) -> int:
    return max(1 % len(sites), roomiest_peer(job, sites, 0.0, np.inf))


def random(job: Any, sites: Array, cpu: Array, parameters: Array, networks: Array) -> int:
    return int(job.draw * len(sites))


def round_robin(job: Any, sites: Array, cpu: Array, parameters: Array, networks: Array) -> int:
    return int(job.index) % len(sites)


def least_loaded(job: Any, sites: Array, cpu: Array, parameters: Array, networks: Array) -> int:
    best = HOME
    for site in range(1, len(sites)):
        if sites[site].load < sites[best].load:
            best = site
    return best


def power_of_two(job: Any, sites: Array, cpu: Array, parameters: Array, networks: Array) -> int:
    if len(sites) == 1:
        return HOME
    first, gap = divmod(int(job.draw * len(sites) * (len(sites) - 1)), len(sites) - 1)
    second = (first + gap + 1) % len(sites)
    return first if sites[first].load <= sites[second].load else second


def nearest(job: Any, sites: Array, cpu: Array, parameters: Array, networks: Array) -> int:
    best, shortest = HOME, (np.float32(np.inf), np.float32(0))
    for site in range(len(sites)):
        distance = sites[site].delay, sites[site].cost
        if job.cores <= sites[site].room and distance < shortest:
            best, shortest = site, distance
    return best


def cheapest(job: Any, sites: Array, cpu: Array, parameters: Array, networks: Array) -> int:
    """Go where a core-hour's energy costs least or, if `parameters` says so, emits least."""
    best, least = HOME, np.float32(np.inf)
    for site in range(len(sites)):
        rate = sites[site].carbon if parameters[0] else sites[site].price
        if job.cores <= sites[site].room and rate < least:
            best, least = site, rate
    return best


def overflow(job: Any, sites: Array, cpu: Array, parameters: Array, networks: Array) -> int:
    return HOME if leaves(job, sites[HOME], 0.0) else roomiest_peer(job, sites, 0.0, np.inf)


def reserve(job: Any, sites: Array, cpu: Array, parameters: Array, networks: Array) -> int:
    margin, remote_margin = (
        (0.0, parameters[2]) if job.priority > 1 else (parameters[0], parameters[1])
    )
    if leaves(job, sites[HOME], margin):
        return HOME
    peer = roomiest_peer(job, sites, remote_margin, job.priority)
    return turn_away(job, sites) if peer == HOME else peer


def optimal(job: Any, sites: Array, cpu: Array, parameters: Array, networks: Array) -> int:
    """An instant job changes no later state, so the largest reward now is exactly optimal."""
    best, most = HOME, -1.0
    for site in range(len(sites)):
        reward = instant_reward(parameters, job.cores, sites[site].room, site != HOME)
        if reward > most:
            best, most = site, reward
    return best


def reserve_margins(config: Config) -> dict[str, Parameter]:
    """No site can keep a margin of all its machines, so the ranges reach to "never"."""
    never = 100.0 * max(config.machine_counts)
    defaults = {"margin": 10, "remote_margin": 100, "high_remote_margin": 0}
    return {name: Parameter(value, 0, never, knee=20) for name, value in defaults.items()}


@dataclass(frozen=True)
class Heuristic:
    function: Callable[..., int]
    parameters: Callable[[Config], Mapping[str, Parameter]] = lambda config: {}


HEURISTICS = {
    "local": Heuristic(local),
    "remote": Heuristic(remote),
    "random": Heuristic(random),
    "round-robin": Heuristic(round_robin),
    "least-loaded": Heuristic(least_loaded),
    "power-of-two": Heuristic(power_of_two),
    "nearest": Heuristic(nearest),
    "overflow": Heuristic(overflow),
    "reserve": Heuristic(reserve, reserve_margins),
    "cheapest": Heuristic(cheapest),
    "greenest": Heuristic(cheapest),
    "optimal": Heuristic(optimal),
}


class HeuristicSpec(Parameterised):
    kind: Literal["heuristic"] = "heuristic"

    def build(self, context: Context) -> Rule:
        return _rule(self.name, self.parameters, context.config)

    def free_parameters(self, context: Context) -> dict[str, Parameter]:
        return self._open(HEURISTICS[self.name].parameters(context.config))


def _rule(name: str, parameters: Mapping[str, float], config: Config) -> Rule:
    heuristic = HEURISTICS[name]
    defaults = {key: parameter.default for key, parameter in heuristic.parameters(config).items()}
    for key in parameters.keys() - defaults.keys():
        known = ", ".join(defaults) or "none"
        raise UserError(f"{name} has no parameter {key!r}. Its parameters: {known}")
    values = list({**defaults, **parameters}.values())
    if heuristic.function is optimal:
        if not isinstance(config.service, Instant):
            raise UserError(
                "`optimal` is known only where jobs are instant, as in `thesis`. "
                "Where they hold capacity, `compare` shows an upper bound instead"
            )
        if config.problem.reward:
            raise UserError("`optimal` is known only for the built-in reward, not problem.reward")
        return Rule(optimal, np.array(instant_rewards(config.service)), setting=Setting.of(config))
    if heuristic.function is cheapest:
        if not config.energy:
            raise UserError(f"{name} needs the config's [energy] table: see `dcsim init regions`")
        values = [name == "greenest"]
    return Rule(heuristic.function, np.array(values, np.float32))
