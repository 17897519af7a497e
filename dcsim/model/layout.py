"""What a scenario fixes for every episode: the rules, the sites and the links, as records."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dcsim.errors import UserError
from dcsim.model.records import (
    DOWNTIME,
    JOB,
    LINK,
    NEVER,
    NONE,
    PLACEMENTS,
    RULES,
    SITE,
    TARIFF,
    WORST_FIT,
)
from dcsim.scenario.background import usable_cores
from dcsim.scenario.config import MAX_TICKS, Config, Instant
from dcsim.scenario.fields import DAY_S, Span, cycle
from dcsim.scenario.fleet import Machines, whole_steps
from dcsim.scenario.scenario import Scenario
from dcsim.scenario.signals import Signal
from dcsim.scenario.streams import Purpose

LOAD_POINTS = 300


def link_table(config: Config) -> np.ndarray:
    """Return [K, K] LINK. Where jobs are instant, links cost nothing and take no time."""
    count = config.site_count
    links = np.zeros((count, count), LINK)
    if config.holds:
        links["delay"] = [list(map(config.to_ticks, row)) for row in config.links.delay_s or [[0]]]
        links["cost"] = config.links.cost
        np.fill_diagonal(links, (0, 0))
    return links


def window_ticks(config: Config) -> int:
    """Return how long sites can run without hearing from each other."""
    delays = link_table(config)["delay"]
    return int(delays[delays > 0].min(initial=config.ticks))


def run_ticks(scenario: Scenario, purpose: Purpose) -> range:
    """Return an episode's ticks, from its warm-up until the last offload has landed."""
    timing = scenario.timing(purpose)
    if timing.ticks - timing.first > MAX_TICKS:  # only training on a record gets this far
        raise UserError(f"warmup takes an episode past the limit of {MAX_TICKS:,} ticks")
    return range(timing.first, timing.ticks + int(link_table(scenario.config)["delay"].max()))


def episode_bytes(scenario: Scenario, purpose: Purpose) -> float:
    """Estimate the memory of one episode's jobs, while they are drawn, and of their endings."""
    ticks, machines = len(run_ticks(scenario, purpose)), sum(scenario.config.machine_counts)
    endings = 2 * min(scenario.arrivals.extremes.duration, ticks) * machines
    return scenario.jobs_per_episode(purpose) * 3 * JOB.itemsize + 4 * endings


def instant_rewards(service: Instant) -> list[float]:
    full = [service.local_reward, service.remote_reward]
    return [*full, service.partial_local_reward, service.partial_remote_reward]


def site_table(scenario: Scenario, in_sight: range) -> np.ndarray:
    """Return [K] SITE. Only the sites in sight have columns of machines."""
    config, fleet = scenario.config, scenario.fleet
    sites = np.zeros(config.site_count, SITE)
    columns = [count * (site in in_sight) for site, count in enumerate(config.machine_counts)]
    sites["end_machine"] = np.cumsum(columns)
    sites["first_machine"] = sites["end_machine"] - columns
    sites["cores"] = [whole_steps(machines.cores).sum() for machines in fleet]
    sites["usable"] = [usable_cores(machines, config.background.limit).sum() for machines in fleet]
    sites["machine_cores"] = sites["cores"] / config.machine_counts
    if config.energy:
        idle_w = np.multiply(cycle(config.energy.idle_w, len(sites)), config.machine_counts)
        sites["idle_kw"], sites["core_kw"] = idle_w / 1000, core_kw(config, fleet)
    return sites


def outage_table(scenario: Scenario, purpose: Purpose) -> np.ndarray:
    """Return DOWNTIME records, which cover every tick that an outage touches."""
    config, rows = scenario.config, []
    for outage in config.outages:
        ends = [*sorted(map(config.site_number, outage.link or [outage.site or 0])), NONE]
        once_s = scenario.outage_start_s(outage)
        start_s = outage.start_s if once_s is None else once_s - scenario.span_s(purpose)[0]
        end = min(-(-(start_s + outage.duration_s) // config.tick_s), NEVER)
        rows.append((*ends[:2], start_s // config.tick_s, end, once_s is not None))
    return np.array(rows, DOWNTIME)


def rule_record(scenario: Scenario, sites: range, purpose: Purpose) -> Any:
    config, rules = scenario.config, np.zeros(1, RULES)[0]
    rules["end_tick"] = run_ticks(scenario, purpose).stop
    rules["first_tick"], rules["ticks"], rules["block"] = scenario.timing(purpose)
    rules["tick_h"] = config.tick_s / 3600
    rules["start_h"] = scenario.span_s(purpose)[0] % DAY_S / 3600
    rules["fails_over"], rules["pays_in_full"] = config.fails_over, purpose != Purpose.TEST
    rules["first_site"], rules["end_site"] = sites.start, sites.stop
    rules["report_every"] = config.to_ticks(config.links.report_every_s)
    rules["meters"] = config.energy is not None
    if isinstance(config.service, Instant):
        rules["placement"], rules["rewards"] = WORST_FIT, instant_rewards(config.service)
    else:
        rules["holds"], rules["placement"] = True, PLACEMENTS.index(config.service.placement)
        rules["overload_penalty"] = config.service.overload_penalty
    return rules


def tariff_table(
    config: Config, fleet: Sequence[Machines], signals: Mapping[str, Signal], span_s: Span
) -> np.ndarray:
    """Return [ticks of the span + 1, K] TARIFF, or [2, K] with no files. The last row has sums."""
    energy, count = config.energy, config.site_count
    times_s = np.arange(*span_s, config.tick_s) if signals else np.array(span_s[:1])
    table = np.zeros((len(times_s) + 1, count), TARIFF)
    if not energy:
        return table
    for name, sources in {"price": energy.price, "carbon": energy.carbon}.items():
        for site, source in enumerate(cycle(sources, count)):
            starts_s, values = (
                signals[source] if isinstance(source, str) else (span_s[:1], [source])
            )
            table[name][:-1, site] = np.take(
                values, np.searchsorted(starts_s, times_s, "right") - 1
            )
    table["carbon"] /= 1000  # from grams
    weighted = energy.price_weight * table["price"] + energy.carbon_weight * table["carbon"]
    table["charge"] = weighted * core_kw(config, fleet)
    table["charged_before"][1:] = np.cumsum(table["charge"][:-1], axis=0)
    return table


def core_kw(config: Config, fleet: Sequence[Machines]) -> np.ndarray:
    """Return the power that one more busy core draws at each site, on its average machine."""
    if not config.energy:
        return np.zeros(config.site_count)
    idle, peak = (cycle(w, config.site_count) for w in (config.energy.idle_w, config.energy.peak_w))
    return np.subtract(peak, idle) / 1000 / [machines.mean_cores for machines in fleet]


def load_edges(ticks: int, parts: int) -> np.ndarray:
    """Return the first tick of each point that an episode has on the curve of a span's load."""
    return np.arange(0, ticks, -(-ticks * parts // LOAD_POINTS))
