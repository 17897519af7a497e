"""What the networks of SSD-RL read where jobs are queued, and the rule that acts on them.

A job's known cost at a site is its link and its energy by the forecast. The site's network adds
what accepting it costs beyond that, in waiting, lateness and error, and the origin's says what
holding it would. Each is learnt as a multiple of the job's `unit`.
"""

from typing import Any

import numpy as np

from agents.frozen import absent, evaluate, inputs
from dcsim.model.compiled import compiled, inlined
from dcsim.model.layout import tariff_table
from dcsim.policies.heuristics import HOME
from dcsim.policies.spec import Context

Array = np.ndarray

ACCEPT, HOLD = 0, 1
SITE_INPUTS, OFFLOAD_INPUTS = 11, 9
EPSILON, PRICE_WEIGHT, CARBON_WEIGHT, USUAL_RATE, LEAST_UNIT, WAIT_PENALTY = range(6)
PARAMETER_COUNT = 6
GOLDEN = (5**0.5 - 1) / 2


def cost_parameters(context: Context, epsilon: float = 0) -> Array:
    scenario, energy, service = context.scenario, context.config.energy, context.config.service
    weights = (energy.price_weight, energy.carbon_weight) if energy else (0, 0)
    tariffs = tariff_table(
        scenario, scenario.whole_s if scenario.counts_whole else scenario.train_s
    )
    rate = np.abs(weights[0] * tariffs["price"] + weights[1] * tariffs["carbon"])[:-1].mean()
    waiting, late = (getattr(service, key) for key in ("wait_penalty", "late_penalty"))
    return np.array([epsilon, *weights, rate, waiting + late / 10 + 1e-6, waiting], np.float32)


@inlined
def _unit(job: Any, sites: Array, parameters: Array) -> float:
    return sites[HOME].kw * job.hours * parameters[USUAL_RATE] + parameters[LEAST_UNIT]


@inlined
def _known(job: Any, site: Any, parameters: Array, later: bool) -> float:
    cost, co2 = (site.later_cost, site.later_co2) if later else (site.run_cost, site.run_co2)
    return parameters[PRICE_WEIGHT] * cost + parameters[CARBON_WEIGHT] * co2 + site.cost * job.work


@inlined
def _write_site(job: Any, site: Any, out: Array) -> None:
    tick_h = job.hours / job.duration
    room = (site.free_gpus + 1) / job.gpus if job.gpus else (site.free + 1) / job.cores
    out[0], out[1], out[2] = site.fits, np.log1p(site.wait * tick_h), min(site.load, 2)
    out[3], out[4] = np.log(room), np.log(0.1 + max(job.slack - site.delay, 0) * tick_h)
    out[5], out[6] = np.log(job.hours), np.log(job.gpus or job.cores / 8)
    for unused in range(7, len(out)):
        out[unused] = 0


@inlined
def _write_hold(job: Any, sites: Array, parameters: Array, out: Array) -> float:
    """Describe the site that is worth waiting for. Return the least known cost of starting now."""
    best, least, now, later = HOME, np.inf, np.inf, np.inf
    for choice in range(len(sites)):
        if sites[choice].able:
            known = _known(job, sites[choice], parameters, False)
            best, least = (choice, known) if known < least else (best, least)
            now = min(now, known) if sites[choice].fits else now
            later = min(later, _known(job, sites[choice], parameters, True))
    _write_site(job, sites[best], out)
    unit, out[7] = _unit(job, sites, parameters), now < np.inf
    now = now if now < np.inf else least
    out[8], out[9], out[10] = now / unit, least / unit, later / unit
    return now


@inlined
def _write_offload(job: Any, site: Any, extra: float, out: Array) -> None:
    """The first input is the site's own estimate, which the combiner corrects."""
    _write_site(job, site, out[1:])
    out[0], out[8] = extra, (site.age + site.delay) * job.hours / job.duration


def least_cost(job: Any, sites: Array, cpu: Array, parameters: Array, networks: Array) -> int:
    """The last network is the combiner's. Until a site has learnt, not fitting costs a unit."""
    unit, count, combiner = _unit(job, sites, parameters), len(sites), networks[-1]
    chance = (np.float64(job.draw) * 4096 + GOLDEN * job.waited) % 1 if job.draw < 1 else 1.0
    best, least = HOME, np.inf
    for choice in range(count):
        site, network = sites[choice], networks[(int(job.site) + choice) % count]
        if not site.able:
            continue
        extra = 1.0 - site.fits
        if not absent(network):
            _write_site(job, site, inputs(network))
            extra += evaluate(network)[ACCEPT]
        if choice != HOME and not absent(combiner):
            _write_offload(job, site, extra, inputs(combiner))
            extra = evaluate(combiner)[0]
        cost = _known(job, site, parameters, False) + unit * extra
        best, least = (choice, cost) if cost < least else (best, least)
    own, holds = networks[int(job.site)], False
    if job.slack > 0 and not absent(own):
        holds = (
            _write_hold(job, sites, parameters, inputs(own)) + unit * evaluate(own)[HOLD] < least
        )
    if chance < parameters[EPSILON] / 4:
        return int(4 * chance / parameters[EPSILON] * count)
    return count if holds != (chance < parameters[EPSILON]) and job.slack > 0 else best


@compiled
def write_costs(
    jobs: Array, sites: Array, actions: Array, rewards: Array, parameters: Array, out: Array
) -> None:
    """Write each decision's inputs and then what it cost beyond the known, in its unit."""
    for row in range(len(out)):
        job, seen, state = jobs[row], sites[row], out[row, :SITE_INPUTS]
        sunk = parameters[WAIT_PENALTY] * job.waited * job.hours / job.duration
        if actions[row] >= len(seen):
            known = _write_hold(job, seen, parameters, state)
        else:
            site = seen[actions[row]]
            _write_site(job, site, state)
            known = _known(job, site, parameters, False)
            known += (1 - site.fits) * _unit(job, seen, parameters)
        out[row, SITE_INPUTS] = (-rewards[row] - sunk - known) / _unit(job, seen, parameters)
