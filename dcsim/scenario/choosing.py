"""Which machines and which time a config takes from a trace."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from dcsim.errors import UserError
from dcsim.scenario.config import Config
from dcsim.scenario.fields import Span, cycle
from dcsim.scenario.fleet import Sizes
from dcsim.scenario.scenario import span_text
from trace_tools.lifetimes import STRAY_SHARE, extent_s, retired
from trace_tools.machine import site_key
from trace_tools.resample import long_holes
from trace_tools.selection import choose
from trace_tools.series import Series

MOST_FILLED = 0.5  # of a fleet's time


class Taken(NamedTuple):
    machine_ids: tuple[tuple[str, ...], ...]  # by site
    cores: Sizes | None
    span_s: Span
    own: bool  # whether these are whole sites of the trace, and no sample of its machines
    retired: tuple[tuple[str, ...], ...] = ()  # by site, where any has: their load stays


def hosts_by_site(series: Series) -> dict[str, list[str]]:
    """Return the machines at each site that the trace names, in the order of the names."""
    hosts: dict[str, list[str]] = {name: [] for name in sorted(set(series.sites.values()))}
    for machine, site in series.sites.items():
        hosts[site].append(machine)
    return hosts


def current(series: Series, hosts: Sequence[str]) -> list[str]:
    """Return the machines that a site has at the end of the trace."""
    gone = set(retired(series, hosts))
    return [machine for machine in hosts if machine not in gone]


def own_hosts(config: Config, series: Series, site: int) -> list[str]:
    """Return the machines that the trace has at a site that the config names."""
    if not config.sites.names or not isinstance(cycle(config.sites.machines, site + 1)[site], int):
        return []
    if not series.sites:  # then it can be one site, whole
        whole = config.recorded_counts == [len(current(series, series.machine_ids))]
        return list(series.machine_ids) if whole else []
    name = site_key(config.sites.names[site])
    return [machine for machine, its in series.sites.items() if site_key(its) == name]


def take(config: Config, series: Series, stand_in: bool) -> Taken:
    """`stand_in` says that the trace only stands in under a record, whose clock the config's is."""
    sites = cycle(config.sites.machines, config.site_count)
    hosts = [own_hosts(config, series, site) for site in range(config.site_count)]
    for name, site, found in zip(config.site_names, sites, hosts, strict=True):
        if config.sites.names and series.sites and isinstance(site, int) and not found:
            raise UserError(
                f"the trace has no machine at {name!r}: list the sites to use in sites.names, "
                f"out of {', '.join(hosts_by_site(series))}"
            )
    named = list(dict.fromkeys(m for site in sites if not isinstance(site, int) for m in site))
    if any(hosts):
        series.check_ids(named)
        machines = [
            cycle(current(series, own), site) if isinstance(site, int) else site
            for own, site in zip(hosts, sites, strict=True)
        ]
        busiest = config.trace.span == "busiest"
        everyone = [own or site for own, site in zip(hosts, machines, strict=True)]
        span_s = _sample(config, series, None, named)[1] if busiest else _fleet_s(series, everyone)
        return _taken(series, machines, span_s, everyone if config.holds else machines)
    count = sum(site for site in sites if isinstance(site, int))
    chosen, span_s = _sample(config, series, count, named, stand_in)
    pool = itertools.cycle(chosen[len(named) :] or named)
    machines = [list(itertools.islice(pool, s)) if isinstance(s, int) else s for s in sites]
    return _taken(series, machines, span_s)


def take_for_site(config: Config, series: Series, site: int, stand_in: bool) -> Taken:
    """Choose from a trace that may hold one site's machines and no others."""
    wanted, hosts = cycle(config.sites.machines, site + 1)[site], own_hosts(config, series, site)
    busiest = config.trace.span == "busiest"
    if busiest and config.trace.start_s is None:
        raise UserError("no site can tell the busiest time of all sites: set trace.start")
    count, ids = (wanted, ()) if isinstance(wanted, int) else (0, wanted)

    def alone(own: Sequence[str]) -> list[Sequence[str]]:
        return [own if other == site else () for other in range(config.site_count)]

    if hosts and config.holds:
        span_s = _sample(config, series, None, ())[1] if busiest else _fleet_s(series, [hosts])
        return _taken(series, alone(current(series, hosts)), span_s, alone(hosts))
    chosen, span_s = _sample(config, series, count, ids, stand_in)
    return _taken(series, alone(ids or cycle(chosen, count)), span_s)


def _taken(
    series: Series,
    machines: Sequence[Sequence[str]],
    span_s: Span,
    everyone: Sequence[Sequence[str]] = (),
) -> Taken:
    """`everyone` has the sites of a fleet, with the machines that have retired."""
    holes_s = sum(sum(long_holes(series, site, *span_s).values()) for site in everyone)
    if holes_s > MOST_FILLED * sum(map(len, machines)) * (span_s[1] - span_s[0]):
        raise UserError(
            f"most of the trace, {span_text(span_s)}, lies in gaps of over 30 minutes, and would "
            "be made up: import it with a --step as long as its samples are apart, or cut it to "
            "the days that it has with `dcsim trace select`"
        )
    cores = series.cores and tuple(tuple(series.cores[m] for m in site) for site in machines)
    gone = tuple(tuple(sorted(set(a) - set(b))) for a, b in zip(everyone, machines, strict=False))
    ids = tuple(map(tuple, machines))
    return Taken(ids, cores or None, span_s, bool(everyone), gone if any(gone) else ())


def _fleet_s(series: Series, machines: Sequence[Sequence[str]]) -> Span:
    starts_s, ends_s = zip(*(extent_s(series, site, STRAY_SHARE) for site in machines), strict=True)
    return min(starts_s), max(ends_s)


def _sample(
    config: Config, series: Series, count: int | None, ids: Sequence[str], stand_in: bool = False
) -> tuple[tuple[str, ...], Span]:
    choice = choose(
        series,
        machines=count,
        ids=ids,
        length_s=config.episode_s if config.trace.span == "busiest" else None,
        start_s=None if stand_in else config.trace.start_s,
    )
    return choice.machine_ids, (choice.start_s, choice.end_s)


def bounded(config: Config, span_s: Span, what: str) -> Span:
    """Cut a span to `trace.start` and `trace.end`, and widen it to whole ticks."""
    tick_s, wanted = config.tick_s, (config.trace.start_s, config.trace.end_s)
    start_s, end_s = (own if s is None else s for s, own in zip(wanted, span_s, strict=True))
    if not span_s[0] - span_s[0] % tick_s <= start_s < end_s <= span_s[1] + -span_s[1] % tick_s:
        raise UserError(
            f"trace.start and trace.end must lie in {what}, {span_text(span_s)}, and in that order"
        )
    start_s -= start_s % tick_s if wanted[0] is None else 0
    return start_s, end_s + (start_s - end_s) % tick_s
