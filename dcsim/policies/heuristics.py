"""The built-in heuristics.

Each is a function of one job, which is compiled into the simulation loop. It returns the site,
counted from the origin: 0 is local. `job` and `sites[i]` have the fields of `Observation`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from dcsim.errors import UserError
from dcsim.model.boundary import Setting
from dcsim.model.compiled import inlined
from dcsim.model.held import instant_reward
from dcsim.model.layout import instant_rewards, tariff_table
from dcsim.model.observation import fits
from dcsim.model.policy import Rule
from dcsim.model.records import NONE
from dcsim.policies.spec import Context, Parameter, Parameterised
from dcsim.scenario.config import Config

Array = np.ndarray

HOME = 0  # the action that keeps a job at its origin
NEGLIGIBLE = 1e-6  # as a share of a forecast: no reason to hold a job

# What keeps the jobs of `threshold` and of `search` on time.
CAUTION = {
    "spare_hours": Parameter(2, 0, 24, knee=1),
    "spare_runs": Parameter(0, 0, 4, knee=0.1),  # of the job, in case it is evicted
    "margin": Parameter(8, 0, 100, knee=2),  # jobs of its size, for one without slack
    "rivals": Parameter(2, 0, 30, knee=1),  # times as much as the origin, that others send
}


@inlined
def turn_away(job: Any, sites: Array) -> int:
    """Reject, or hold, a job that could have stayed. One that could not takes its chance."""
    return int(job.reject) if fits(sites[HOME], job) else HOME


@inlined
def leaves(job: Any, site: Any, margin_pct: float) -> bool:
    """Say whether the job fits and leaves this much free, in percent of one machine."""
    return fits(site, job) and site.free - job.cores >= margin_pct / 100 * site.machine_cores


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
        if fits(sites[site], job) and distance < shortest:
            best, shortest = site, distance
    return best


def cheapest(job: Any, sites: Array, cpu: Array, parameters: Array, networks: Array) -> int:
    """Go where a core-hour's energy costs least or, if `parameters` says so, emits least."""
    best, least = HOME, np.float32(np.inf)
    for site in range(len(sites)):
        rate = sites[site].carbon if parameters[0] else sites[site].price
        if fits(sites[site], job) and rate < least:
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


@inlined
def shortest_wait(sites: Array) -> int:
    best = HOME
    for site in range(len(sites)):
        able, wait = sites[site].able, sites[site].wait + sites[site].delay
        if able and (not sites[best].able or wait < sites[best].wait + sites[best].delay):
            best = site
    return best


@inlined
def starts_in_time(job: Any, site: Any) -> bool:
    return site.fits and site.delay <= job.slack


def best_hour(job: Any, sites: Array, cpu: Array, parameters: Array, networks: Array) -> int:
    """Take the site and start at which the job costs least or, with a parameter, emits least."""
    best, least, hold = NONE, np.float32(np.inf), 0
    for choice in range(len(sites)):
        now = sites[choice].run_co2 if parameters[0] else sites[choice].run_cost
        if starts_in_time(job, sites[choice]) and now < least:
            best, least = choice, now
    for site in sites:
        later, ticks = (
            (site.later_co2, site.co2_in) if parameters[0] else (site.later_cost, site.cost_in)
        )
        if ticks and later + NEGLIGIBLE * abs(later) < least:
            least, hold = later, int(ticks)
    return int(job.reject) + hold if hold else shortest_wait(sites) if best == NONE else best


@inlined
def slack_hours(job: Any) -> float:
    return job.slack * job.hours / job.duration


@inlined
def can_hold(job: Any, sites: Array, spare_hours: float) -> bool:
    """Say whether a job has more slack than this, beside the time to reach any site."""
    farthest = np.float32(0)
    for site in sites:
        farthest = max(farthest, site.delay)
    return job.slack - farthest > max(spare_hours, 0) * job.duration / job.hours + NEGLIGIBLE


@inlined
def is_safe(job: Any, sites: Array, choice: int, margin: float, rivals: float) -> bool:
    """Say whether a job fits and, at a peer, leaves room for what others may be sending there."""
    site = sites[choice]
    beside = np.floor(margin / (1 + slack_hours(job))) + rivals * site.sent
    return starts_in_time(job, site) and (choice == HOME or site.copies >= 1 + beside)


@inlined
def last_resort(job: Any, sites: Array) -> int:
    """Return home if the job fits there, or else the roomiest peer, or the shortest wait."""
    best = NONE
    for choice in range(len(sites)):
        roomier = best == NONE or (best != HOME and sites[choice].copies > sites[best].copies)
        best = choice if roomier and starts_in_time(job, sites[choice]) else best
    return shortest_wait(sites) if best == NONE else best


def threshold(job: Any, sites: Array, cpu: Array, parameters: Array, networks: Array) -> int:
    """Go where energy is best now if it is below a level there, or once time runs short."""
    level, margin, rivals = parameters[0], parameters[3], parameters[4]
    spare_hours = parameters[1] + parameters[2] * job.hours
    best = NONE
    for choice in range(len(sites)):
        better = best == NONE or sites[choice].rate < sites[best].rate
        best = choice if better and is_safe(job, sites, choice, margin, rivals) else best
    if can_hold(job, sites, spare_hours) and (best == NONE or sites[best].rate > level):
        return int(job.reject)
    return last_resort(job, sites) if best == NONE else best


def reserve_margins(context: Context) -> dict[str, Parameter]:
    """No site can keep a margin of all its machines, so the ranges reach to "never"."""
    never = 100.0 * max(context.config.machine_counts)
    defaults = {"margin": 10, "remote_margin": 100, "high_remote_margin": 0}
    return {name: Parameter(value, 0, never, knee=20) for name, value in defaults.items()}


def threshold_levels(context: Context) -> dict[str, Parameter]:
    """The level lies among the rates before the days that count, and starts at their median."""
    scenario, energy = context.scenario, context.config.energy
    assert energy
    tariffs = tariff_table(scenario, scenario.train_s)
    rates = energy.price_weight * tariffs["price"] + energy.carbon_weight * tariffs["carbon"]
    rates = (rates if energy.price_weight or energy.carbon_weight else tariffs["carbon"])[:-1]
    low, middle, high = (float(f"{rate:.3g}") for rate in np.quantile(rates, [0, 0.5, 1]))
    return {
        "level": Parameter(middle, low, max(high, low + 1e-9)),
        **CAUTION,
    }


def _needs_energy(config: Config) -> str | None:
    return None if config.energy else "needs the config's [energy] table: see `dcsim init regions`"


def _needs_queues(config: Config) -> str | None:
    return (
        _needs_energy(config)
        if config.queues
        else 'holds jobs, and so needs service.kind = "queued"'
    )


def _needs_instant_jobs(config: Config) -> str | None:
    if config.holds:
        return (
            "is known only where jobs are instant, as in `thesis`. "
            "Where they hold capacity, `compare` shows an upper bound instead"
        )
    return config.problem.reward and "is known only for the built-in reward, not problem.reward"


Values = Sequence[float]


@dataclass(frozen=True)
class Heuristic:
    """`prepare` makes what `function` reads out of the values of its `parameters`."""

    function: Callable[..., int]
    parameters: Callable[[Context], Mapping[str, Parameter]] = lambda context: {}
    prepare: Callable[[Any, Values], Values] = lambda config, values: values
    obstacle: Callable[[Config], str | None] = lambda config: None
    looks_ahead: bool = False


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
    "cheapest": Heuristic(cheapest, prepare=lambda *_: [0], obstacle=_needs_energy),
    "greenest": Heuristic(cheapest, prepare=lambda *_: [1], obstacle=_needs_energy),
    "cheapest-hour": Heuristic(
        best_hour, prepare=lambda *_: [0], obstacle=_needs_queues, looks_ahead=True
    ),
    "greenest-hour": Heuristic(
        best_hour, prepare=lambda *_: [1], obstacle=_needs_queues, looks_ahead=True
    ),
    "threshold": Heuristic(threshold, threshold_levels, obstacle=_needs_queues),
    "optimal": Heuristic(
        optimal,
        prepare=lambda config, _: instant_rewards(config.service),
        obstacle=_needs_instant_jobs,
    ),
}


class HeuristicSpec(Parameterised):
    kind: Literal["heuristic"] = "heuristic"

    def _heuristic(self, config: Config) -> Heuristic:
        if why := HEURISTICS[self.name].obstacle(config):
            raise UserError(f"`{self.name}` {why}")
        return HEURISTICS[self.name]

    def build(self, context: Context) -> Rule:
        heuristic, config = self._heuristic(context.config), context.config
        defaults = {key: each.default for key, each in heuristic.parameters(context).items()}
        self.check_known(defaults)
        values = heuristic.prepare(config, list({**defaults, **self.parameters}.values()))
        setting = (
            Setting.of(config)
            if heuristic.obstacle in (_needs_queues, _needs_instant_jobs)
            else None
        )
        return Rule(
            heuristic.function,
            np.array(values),
            setting=setting,
            looks_ahead=heuristic.looks_ahead,
            stays_home=heuristic.function is local,
        )

    def free_parameters(self, context: Context) -> dict[str, Parameter]:
        return self._open(self._heuristic(context.config).parameters(context))
