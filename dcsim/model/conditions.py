"""Outages, failover and tariffs, as the compiled model reads them."""

from typing import Any

import numpy as np

from dcsim.model.compiled import called, inlined, int64
from dcsim.model.records import NEVER, NONE, World
from dcsim.scenario.fleet import CORE_STEP


@inlined
def moment_of(world: World, episode: int, tick: int) -> int:
    """Return the row of the background for a tick. Outside the span, it wraps around."""
    moment = world.clocks[episode].start + tick
    moment = moment // world.rules.load_step if world.rules.load_step > 1 else moment
    return moment if 0 <= moment < len(world.spare) else moment % len(world.spare)


@inlined
def spare_cores(world: World, moment: int, machine: int, taken: float) -> np.float32:
    """Return what the background leaves on a machine, once others' services have taken a share."""
    spare = world.spare[np.uint64(moment), np.uint64(machine)]
    return np.float32(np.rint(spare * (1 - taken) / CORE_STEP) * CORE_STEP) if taken else spare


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
def landing_tick(world: World, episode: int, origin: int, site: int, sent: int) -> int:
    """Return when a queued job gets there. One that an outage catches is sent again after it."""
    delay = int64(world.links[origin, site].delay)
    while link_cut_at(world, episode, origin, site, sent, sent + delay) != NEVER:
        for index in range(len(world.outages)):
            outage = world.outages[index]
            start, end = _downtime(world, episode, outage)
            joins = outage.site == min(site, origin) and outage.peer == max(site, origin)
            sent = end if joins and start <= sent + delay and sent < end else sent
    return sent + delay


@inlined
def next_change(world: World, episode: int, tick: int, services: bool) -> int:
    """Return the next tick in which the background moves, or a site goes down or comes back."""
    step, first = world.rules.load_step, NEVER
    if services and len(world.spare) > 1:
        first = tick + step - (world.clocks[episode].start + tick) % step
    for index in range(len(world.outages)):
        start, end = _downtime(world, episode, world.outages[index])
        if end > tick and world.outages[index].peer == NONE:
            first = min(first, start if start > tick else end)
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
    rules, rows = world.rules, len(world.tariffs) - 1
    moment = world.clocks[episode].start + rules.tariff_lead + tick
    return world.tariffs[moment // rules.tariff_step % rows if rows > 1 else 0, site]


@called
def tariff_sums(world: World, episode: int, site: int, tick: int) -> tuple[float, float]:
    """Add up the price and the carbon of a kWh over the ticks before this one."""
    step, rows, whole = world.rules.tariff_step, len(world.tariffs) - 1, world.tariffs[-1, site]
    row, rest = divmod(world.clocks[episode].start + world.rules.tariff_lead + tick, step)
    laps, row = (0, row) if 0 <= row < rows else divmod(row, rows)
    tariff = world.tariffs[row, site]
    return (
        (laps * whole.priced_before + tariff.priced_before) * step + rest * tariff.price,
        (laps * whole.emitted_before + tariff.emitted_before) * step + rest * tariff.carbon,
    )


@inlined
def charged_by(world: World, episode: int, site: int, tick: int) -> float:
    """Add up the charge for a held core-hour over the ticks before this one."""
    laps, row = divmod(world.clocks[episode].start + tick, len(world.tariffs) - 1)
    return laps * world.tariffs[-1, site].charged_before + world.tariffs[row, site].charged_before
