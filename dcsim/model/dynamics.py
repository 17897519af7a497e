"""The physics: how a site's machines fill and empty, and what becomes of each job.

In a tick, ended jobs leave and the background moves; offloads land in the order (tick sent, origin,
job); each site decides on its own jobs; and the sites report. Everything else only drives this.
"""

import numpy as np

from dcsim.model.accounting import counted_share, meter
from dcsim.model.compiled import call_rule, inlined
from dcsim.model.conditions import charged_by, fail_over, link_cut_at, moment_of, next_outage
from dcsim.model.observation import observe, summarise
from dcsim.model.records import (
    BEST_FIT,
    FIRST_FIT,
    LOCAL,
    NEVER,
    NO_ROOM,
    NO_ROOM_ON_LANDING,
    NONE,
    OFFLOADED,
    OFFLOADS,
    OUTAGE,
    POSTED,
    REJECTED,
    World,
)
from dcsim.scenario.fleet import CORE_STEP


@inlined
def instant_reward(rewards: np.ndarray, cores: float, room: float, remote: bool) -> float:
    """Return what an instant job earns on a machine with this room (Wong 2021, section 8.2)."""
    return rewards[int(remote)] if cores <= room else rewards[2 + remote] * max(room, 0) / cores


@inlined
def measure(world: World, episode: int, site: int, tick: int) -> None:
    """Bring a site's room up to the background of this tick."""
    layout, state = world.sites[site], world.states[episode, site]
    moment, taken = np.uint64(moment_of(world, episode, tick)), world.clocks[episode].taken
    if state.down:
        state.room = state.free = state.overload = state.background = state.backlog = 0
        return
    most, free, total = 0.0, 0.0, 0.0
    for machine in range(np.uint64(layout.first_machine), np.uint64(layout.end_machine)):
        spare = world.spare[moment, machine]
        if taken:
            spare = np.float32(np.rint(spare * (1 - taken) / CORE_STEP) * CORE_STEP)
        room = spare - world.held[episode, machine]
        world.room[episode, machine] = room
        most, free, total = max(most, room), free + max(room, 0.0), total + room
    state.room, state.free, state.overload = most, free, free - total
    state.background = layout.usable - total - state.held


@inlined
def release(world: World, episode: int, site: int, tick: int) -> None:
    layout, state = world.sites[site], world.states[episode, site]
    slot, ended = tick & (world.ending.shape[1] - 1), 0.0
    for machine in range(np.uint64(layout.first_machine), np.uint64(layout.end_machine)):
        cores = world.ending[episode, slot, machine]
        world.held[episode, machine] -= cores
        world.ending[episode, slot, machine] = 0
        ended += cores
    state.backlog -= state.held
    state.held -= ended


@inlined
def pick_machine(world: World, episode: int, site: int, cores: float) -> int:
    """Return the machine that the placement rule gives a job that fits. Ties go to the first."""
    layout, placement = world.sites[site], world.rules.placement
    sign = np.float32(0 if placement == FIRST_FIT else 1 if placement == BEST_FIT else -1)
    best, needed, per_core = np.int64(NEVER), np.float32(cores), sign * np.float32(1 / CORE_STEP)
    for machine in range(np.uint64(layout.first_machine), np.uint64(layout.end_machine)):
        room = world.room[episode, machine]  # rank and machine make one integer, which vectorises
        key = (np.int64(np.int32(room * per_core)) << 32) + np.int64(machine)
        best = min(best, key if room >= needed else np.int64(NEVER))
    return int(best & 0xFFFFFFFF)


@inlined
def occupy(world: World, episode: int, site: int, machine: int, cores: float) -> None:
    """Take cores that are free on a machine."""
    layout, state = world.sites[site], world.states[episode, site]
    was_roomiest = world.room[episode, machine] == state.room
    world.held[episode, machine] += cores
    world.room[episode, machine] -= cores
    state.held, state.free = state.held + cores, state.free - cores
    if was_roomiest:
        most = np.float32(0)
        for other in range(np.uint64(layout.first_machine), np.uint64(layout.end_machine)):
            most = max(most, world.room[episode, other])
        state.room = most


@inlined
def hold(world: World, row: int, machine: int, tick: int) -> float:
    """Run a job until it ends, or until an outage loses it. Return the charge for its energy."""
    rules, job = world.rules, world.jobs[row]
    episode, site = np.int64(job.episode), np.int64(job.destination)
    end, outage = tick + job.duration, next_outage(world, episode, site, tick)
    if outage < end:  # its fate is known now, though to no policy
        end, job.served, job.outcome = outage, 0, OUTAGE
    slot = min(end, rules.end_tick) & (world.ending.shape[1] - 1)
    world.ending[episode, slot, machine] += job.cores
    world.states[episode, site].backlog += job.cores * job.duration
    occupy(world, episode, site, machine, job.cores)
    if not rules.meters:
        return 0.0
    rate = charged_by(world, episode, site, end) - charged_by(world, episode, site, tick)
    return rate * job.cores * rules.tick_h


@inlined
def settle(world: World, row: int, tick: int) -> None:
    """Place a job at its destination, or lose it there, and credit its origin."""
    rules, job = world.rules, world.jobs[row]
    episode, site = np.int64(job.episode), np.int64(job.destination)
    state, remote = world.states[episode, site], site != job.origin
    cut_off = state.down or link_cut_at(world, episode, job.origin, site, job.tick, tick) != NEVER
    job.served = job.cores <= state.room if rules.holds else min(1.0, state.room / job.cores)
    charge = 0.0
    if cut_off or not job.served:
        job.served = 0
        job.outcome = OUTAGE if cut_off else NO_ROOM_ON_LANDING if remote else NO_ROOM
    else:
        machine = pick_machine(world, episode, site, min(job.cores, state.room))
        job.outcome = OFFLOADED if remote else LOCAL
        job.machine = machine - world.sites[site].first_machine
        if rules.holds:
            charge = hold(world, row, machine, tick)
    if rules.holds:
        cost = world.links[job.origin, site].cost
        worth = job.served * job.priority - cost
        job.reward = worth * job.cores * job.duration * rules.tick_h - charge
    else:
        job.reward = instant_reward(rules.rewards, job.cores, state.room, remote)
    credit(world, row, world.links[job.origin, site].cost, charge)


@inlined
def credit(world: World, row: int, link_rate: float, charge: float) -> None:
    """Pay a job's origin the built-in reward, or what a user's function makes of it."""
    rules, job = world.rules, world.jobs[row]
    work = np.float64(job.cores) * job.duration * rules.tick_h
    paid = 1.0 if rules.pays_in_full else counted_share(rules, job)
    origin = world.states[job.episode, job.origin]
    if rules.has_own_reward:  # whose parts are not known
        call_rule(rules.own_reward, (job, work, work * link_rate, np.float64(charge)))
    else:
        origin.link_cost += paid * work * link_rate
        origin.energy_charge += paid * charge
    origin.earned += job.reward * paid


@inlined
def enqueue(world: World, row: int) -> None:
    """Put an offloaded job in line for the tick at which it lands."""
    job = world.jobs[row]
    lands = job.tick + world.links[job.origin, job.destination].delay
    queue = world.landing[job.episode, lands & (world.landing.shape[1] - 1), job.destination]
    if queue.first == NONE:
        queue.first = row
    else:
        world.jobs[queue.last].behind = row
    queue.last, job.behind = row, NONE


@inlined
def open_tick(world: World, episode: int, tick: int) -> None:
    rules = world.rules
    if not rules.holds:  # every site is in plain sight
        for site in range(len(world.sites)):
            measure(world, episode, site, tick)
        return
    if rules.fails_over:
        fail_over(world, episode, tick)
    for site in range(rules.first_site, rules.end_site):
        world.states[episode, site].down = next_outage(world, episode, site, tick) == tick
        release(world, episode, site, tick)
        measure(world, episode, site, tick)
        queue = world.landing[episode, tick & (world.landing.shape[1] - 1), site]
        row, queue.first = np.int64(queue.first), NONE
        while row != NONE:
            if rules.keeps_views:
                observe(world, row, site)
            settle(world, row, tick)
            row = np.int64(world.jobs[row].behind)


@inlined
def close_tick(world: World, episode: int, tick: int) -> None:
    rules = world.rules
    if tick >= rules.ticks:
        return
    number = tick // rules.report_every if rules.report_every > 1 else tick
    for site in range(rules.first_site, rules.end_site):
        state = world.states[episode, site]
        if tick >= 0:
            meter(world, episode, site, tick)
        if tick >= 0 or rules.pays_in_full:
            penalty = state.overload * rules.tick_h * rules.overload_penalty
            state.earned -= penalty
            state.overload_penalty += penalty
        if world.log.shape[2]:
            entry = world.log[episode, site - rules.first_site, tick - rules.first_tick]
            entry.background = state.background
            entry.held = state.held
            entry.overload = state.overload
        if rules.holds and number * rules.report_every == tick:
            report = world.reports[episode, number & (world.reports.shape[1] - 1), site]
            report.episode, report.site, report.tick = episode, site, tick
            summarise(world, episode, site, report)
            if len(world.posted):
                world.posted[world.counts[POSTED]] = report
                world.counts[POSTED] += 1


@inlined
def advance(world: World, episode: int, until: int) -> int:
    """Run to the next job that needs a decision and return its row, or to tick `until` and NONE."""
    rules, clock = world.rules, world.clocks[episode]
    while clock.tick < until:
        if clock.site == NONE:
            open_tick(world, episode, clock.tick)
            clock.site = rules.first_site
        while clock.site < rules.end_site:
            state = world.states[episode, clock.site]
            if state.next_job < state.end_job and world.jobs[state.next_job].tick == clock.tick:
                return state.next_job
            clock.site += 1
        close_tick(world, episode, clock.tick)
        clock.tick, clock.site = clock.tick + 1, NONE
    return NONE


@inlined
def apply(world: World, row: int, action: int) -> None:
    """Carry out the decision on the job that `advance` returned."""
    rules, job, count = world.rules, world.jobs[row], len(world.sites)
    world.states[job.episode, job.origin].next_job += 1
    job.machine, job.served, job.reward = NONE, 0, 0
    if action == count:
        job.destination, job.outcome = NONE, REJECTED
        if rules.has_own_reward:
            credit(world, row, 0.0, 0.0)
        return
    job.destination = job.origin + action - (count if job.origin + action >= count else 0)
    if not rules.first_site <= job.destination < rules.end_site:
        world.offloads[world.counts[OFFLOADS]] = job
        world.counts[OFFLOADS] += 1
    elif action and rules.holds:
        enqueue(world, row)
    else:
        settle(world, row, np.int64(job.tick))
