"""What a scenario fixes for every episode: the rules, the sites and the links, as records."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dcsim.errors import UserError
from dcsim.model import small_sites
from dcsim.model.cluster.records import CLUSTER_JOB, KINDS, MACHINE, NODE, PIECE
from dcsim.model.records import (
    DOWNTIME,
    JOB,
    LINK,
    NEVER,
    NONE,
    RULES,
    SITE,
    TARIFF,
    WORST_FIT,
)
from dcsim.scenario.config import Config
from dcsim.scenario.config_tables import PLACEMENTS, Instant, Placing, Queued
from dcsim.scenario.fields import DAY_S, Span, cycle
from dcsim.scenario.fleet import CORE_STEP, Machines, usable_cores, whole_steps
from dcsim.scenario.needs import CARD, in_memory_steps
from dcsim.scenario.scenario import Scenario
from dcsim.scenario.streams import Purpose

LOAD_POINTS = 300
MOST_REPORTS, MAIL_REPORTS = 64, 1 << 16  # that wait in one episode of a site, and in all
WHEEL = 4096  # the most ticks that held jobs are filed under by their end
FINEST_TARIFF_S = SWITCH_STEP_S = 60
LARGEST_KEY = 1 << 43  # of a machine in the placement's order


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
    delays = link_table(config)["delay"].astype(np.int64)
    return int(delays[delays > 0].min(initial=NEVER >> 1 if config.queues else config.ticks))


def longest_window(config: Config, window: int, episodes: int) -> int:
    """Return how long sites run alone while none has a decision, and their reports pile up."""
    reports = min(MOST_REPORTS, MAIL_REPORTS // (config.site_count * episodes))
    return max(window, reports * config.to_ticks(config.links.report_every_s))


def run_ticks(scenario: Scenario, purpose: Purpose) -> range:
    """Return an episode's ticks, from its warm-up until the last offload has landed.

    Queued jobs have no last tick: their episode is over when no site is due any more.
    """
    timing, most = scenario.timing(purpose), scenario.config.most_ticks
    if timing.ticks - timing.first > most:  # only training on a record gets this far
        raise UserError(f"warmup takes an episode past the limit of {most:,} ticks")
    if scenario.config.queues:
        return range(timing.first, NEVER >> 1)
    return range(timing.first, timing.ticks + int(link_table(scenario.config)["delay"].max()))


def episode_bytes(scenario: Scenario, purpose: Purpose, scans: bool = False) -> float:
    """Estimate the memory of one episode's jobs, while they are drawn, and of its machines."""
    config, jobs = scenario.config, scenario.jobs_per_episode(purpose)
    endings = 4 * config.site_count * min(2 * scenario.arrivals.extremes.duration, WHEEL)
    if not is_cluster(config, scans):
        return jobs * 3 * JOB.itemsize + endings
    scores = 8 * KINDS if any(machines.column("gpus").any() for machines in scenario.fleet) else 0
    each_machine = MACHINE.itemsize + NODE.itemsize + scores
    each_job = 2 * CLUSTER_JOB.itemsize + 2 * NODE.itemsize + PIECE.itemsize
    return jobs * each_job + sum(config.machine_counts) * each_machine + endings


def is_cluster(config: Config, scans: bool = False) -> bool:
    """Say whether a config needs more than `small_sites`. With `scans` any site counts as small."""
    if not isinstance(service := config.service, Placing):
        return False
    plain = PLACEMENTS.index(service.placement) <= WORST_FIT and service.ties == "first"
    small = scans or max(config.machine_counts) <= small_sites.MOST_MACHINES
    return config.has_resources or bool(config.headroom) or not (plain and small)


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
    sites["memory"] = [
        in_memory_steps(each.column("memory_gib")).sum(dtype=float) for each in fleet
    ]
    sites["gpus"] = [machines.column("gpus").sum() for machines in fleet]
    sites["farthest"] = link_table(config)["delay"].max(axis=1)
    sites["idle_kw"], sites["core_kw"], sites["gpu_kw"] = site_kw(config, fleet)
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
    timing = scenario.timing(purpose)
    rules["first_tick"], rules["ticks"], rules["block"], rules["log_step"] = timing[:4]
    rules["uncounted"] = timing.ticks if timing.after else NEVER
    rules["first_logged"] = 0 if config.queues else rules["first_tick"]
    rules["load_step"] = scenario.load_step_s(span_s := scenario.span_s(purpose)) // config.tick_s
    first_s, _, step_s = tariff_times(scenario, span_s)
    rules["tariff_lead"] = (span_s[0] - first_s) // config.tick_s
    rules["tick_s"], rules["tariff_step"] = config.tick_s, step_s // config.tick_s
    rules["day"] = config.to_ticks(DAY_S)
    rules["tick_h"] = config.tick_s / 3600
    rules["start_h"] = scenario.span_s(purpose)[0] % DAY_S / 3600
    rules["fails_over"], rules["pays_in_full"] = config.fails_over, purpose != Purpose.TEST
    rules["first_site"], rules["end_site"] = sites.start, sites.stop
    rules["report_every"] = config.to_ticks(config.links.report_every_s)
    rules["meters"] = config.energy is not None
    rules["holds"], rules["queues"], service = config.holds, config.queues, config.service
    if energy := config.energy:
        rules["price_weight"], rules["carbon_weight"] = energy.price_weight, energy.carbon_weight
        rules["wake"], rules["switch_step"] = map(config.to_ticks, (energy.wake_s, SWITCH_STEP_S))
        rules["knows_tariffs"] = energy.forecast == "exact"
    types = [each for machines in scenario.fleet for each in machines.types]
    rules["most_steps"] = round(max(each.cores for each in types) / CORE_STEP)
    rules["most_gpus"] = CARD * max(each.gpus for each in types)
    rules["keeps_background"] = config.background.source == "none"
    if max(config.machine_counts) > 1:
        steps, gpus = int(rules["most_steps"]), int(rules["most_gpus"]) or 1
        common = math.lcm(steps, gpus)
        if common > LARGEST_KEY:
            raise UserError("a machine has too many cores and GPUs to place jobs by: divide it up")
        rules["step_weight"], rules["gpu_weight"] = common // steps, common // gpus
    if isinstance(service, Instant):
        rules["placement"], rules["rewards"] = WORST_FIT, instant_rewards(service)
    elif isinstance(service, Queued):
        rules["wait_penalty"], rules["late_penalty"] = service.wait_penalty, service.late_penalty
        rules["retry"] = config.to_ticks(service.retry_s)
        lap = (span_s[1] - span_s[0]) // config.tick_s
        rules["patience"] = lap + scenario.arrivals.extremes.duration
    else:
        rules["overload_penalty"] = service.overload_penalty
    return rules


def tariff_times(scenario: Scenario, span_s: Span) -> tuple[int, int, int]:
    """Return the start, end and step of a span's tariffs. Those for training end with its days."""
    tick_s, signals = scenario.config.tick_s, scenario.signals
    if not scenario.reach_s:
        return span_s[0], span_s[1] if signals else span_s[0] + tick_s, tick_s
    first_s = span_s[0] - (scenario.whole_s[0] - scenario.reach_s[0])
    first_s += (span_s[0] - first_s) % tick_s
    changes_s = [np.subtract(times_s[1:], first_s) for times_s, _ in signals.values()]
    step_s = math.gcd(DAY_S, *np.concatenate(changes_s).astype(int).tolist())
    if step_s % tick_s or step_s < FINEST_TARIFF_S:
        step_s = tick_s * scenario.config.to_ticks(FINEST_TARIFF_S)
    return first_s, scenario.reach_s[1] if span_s[1] == scenario.whole_s[1] else span_s[1], step_s


def tariff_table(scenario: Scenario, span_s: Span) -> np.ndarray:
    """Return [steps of the span + 1, K] TARIFF, or [2, K] with no files. The last row has sums."""
    config, energy, count = scenario.config, scenario.config.energy, scenario.config.site_count
    times_s = np.arange(*tariff_times(scenario, span_s))
    table = np.zeros((len(times_s) + 1, count), TARIFF)
    if not energy:
        return table
    for name, sources in {"price": energy.price, "carbon": energy.carbon}.items():
        for site, source in enumerate(cycle(sources, count)):
            starts_s, values = (
                scenario.signals[source] if isinstance(source, str) else (span_s[:1], [source])
            )
            rows = np.searchsorted(starts_s, times_s, "right") - 1
            table[name][:-1, site] = np.take(values, rows.clip(0))
    table["carbon"] /= 1000  # from grams
    weighted = energy.price_weight * table["price"] + energy.carbon_weight * table["carbon"]
    table["charge"] = weighted * site_kw(config, scenario.fleet)[1]
    for name, sums in {"charge": "charged", "price": "priced", "carbon": "emitted"}.items():
        table[f"{sums}_before"][1:] = np.cumsum(table[name][:-1], axis=0)
    return table


def machine_kw(config: Config, site: int, machines: Machines) -> tuple[np.ndarray, ...]:
    """Return [machines] the power of each when idle, of a busy core and of a busy card."""
    pue = cycle(config.energy.pue, site + 1)[site] if config.energy else 1
    idle_w, peak_w, gpu_w = machines.watts(config, site)
    return pue * idle_w / 1000, pue * (peak_w - idle_w) / 1000 / machines.cores, pue * gpu_w / 1000


def site_kw(config: Config, fleet: Sequence[Machines]) -> np.ndarray:
    """Return [3, K]: each site's idle power, and that of its average core and card."""
    rows = []
    for site, machines in enumerate(fleet if config.energy else ()):
        pue = cycle(getattr(config.energy, "pue", ()), site + 1)[site]
        gpus = machines.column("gpus")
        idle_w, peak_w, gpu_w = machines.watts(config, site)
        core_w, card_w = np.mean(peak_w - idle_w), gpu_w @ gpus / max(1, gpus.sum())
        rows.append(
            pue
            * np.array([idle_w.sum() / 1000, core_w / 1000 / machines.mean_cores, card_w / 1000])
        )
    return np.transpose(rows) if rows else np.zeros((3, len(fleet)))


def load_edges(rows: int, parts: int) -> np.ndarray:
    """Return the first row of its log for each point that an episode has on a span's load curve."""
    return np.arange(0, rows, -(-rows * parts // LOAD_POINTS))
