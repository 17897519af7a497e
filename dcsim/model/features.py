"""An observation as one flat vector, for networks that see all of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dcsim.errors import UserError
from dcsim.model.boundary import Setting
from dcsim.model.compiled import by_record, compiled, inlined
from dcsim.model.layout import link_table, site_kw, tariff_table
from dcsim.model.observation import Observation, allowed
from dcsim.model.own_features import own_count, own_features
from dcsim.scenario.config import Config
from dcsim.scenario.fields import DAY_S
from dcsim.scenario.needs import CARD
from dcsim.scenario.own_arrivals import OwnArrivals
from dcsim.scenario.scenario import Scenario

JOB_FEATURES = 6
SITE_FEATURES = 7
CLUSTER_JOB_FEATURES, CLUSTER_SITE_FEATURES = 4, 8  # which follow all of those
WORK, DURATION, COST = 0, 2, 5  # among the job's features, and among a site's


def feature_count(config: Config) -> int:
    if not config.holds:
        return sum(config.machine_counts) + 2
    more = CLUSTER_JOB_FEATURES + CLUSTER_SITE_FEATURES * config.site_count
    return JOB_FEATURES + SITE_FEATURES * config.site_count + (more if config.has_resources else 0)


def feature_ranges(scenario: Scenario) -> np.ndarray:
    """Return each feature's typical size, its least and its most, [3, features]."""
    if own := scenario.own("features"):
        unknown = [(1, -np.inf, np.inf)] * own_count(own, scenario.config)
        return np.array(unknown, np.float32).T.copy()
    config, arrivals, fleet = scenario.config, scenario.arrivals, scenario.fleet
    largest, cores = arrivals.extremes, max(machines.cores.max() for machines in fleet)
    typical = arrivals.typical if isinstance(arrivals, OwnArrivals) else largest
    size = (typical.cores, 0, largest.cores)
    if not config.holds:
        last = config.site_count - 1
        ranges = [(100, 0, 100)] * sum(config.machine_counts) + [size, (last, 0, last)]
        return np.array(ranges, np.float32).T.copy()
    links, tick_h = link_table(config), config.tick_s / 3600
    total = max(machines.total_cores for machines in fleet)
    tariffs = tariff_table(scenario, scenario.whole_s)
    most_charge = np.abs(tariffs["charge"]).max()
    lag = 2 * links["delay"].max() + config.to_ticks(config.links.report_every_s)
    most_lag = lag + max(
        (config.to_ticks(o.duration_s) + config.ticks for o in config.outages), default=0
    )
    cost = max(1, links["cost"].max() + most_charge) * 1.001
    most_work = largest.cores * largest.duration * tick_h
    job = [
        (4 * arrivals.mean_work, 0, most_work * 1.001),
        size,
        (4 * arrivals.mean_work / tick_h / typical.cores, 0, largest.duration),
        (typical.priority, 0, largest.priority),
        *[(1, -1, 1)] * 2,
    ]
    site: list[Any] = [(most, 0, most * 1.01) for most in (cores, total, total)]
    site += [(1, 0, 2), (lag, 0, most_lag), (cost, -cost * bool(most_charge), cost), (1, 0, 1)]
    if config.has_resources:
        return _cluster_ranges(scenario, job, site)
    return np.array(job + site * config.site_count, np.float32).T.copy()


def _cluster_ranges(scenario: Scenario, job: list[Any], site: list[Any]) -> np.ndarray:
    """Add to the ranges of a held job and a site. A queue has no most, and a price no least."""
    config, fleet = scenario.config, scenario.fleet
    memory, cards = (max(own.column(key).max() for own in fleet) for key in ("memory_gib", "gpus"))
    gpus = max(machines.column("gpus").sum() for machines in fleet)
    days_s = scenario.whole_s if scenario.counts_whole else scenario.train_s
    tariffs = tariff_table(scenario, days_s)
    price, carbon = (float(np.abs(tariffs[name][:-1]).mean()) for name in ("price", "carbon"))
    day = np.log1p(DAY_S / config.tick_s)
    job[WORK], job[DURATION] = (np.log1p(job[WORK][0]), 0), (day, 0)
    site[COST] = (
        link_table(config)["cost"].max() + _usual_charge(scenario, price, carbon),
        -np.inf,
    )
    more_job = [(size, 0) for size in (memory, cards, day, day)]
    more_site: list[Any] = [(size, 0) for size in (1, gpus, 1, day)]
    more_site += [(size, -np.inf) for size in (price, price, carbon, carbon)]
    columns = job + site * config.site_count + more_job + more_site * config.site_count
    return np.array(
        [(size or 1, least, np.inf) for size, least, *_ in columns], np.float32
    ).T.copy()


def _usual_charge(scenario: Scenario, price: float, carbon: float) -> float:
    """Return the charge for a core-hour of the average job, with its GPUs, at these rates."""
    energy, needs = scenario.config.energy, scenario.arrivals.needs
    if not energy:
        return 0
    _, kw, gpu_kw = site_kw(scenario.config, scenario.fleet).mean(axis=1)
    if needs is not None and len(needs := needs[needs["each_cores"] > 0]):
        kw += gpu_kw * np.mean(needs["each_gpus"] / CARD / needs["each_cores"])
    return kw * (energy.price_weight * price + energy.carbon_weight * carbon)


def _write_cluster(job: Any, sites: Any, whole: Any) -> None:
    """Work and times span many powers of ten, so they are shown as log(1 + x)."""
    whole[WORK], whole[DURATION] = np.log1p(job.work), np.log1p(job.duration)
    out = whole[JOB_FEATURES + SITE_FEATURES * len(sites) :]
    out[0], out[1], out[2], out[3] = job.memory, job.gpus, np.log1p(job.slack), np.log1p(job.waited)
    for choice in range(len(sites)):
        site, part = sites[choice], out[CLUSTER_JOB_FEATURES + CLUSTER_SITE_FEATURES * choice :]
        part[0], part[1], part[2] = site.fits, site.free_gpus, site.gpu_load
        part[3] = np.log1p(site.wait)
        per_kwh = 1 / (site.kw * job.hours) if site.kw else 0
        part[4], part[5] = site.run_cost * per_kwh, site.later_cost * per_kwh
        part[6], part[7] = site.run_co2 * per_kwh, site.later_co2 * per_kwh


@by_record("memory", _write_cluster)
def _write_more(job: Any, sites: Any, whole: Any) -> None:
    """Only a cluster has more."""


@inlined
def write_job(job: Any, out: np.ndarray) -> None:
    angle = np.float32(2 * np.pi / 24) * job.hour
    out[0], out[1], out[2], out[3] = job.work, job.cores, job.duration, job.priority
    out[4], out[5] = np.sin(angle), np.cos(angle)


@inlined
def write_features(job: Any, sites: np.ndarray, cpu_pct: np.ndarray, out: np.ndarray) -> None:
    """`out` has exactly as many places as there are features."""
    if len(cpu_pct):  # the state of Wong 2021, section 8.2
        for machine in range(len(cpu_pct)):
            out[machine] = cpu_pct[machine]
        out[len(cpu_pct)], out[len(cpu_pct) + 1] = job.cores, job.site
        return
    write_job(job, out)
    for choice in range(len(sites)):
        site, part = sites[choice], out[JOB_FEATURES + SITE_FEATURES * choice :]
        part[0], part[1], part[2], part[3] = site.room, site.free, site.held, site.load
        part[4], part[5] = site.age + site.delay, site.cost + site.charge
        part[6] = job.site == choice
    if len(out) > JOB_FEATURES + SITE_FEATURES * len(sites):
        _write_more(job, sites, out)


@compiled
def _write_batch(jobs: np.ndarray, sites: np.ndarray, cpu_pct: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        write_features(jobs[i], sites[i], cpu_pct[i], out[i])


@compiled
def write_masks(jobs: np.ndarray, sites: np.ndarray, out: np.ndarray) -> None:
    """Write `Observation.legal` of these views."""
    for i in range(len(out)):
        for action in range(out.shape[1]):
            out[i, action] = allowed(jobs[i], sites[i], action)


def features(obs: Observation, config: Config) -> np.ndarray:
    sites, machines = Setting.of(config).columns
    if (obs.site_views.shape, obs.cpu_pct.shape) != ((len(obs), sites), (len(obs), machines)):
        raise ValueError(f"this observation is not one of {Setting.of(config)}")
    out = np.empty((len(obs), feature_count(config)), np.float32)
    _write_batch(obs.job_views, obs.site_views, obs.cpu_pct, out)
    return out


class RawFeatures:
    """A scenario's features with no scale: the user's own, or else the built-in ones."""

    def __init__(self, scenario: Scenario) -> None:
        self.config, self.own = scenario.config, scenario.own("features")
        self.count = own_count(self.own, self.config) if self.own else feature_count(self.config)

    def __call__(self, obs: Observation) -> np.ndarray:
        return own_features(self.own, obs, self.count) if self.own else features(obs, self.config)


class Features:
    """Turns an observation into [n, count], as the Gymnasium environment of a scenario shows it.

    Each is multiplied by its `scale`, which is by default the config's `problem.feature_scale`.
    Without that it is one over the feature's typical size there, and 1 for a user's own features.
    """

    def __init__(
        self, scenario: Scenario, scale: Sequence[float] | np.ndarray | None = None
    ) -> None:
        typical, low, high = feature_ranges(scenario)
        self.config, self.count = scenario.config, len(typical)
        self.raw = RawFeatures(scenario)
        scale = self.config.problem.feature_scale if scale is None else scale
        self.scale = 1 / typical if scale is None else np.array(scale, np.float32)
        if self.scale.shape != (self.count,) or not np.all(
            (self.scale > 0) & (self.scale < np.inf)
        ):
            raise UserError(f"the scale needs a positive number for each of {self.count} features")
        self.low, self.high = low * self.scale, high * self.scale

    def __call__(self, obs: Observation) -> np.ndarray:
        return self.raw(obs) * self.scale
