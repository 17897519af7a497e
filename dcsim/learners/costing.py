"""What the networks of SSD-RL read where jobs are queued, and the rule that acts on them.

Each site has three. `forecast` corrects the rate that is forecast for a job's run there. `site`
says what accepting the job costs beyond its link and that energy: to the job itself, to the jobs
that it keeps out, and as a chance of being late. `hold` says what holding it would cost instead.
The combiner's network corrects a peer's estimate for what its report could not show.

Costs are multiples of the job's `unit`, and rates of the usual one.
"""

from typing import Any

import numpy as np

from agents.frozen import absent, evaluate, inputs, misfit, pack
from dcsim.errors import UserError
from dcsim.model.boundary import Setting
from dcsim.model.compiled import called, compiled, inlined
from dcsim.model.layout import tariff_table
from dcsim.model.observation import Observation
from dcsim.model.policy import Rule
from dcsim.model.records import NONE, record
from dcsim.policies.heuristics import HOME, can_hold, shortest_wait, slack_hours
from dcsim.policies.spec import Context
from dcsim.policies.weights import Weights

Array = np.ndarray

SITE, FORECAST, HOLD, CROSSING = "site", "forecast", "hold", "combiner"
KINDS = (SITE, FORECAST, HOLD)  # `hold3` is site 3's network, and `hold` one that all sites share
ENDS = {SITE: (15, 3), FORECAST: (4, 1), HOLD: (13, 2), CROSSING: (18, 2)}  # inputs and outputs
SITE_INPUTS, CROSSING_INPUTS = ENDS[SITE][0], ENDS[CROSSING][0]
SLACK, SITE_LOGIT = 0, CROSSING_INPUTS - 1  # among the inputs
OWN, PRICE, LATE = 0, 1, -1  # among the outputs
EPSILON, USUAL_RATE, PER_RATE, LEAST_UNIT, WAIT_PENALTY, LATE_PENALTY = range(6)

FIRST_LOGIT = -5.0  # of being late, before anything is learnt
QUEUE_SLACK_H = 12.0  # that a job needs to be first in the queue of a full site

APPRAISAL = record(
    unit="f4",
    kwh="f4",  # this and the next are as forecast for the site that the job was sent to
    rate="f4",
    cost="f4",  # there or, if it was held, at the best site that it fitted
    home="f4",  # what it would cost itself at its origin, if that had room
)


def cost_parameters(context: Context, epsilon: float = 0) -> Array:
    scenario, energy, service = context.scenario, context.config.energy, context.config.service
    weights = (energy.price_weight, energy.carbon_weight) if energy else (0, 0)
    tariffs = tariff_table(
        scenario, scenario.whole_s if scenario.counts_whole else scenario.train_s
    )
    rate = np.abs(weights[0] * tariffs["price"] + weights[1] * tariffs["carbon"])[:-1].mean()
    waiting, late = (getattr(service, key) for key in ("wait_penalty", "late_penalty"))
    least_unit, tick_h = waiting + 1e-6, context.config.tick_s / 3600
    values = [epsilon, rate, 1 / rate if rate else 0, least_unit, waiting * tick_h, late]
    return np.array(values, np.float32)


@inlined
def _unit(job: Any, sites: Array, parameters: Array) -> float:
    return sites[HOME].kw * job.hours * parameters[USUAL_RATE] + parameters[LEAST_UNIT]


@inlined
def fleet_rate(sites: Array) -> float:
    """Return a day's mean rate at the sites that could hold the job, weighted by their size."""
    total = cores = 0.0
    for site in sites:
        total += site.able * site.total_cores * site.day_rate
        cores += site.able * site.total_cores
    return total / max(cores, 1e-9)


@inlined
def services_share(site: Any) -> float:
    """Return how far the share of a site's cores that no job can have is above a half.

    Below a quarter it is mostly jobs on their way, and services that evict none.
    """
    share = 1 - (site.free + site.held) / site.total_cores
    return max(share, 0.25) - 0.5


def slack_input(hours: Any) -> Any:
    return np.log1p(4 * hours) / 2 - 1


def logit_input(logit: Any) -> Any:
    return np.maximum(logit, 2 * FIRST_LOGIT) / -FIRST_LOGIT + 1


_slack_input, _logit_input = inlined(slack_input), inlined(logit_input)


@inlined
def _write_job(job: Any, site: Any, delay: float, out: Array) -> None:
    """Write the first 8 inputs of a site's network or a hold's."""
    angle = 2 * np.pi / 24 * job.hour
    out[SLACK] = _slack_input(max(job.slack - delay, 0) * job.hours / job.duration)
    out[1], out[2] = np.log(job.hours / 4) / 2, np.log(job.gpus or job.cores / 8) / 2
    out[3], out[4], out[5], out[6] = job.gpus == 0, np.sin(angle), np.cos(angle), 1 - site.fits
    out[7] = 8 * site.fits * services_share(site)


@inlined
def _write_site(job: Any, site: Any, usual: float, per_rate: float, out: Array) -> None:
    _write_job(job, site, site.delay, out)
    out[8], out[9] = 2 * min(site.load, 1.5) - 1, np.log1p(min(site.copies, 100)) / 2 - 1
    out[10] = np.log1p(site.wait * job.hours / job.duration)
    out[11] = 2 * (site.rate - site.past_rate) * per_rate
    out[12] = 2 * (site.rate - site.run_rate) * per_rate
    out[13] = 2 * (site.day_rate - site.run_rate) * per_rate
    out[14] = (usual - site.run_rate) * per_rate


@inlined
def _write_crossing(job: Any, site: Any, logit: float, out: Array) -> None:
    """Write the inputs that follow those of the site's network."""
    out[SITE_INPUTS] = np.log1p((site.age + site.delay) * job.hours / job.duration)
    out[SITE_INPUTS + 1] = np.log1p(8 * site.sent / (site.copies + 1))
    out[SITE_LOGIT] = _logit_input(logit)


@inlined
def _write_forecast(job: Any, site: Any, per_rate: float, out: Array) -> None:
    """It sees only differences between rates: with more, it learns its days' weather by heart."""
    out[0] = 2 * (site.rate - site.past_rate) * per_rate
    out[1] = 2 * (site.rate - site.run_rate) * per_rate
    out[2], out[3] = out[0] / (1 + job.hours / 16), out[1] / (1 + job.hours / 16)


@inlined
def _write_hold(
    job: Any, sites: Array, choice: int, cost: float, per_rate: float, out: Array
) -> None:
    """Describe the fleet, and the best site that the job fits, with its cost there."""
    site, busy, cores = sites[choice], 0.0, 0.0
    for each in sites:
        busy, cores = busy + each.total_cores * min(each.load, 1), cores + each.total_cores
    _write_job(job, site, 0.0, out)
    out[8], out[9] = 2 * busy / cores - 1, 2 * (cost - fleet_rate(sites) * per_rate)
    out[10] = 2 * (cost - site.day_rate * per_rate)
    out[11] = 2 * (site.day_rate - site.run_rate) * per_rate
    out[12] = 2 * (site.day_rate - site.rate) * per_rate


@inlined
def _risk(logit: float, unit: float, parameters: Array) -> float:
    return parameters[LATE_PENALTY] / (1 + np.exp(-logit)) / unit


@called
def _costs(
    job: Any, sites: Array, choice: int, usual: float, parameters: Array, networks: Array
) -> tuple[float, float, float]:
    """Return what sending a job there costs itself, costs other jobs, and risks in lateness."""
    site, unit, per_rate = sites[choice], _unit(job, sites, parameters), parameters[PER_RATE]
    number = (int(job.site) + choice) % len(sites)
    network, forecast, combiner = networks[number], networks[len(sites) + number], networks[-1]
    rate, own, price, logit = np.float64(site.run_rate * per_rate), 0.0, 0.0, FIRST_LOGIT
    if not absent(forecast):
        _write_forecast(job, site, per_rate, inputs(forecast))
        rate += evaluate(forecast)[0]
    if not absent(network):
        _write_site(job, site, usual, per_rate, inputs(network))
        values = evaluate(network)
        own, price, logit = values[OWN], max(values[PRICE], 0.0), values[LATE]
    if choice != HOME and not absent(combiner):
        _write_site(job, site, usual, per_rate, inputs(combiner))
        _write_crossing(job, site, logit, inputs(combiner))
        values = evaluate(combiner)
        own, logit = own + max(values[OWN], 0.0), values[LATE]
    energy = site.kw * job.hours * rate * parameters[USUAL_RATE]
    own += (energy + site.cost * job.work + parameters[WAIT_PENALTY] * site.delay) / unit
    return own, price, _risk(np.inf if site.delay > job.slack else logit, unit, parameters)


@inlined
def has_free_queue(job: Any, site: Any, slack_h: float) -> bool:
    """Say whether a job with more slack than this would be the only one to wait at a site."""
    empty = site.waiting == 0 and site.sent == 0 and site.load <= 1
    return site.able > 0 and empty and slack_hours(job) > slack_h


@inlined
def _is_open(job: Any, sites: Array, choice: int, networks: Array) -> bool:
    learnt = not absent(networks[(int(job.site) + choice) % len(sites)])
    return sites[choice].fits > 0 or (learnt and has_free_queue(job, sites[choice], QUEUE_SLACK_H))


@called
def _best_sites(
    job: Any, sites: Array, parameters: Array, networks: Array
) -> tuple[int, float, int, float]:
    """Return the cheapest open site and its cost; then, risk aside, the cheapest that it fits."""
    usual, best, least, fitting, lowest = fleet_rate(sites), NONE, np.inf, NONE, np.inf
    for choice in range(len(sites)):
        if _is_open(job, sites, choice, networks):
            own, price, risk = _costs(job, sites, choice, usual, parameters, networks)
            if own + price + risk < least:
                best, least = choice, own + price + risk
            if own + price < lowest and sites[choice].fits:
                fitting, lowest = choice, own + price
    if fitting == NONE:
        fitting = shortest_wait(sites)
        lowest = np.float64(sites[fitting].run_rate * parameters[PER_RATE])
    return fitting if best == NONE else best, least, fitting, lowest


def least_cost(job: Any, sites: Array, cpu: Array, parameters: Array, networks: Array) -> int:
    """A job that explores is held for a random part of its slack, or goes to a random site."""
    count, may_hold = len(sites), can_hold(job, sites, 0.0)
    if job.draw < parameters[EPSILON] and not job.waited:
        share, kind = np.float64(job.draw) / parameters[EPSILON], np.float64(job.draw) * 4096 % 1
        if kind < 0.75 and may_hold:
            return count + 1 + int(share * share * job.slack)
        if kind > 0.9 and _is_open(job, sites, int(share * count), networks):
            return int(share * count)
    best, least, fitting, cost = _best_sites(job, sites, parameters, networks)
    hold = networks[2 * count + int(job.site)]
    if not may_hold or least == np.inf or absent(hold):
        return count if may_hold and least == np.inf else best
    _write_hold(job, sites, fitting, cost, parameters[PER_RATE], inputs(hold))
    values = evaluate(hold)
    cost += values[OWN] + _risk(values[LATE], _unit(job, sites, parameters), parameters)
    return count if cost < least else best


def cost_rule(weights: Weights, context: Context, epsilon: float = 0) -> Rule:
    """Act on these networks. What a missing one would say counts as nothing."""
    sites = range(context.config.site_count)
    kinds = [kind for kind in KINDS for _ in sites] + [CROSSING]
    own = [f"{kind}{site}" for kind in KINDS for site in sites] + [CROSSING]
    names = [kind if kind in weights else name for kind, name in zip(kinds, own, strict=True)]
    if unknown := sorted(weights.keys() - set(names)):
        raise UserError(f"the weights have a network {unknown[0][:40]!r}, which nothing here uses")
    for kind, name in zip(kinds, names, strict=True):
        if name in weights and (fault := misfit(weights[name], ENDS[kind])):
            raise UserError(f"the network {name} {fault}")
    networks = pack([weights.get(name) for name in names], [ENDS[kind] for kind in kinds])
    parameters, setting = cost_parameters(context, epsilon), Setting.of(context.config)
    return Rule(least_cost, parameters, networks, setting, looks_ahead=False, reads_rates=True)


def appraise(rule: Rule, obs: Observation, actions: Array) -> tuple[Array, Array, Array]:
    """Return each decision's inputs, those of its destination's forecast, and its APPRAISAL.

    The inputs are a hold's, or else a crossing's, which begin with the site's.
    """
    states = np.zeros((len(obs), CROSSING_INPUTS), np.float32)
    forecasts = np.zeros((len(obs), ENDS[FORECAST][0]), np.float32)
    out, views = np.zeros(len(obs), APPRAISAL), (obs.job_views, obs.site_views)
    _appraise(*views, actions, rule.parameters, rule.networks, states, forecasts, out)
    return states, forecasts, out


@compiled
def _appraise(
    jobs: Array,
    views: Array,
    actions: Array,
    parameters: Array,
    networks: Array,
    states: Array,
    forecasts: Array,
    out: Array,
) -> None:
    for row in range(len(out)):
        job, sites, result, per_rate = jobs[row], views[row], out[row], parameters[PER_RATE]
        usual, result.unit = fleet_rate(sites), _unit(job, sites, parameters)
        if actions[row] >= len(sites):
            _, _, fitting, result.cost = _best_sites(job, sites, parameters, networks)
            _write_hold(job, sites, fitting, np.float64(result.cost), per_rate, states[row])
        else:
            site = sites[actions[row]]
            _write_site(job, site, usual, per_rate, states[row])
            _write_crossing(job, site, FIRST_LOGIT, states[row])
            _write_forecast(job, site, per_rate, forecasts[row])
            own, price, _ = _costs(job, sites, actions[row], usual, parameters, networks)
            result.cost, result.kwh, result.rate = own + price, site.kw * job.hours, site.run_rate
        if not (job.waited or sites[HOME].fits):
            result.home = _costs(job, sites, np.int64(HOME), usual, parameters, networks)[0]
