"""What a config fixes for every episode: the rules, the sites and the links, as records."""

from typing import Any

import numpy as np

from dcsim.model.config import DAY_S, Config, Instant, cycle
from dcsim.model.energy import core_kw
from dcsim.model.records import (
    DOWNTIME,
    LINK,
    NONE,
    PLACEMENTS,
    RULES,
    SITE,
    WORST_FIT,
    whole_steps,
)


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
    return int(delays[delays > 0].min()) if config.holds else config.ticks


def end_tick(config: Config) -> int:
    """Return the tick by which the last offload has landed."""
    return config.ticks + int(link_table(config)["delay"].max())


def instant_rewards(service: Instant) -> list[float]:
    full = [service.local_reward, service.remote_reward]
    return [*full, service.partial_local_reward, service.partial_remote_reward]


def site_table(config: Config, in_sight: range) -> np.ndarray:
    """Return [K] SITE. Only the sites in sight have columns of machines."""
    sites = np.zeros(config.site_count, SITE)
    columns = [count * (site in in_sight) for site, count in enumerate(config.machine_counts)]
    sites["end_machine"] = np.cumsum(columns)
    sites["first_machine"] = sites["end_machine"] - columns
    sites["machine_cores"] = whole_steps(np.array(config.machine_cores))
    sites["cores"] = sites["machine_cores"] * config.machine_counts
    if config.energy:
        idle_w = np.multiply(cycle(config.energy.idle_w, len(sites)), config.machine_counts)
        sites["idle_kw"], sites["core_kw"] = idle_w / 1000, core_kw(config)
    return sites


def outage_table(config: Config) -> np.ndarray:
    """Return DOWNTIME records, which cover every tick that an outage touches."""
    rows = []
    for outage in config.outages:
        ends = [*sorted(map(config.site_number, outage.link or [outage.site or 0])), NONE]
        end = config.to_ticks(outage.start_s + outage.duration_s)
        rows.append((*ends[:2], outage.start_s // config.tick_s, end))
    return np.array(rows, DOWNTIME)


def rule_record(config: Config, sites: range, start_s: int) -> Any:
    rules = np.zeros(1, RULES)[0]
    rules["ticks"], rules["end_tick"] = config.ticks, end_tick(config)
    rules["tick_h"], rules["start_h"] = config.tick_s / 3600, start_s % DAY_S / 3600
    rules["first_site"], rules["end_site"] = sites.start, sites.stop
    rules["report_every"] = config.to_ticks(config.links.report_every_s)
    rules["meters"] = config.energy is not None
    if isinstance(config.service, Instant):
        rules["placement"], rules["rewards"] = WORST_FIT, instant_rewards(config.service)
    else:
        rules["holds"], rules["placement"] = True, PLACEMENTS.index(config.service.placement)
        rules["overload_penalty"] = config.service.overload_penalty
    return rules
