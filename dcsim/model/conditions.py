"""Outages and tariffs, as the compiled model reads them."""

from typing import Any

from dcsim.model.compiled import inlined
from dcsim.model.records import NONE, World


@inlined
def next_outage(world: World, site: int, tick: int) -> int:
    """Return the first tick from this one at which the site is down, or NONE."""
    first = NONE
    for index in range(len(world.outages)):
        outage = world.outages[index]
        if outage.site == site and outage.peer == NONE and outage.end > tick:
            start = max(outage.start, tick)
            first = start if first == NONE else min(first, start)
    return first


@inlined
def link_cut_at(world: World, site: int, peer: int, sent: int, arrives: int) -> int:
    """Return when the first outage began that catches something on its way, or NONE."""
    first = NONE
    for index in range(len(world.outages)):
        outage = world.outages[index]
        joins = outage.site == min(site, peer) and outage.peer == max(site, peer)
        if joins and outage.start <= arrives and sent < outage.end:
            first = outage.start if first == NONE else min(first, outage.start)
    return first


@inlined
def tariff_at(world: World, episode: int, site: int, tick: int) -> Any:
    rows = len(world.tariffs) - 1
    return world.tariffs[(world.clocks[episode].start + tick) % rows if rows > 1 else 0, site]


@inlined
def charged_by(world: World, episode: int, site: int, tick: int) -> float:
    """Add up the charge for a core-hour over the ticks before this one."""
    laps, row = divmod(world.clocks[episode].start + tick, len(world.tariffs) - 1)
    return laps * world.tariffs[-1, site].charged_before + world.tariffs[row, site].charged_before
