"""What becomes of an instant or a held job: it is placed as it lands, or lost."""

from typing import Any

import numpy as np

from dcsim.model import small_sites
from dcsim.model.accounting import credit
from dcsim.model.cluster import load
from dcsim.model.cluster.placement import place, vacate
from dcsim.model.cluster.records import Cluster, site_arrays
from dcsim.model.cluster.slots import free_slot, take_slot
from dcsim.model.compiled import inlined, int64
from dcsim.model.conditions import charged_by, link_cut_at, next_outage, tariff_sums
from dcsim.model.records import (
    LOCAL,
    NEVER,
    NO_ROOM,
    NO_ROOM_ON_LANDING,
    NONE,
    OFFLOADED,
    OUTAGE,
    World,
)
from dcsim.scenario.needs import CARD


@inlined
def instant_reward(rewards: np.ndarray, cores: float, room: float, remote: bool) -> float:
    """Return what an instant job earns on a machine with this room (Wong 2021, section 8.2)."""
    return rewards[int(remote)] if cores <= room else rewards[2 + remote] * max(room, 0) / cores


@inlined
def _end_of(world: World, job: Any) -> int:
    """Return when a placed job ends, or an outage loses it."""
    start = job.tick + world.links[job.origin, job.destination].delay
    outage = next_outage(world, int64(job.episode), int64(job.destination), start)
    return min(start + job.duration, outage)


@inlined
def open_site(world: World, cluster: Cluster | None, episode: int, site: int, tick: int) -> None:
    """Let the jobs that end leave, and move the background."""
    state, slots = world.states[episode, site], world.ending.shape[1]
    state.down = next_outage(world, episode, site, tick) == tick
    state.moved, state.backlog = world.clocks[episode].moved, state.backlog - state.held
    if cluster is not None:
        load.notice(world, site_arrays(world, cluster, episode, site), tick)
    ending = world.ending[episode, tick & (slots - 1)]
    row, ending[site] = int64(ending[site]), NONE
    while row != NONE:
        job = world.jobs[row]
        behind = int64(job.behind)
        if job.duration > slots and _end_of(world, job) > tick:
            job.behind, ending[site] = ending[site], row
        elif cluster is not None:
            arrays = site_arrays(world, cluster, episode, site)
            vacate(arrays, row)
            free_slot(arrays, row)
        else:
            world.held[episode, world.sites[site].first_machine + job.machine] -= job.cores
            state.held -= job.cores
        row = behind
    if cluster is not None:
        load.measure(world, site_arrays(world, cluster, episode, site))
    else:
        small_sites.measure(world, episode, site, tick)


@inlined
def _hold(world: World, cluster: Cluster | None, row: int, tick: int) -> float:
    """Have a placed job end in its time. Return the charge for its energy."""
    rules, job = world.rules, world.jobs[row]
    episode, site, end = int64(job.episode), int64(job.destination), tick + job.duration
    outage = next_outage(world, episode, site, tick)
    if outage < end:
        end, job.served, job.outcome = outage, 0, OUTAGE  # which is known now, though to no policy
    ending, cores = world.ending[episode, end & (world.ending.shape[1] - 1)], np.float64(job.cores)
    job.behind, ending[site], charge = ending[site], row, 0.0
    if cluster is not None:
        cores, job.start = np.float64(job.each_cores) * job.pieces, tick
        if rules.meters and job.each_gpus:
            before = tariff_sums(world, episode, site, tick)
            after = tariff_sums(world, episode, site, end)
            charge = rules.price_weight * (after[0] - before[0])
            charge += rules.carbon_weight * (after[1] - before[1])
            charge *= job.each_gpus / CARD * job.pieces * world.sites[site].gpu_kw * rules.tick_h
    world.states[episode, site].backlog += cores * job.duration
    if rules.meters:
        rate = charged_by(world, episode, site, end) - charged_by(world, episode, site, tick)
        charge += rate * cores * rules.tick_h
    return charge


@inlined
def settle(world: World, cluster: Cluster | None, row: int, tick: int) -> None:
    """Place a job at its destination, or lose it there, and credit its origin."""
    rules, job = world.rules, world.jobs[row]
    episode, site = int64(job.episode), int64(job.destination)
    state, remote = world.states[episode, site], site != job.origin
    cut_off = state.down or link_cut_at(world, episode, job.origin, site, job.tick, tick) != NEVER
    job.served, charge = 0, 0.0
    if cluster is not None:
        if not cut_off:
            arrays = site_arrays(world, cluster, episode, site)
            take_slot(arrays, row)
            job.machine = place(arrays, row)
            job.served = job.machine != NONE
            if not job.served:
                free_slot(arrays, row)
    elif not cut_off:
        job.served = job.cores <= state.room if rules.holds else min(1.0, state.room / job.cores)
        if job.served:
            machine = small_sites.pick_machine(world, episode, site, min(job.cores, state.room))
            job.machine = machine - world.sites[site].first_machine
            if rules.holds:
                small_sites.occupy(world, episode, site, machine, job.cores)
    if job.served:
        job.outcome = OFFLOADED if remote else LOCAL
        charge = _hold(world, cluster, row, tick) if rules.holds else 0.0
    else:
        job.outcome = OUTAGE if cut_off else NO_ROOM_ON_LANDING if remote else NO_ROOM
    link_rate = world.links[job.origin, site].cost
    if rules.holds:
        worth = job.served * job.priority - link_rate
        job.reward = worth * job.cores * job.duration * rules.tick_h - charge
    else:
        job.reward = instant_reward(rules.rewards, job.cores, state.room, remote)
    credit(world, row, link_rate, charge, 0.0, False)


@inlined
def await_landing(world: World, row: int) -> int:
    """Put an offloaded job in line for the tick at which it lands, and return that."""
    job = world.jobs[row]
    lands = job.tick + world.links[job.origin, job.destination].delay
    queue = world.landing[job.episode, lands & (world.landing.shape[1] - 1), job.destination]
    if queue.first == NONE:
        queue.first = row
    else:
        world.jobs[queue.last].behind = row
    queue.last, job.behind = row, NONE
    return int64(lands)


@inlined
def next_landing(world: World, episode: int, site: int, tick: int) -> int:
    """Take the next job that lands in this tick out of its line, and return its row or NONE."""
    queue = world.landing[episode, tick & (world.landing.shape[1] - 1), site]
    row = int64(queue.first)
    if row != NONE:
        queue.first = world.jobs[row].behind
    return row
