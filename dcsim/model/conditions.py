"""Outages, failover and tariffs, as the compiled model reads them."""

from typing import Any

from dcsim.model.compiled import inlined
from dcsim.model.records import NEVER, NONE, World


@inlined
def moment_of(world: World, episode: int, tick: int) -> int:
    """Return the row of the background for a tick. Outside the span, it wraps around."""
    moment = world.clocks[episode].start + tick
    return moment if 0 <= moment < len(world.spare) else moment % len(world.spare)


@inlined
def _downtime(world: World, episode: int, outage: Any) -> tuple[int, int]:
    origin = world.clocks[episode].start if outage.once else 0
    return outage.start - origin, outage.end - origin


@inlined
def next_outage(world: World, episode: int, site: int, tick: int) -> int:
    """Return the first tick from this one at which the site is down, or NEVER."""
    first = NEVER
    for index in range(len(world.outages)):
        outage = world.outages[index]
        start, end = _downtime(world, episode, outage)
        if outage.site == site and outage.peer == NONE and end > tick:
            first = min(first, max(start, tick))
    return first


@inlined
def link_cut_at(world: World, episode: int, site: int, peer: int, sent: int, arrives: int) -> int:
    """Return when the first outage began that catches something on its way, or NEVER."""
    first = NEVER
    for index in range(len(world.outages)):
        outage = world.outages[index]
        start, end = _downtime(world, episode, outage)
        joins = outage.site == min(site, peer) and outage.peer == max(site, peer)
        if joins and start <= arrives and sent < end:
            first = min(first, start)
    return first


@inlined
def fail_over(world: World, episode: int, tick: int) -> None:
    """Move the services of the sites that are down to the others, in proportion to their room."""
    clock = world.clocks[episode]
    moment = moment_of(world, episode, tick)
    displaced = 0.0
    room = 0.0
    for site in range(len(world.sites)):
        if next_outage(world, episode, site, tick) == tick:
            displaced += world.demand[moment, site]
        else:
            room += max(0.0, world.sites[site].usable - world.demand[moment, site])
    moved = min(displaced, room)
    clock.taken, clock.moved = (moved / room, moved / displaced) if moved else (0.0, 0.0)


@inlined
def tariff_at(world: World, episode: int, site: int, tick: int) -> Any:
    rows = len(world.tariffs) - 1
    return world.tariffs[(world.clocks[episode].start + tick) % rows if rows > 1 else 0, site]


@inlined
def charged_by(world: World, episode: int, site: int, tick: int) -> float:
    """Add up the charge for a core-hour over the ticks before this one."""
    laps, row = divmod(world.clocks[episode].start + tick, len(world.tariffs) - 1)
    return laps * world.tariffs[-1, site].charged_before + world.tariffs[row, site].charged_before
