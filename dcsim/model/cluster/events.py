"""A queued job's way from its arrival to its end. A site acts only in ticks in which it is due.

Its sums are brought up to date only then, so they don't depend on what else a world runs.
"""

from typing import Any

import numpy as np

from dcsim.model.accounting import block_of, counts, credit
from dcsim.model.cluster import calendar
from dcsim.model.cluster.load import notice, shift_load, victim
from dcsim.model.cluster.machines import sort_machines
from dcsim.model.cluster.placement import vacate
from dcsim.model.cluster.power import finish_waking
from dcsim.model.cluster.queue import join
from dcsim.model.cluster.records import EASY, ESTIMATES, HOLDS, TIMERS, SiteArrays
from dcsim.model.cluster.slots import free_slot, node_of, row_of, take_slot
from dcsim.model.cluster.sums import is_late, meter_cluster, waited_s
from dcsim.model.cluster.tree import NIL
from dcsim.model.compiled import called, inlined, int64
from dcsim.model.conditions import landing_tick, next_change, next_outage, tariff_sums
from dcsim.model.records import LOCAL, NEVER, NO_ROOM, NONE, OFFLOADED, World


@called
def _stop(world: World, site: SiteArrays, row: int, tick: int) -> None:
    """Take a running job off its machines, and count the energy that it has drawn."""
    rules, state, job, at = site.rules, site.state, site.jobs[row], node_of(site, row)
    calendar.drop(site.nodes, site.heads + TIMERS, at)
    if rules.backfill == EASY:
        calendar.drop(site.nodes, site.heads + ESTIMATES, at + 1)
    vacate(site, row)
    state.running -= 1
    state.ending -= np.float64(job.each_cores) * job.pieces * (job.start + job.estimate)
    sums = world.meters[
        site.episode,
        block_of(rules, job.tick, world.meters.shape[1]),
        site.number - rules.first_site,
    ]
    if rules.meters:
        before = tariff_sums(world, site.episode, site.number, job.start)
        after = tariff_sums(world, site.episode, site.number, tick)
        kwh = job.kw * rules.tick_h
        cost, co2_kg = kwh * (after[0] - before[0]), kwh * (after[1] - before[1])
        job.charge += rules.price_weight * cost + rules.carbon_weight * co2_kg
        if counts(rules, job):
            sums.kwh += kwh * (tick - job.start)
            sums.energy_cost += cost
            sums.co2_kg += co2_kg
    if tick < job.start + job.duration:
        job.machine, job.evictions = NONE, job.evictions + 1
        job.wasted = min(job.wasted + tick - job.start, 2**31 - 1)
        join(site, row)
    else:
        state.last_end = tick
        sums.stranded += state.stranded and counts(rules, job)
        _finish(world, row)
        free_slot(site, row)


@inlined
def _finish(world: World, row: int) -> None:
    rules, job = world.rules, world.jobs[row]
    link_rate, wait_h = world.links[job.origin, job.destination].cost, waited_s(world, row) / 3600
    job.outcome, job.served = LOCAL if job.destination == job.origin else OFFLOADED, 1
    penalties = rules.wait_penalty * wait_h, rules.late_penalty * is_late(world, row)
    work = np.float64(job.cores) * job.duration * rules.tick_h
    job.reward = -(link_rate * work + job.charge + penalties[0] + penalties[1])
    credit(world, row, link_rate, np.float64(job.charge), wait_h, is_late(world, row))


@inlined
def _due(site: SiteArrays, which: int) -> tuple[int, int]:
    """Return the first tick in one of the site's trees of jobs, and that job's row."""
    at = calendar.first(site.nodes, site.heads + which)
    return (NEVER, NONE) if at == NIL else (site.nodes[at].key, row_of(site, at))


@called
def open_site(world: World, site: SiteArrays, tick: int) -> None:
    """Let the jobs that end leave, move the background, and evict what it leaves no room for."""
    rules, state = site.rules, site.state
    meter_cluster(world, site.episode, site.number, state.since, tick)
    if state.down or not (state.waiting or state.held):  # the services have held up no job
        state.last_end = tick
    state.since, state.down = tick, next_outage(world, site.episode, site.number, tick) == tick
    state.stranded |= tick > max(rules.ticks, state.last_end) + rules.patience and not state.down
    if state.next_wake == tick:
        finish_waking(site, tick)
    notice(world, site, tick)
    number = NONE  # the machine that is evicting, once all jobs that end have left
    while number < len(site.machines):
        due, row = _due(site, TIMERS) if number == NONE else (tick, victim(site, number))
        if due == tick and row != NONE and site.jobs[row].machine != NONE:
            _stop(world, site, row, tick)
        elif number != NONE or (state.unsorted and shift_load(world, site)):
            number += 1
        else:
            break
    if state.unsorted:
        sort_machines(site)
    state.backlog = max(0.0, state.ending - state.held * tick)


@inlined
def next_landing(site: SiteArrays, tick: int) -> int:
    """Take the next job that lands in this tick off its way, and return its row or NONE."""
    due, row = _due(site, TIMERS)
    if due != tick:
        return NONE
    calendar.drop(site.nodes, site.heads + TIMERS, node_of(site, row))
    return row


@inlined
def next_decision(site: SiteArrays, tick: int) -> int:
    """Return a job that was held until this tick, or else a new one, or NONE."""
    state, (due, row) = site.state, _due(site, HOLDS)
    if due == tick:
        return row
    while state.next_job < state.end_job and site.jobs[state.next_job].tick == tick:
        job = site.jobs[state.next_job]
        if job.able:
            return state.next_job
        job.destination, job.outcome, job.served, job.reward = NONE, NO_ROOM, 0, 0
        state.next_job += 1
    return NONE


@inlined
def first_hold(site: SiteArrays) -> int:
    """Return the next tick in which a held job is asked about again."""
    return _due(site, HOLDS)[0]


@called
def plan_next(world: World, site: SiteArrays, tick: int) -> None:
    """Work out when the site is next due.

    After the last tick it follows its background only while it has work. A job on its way there is
    none, since a site on its own hears of that later than one world does.
    """
    rules, state = site.rules, site.state
    due = min(first_hold(site), state.report_due, state.next_wake)
    if rules.sleeps and tick < rules.ticks:
        due = min(due, tick + rules.switch_step - tick % rules.switch_step)
    if state.next_job < state.end_job:
        due = min(due, int64(site.jobs[state.next_job].tick))
    if tick < rules.ticks or due != NEVER or state.waiting or state.running:
        due = min(due, next_change(world, site.episode, tick, not state.stranded))
    due = min(due, _due(site, TIMERS)[0])
    state.due = min(due, rules.ticks) if tick < rules.ticks else due


@inlined
def last_ask(world: World, job: Any) -> int:
    """Return the last tick at which a job can still be sent anywhere and start in time."""
    return job.latest - world.sites[job.origin].farthest


@inlined
def _nearest_able(world: World, job: Any) -> int:
    best, shortest = NONE, (np.int32(0), np.float32(0))
    for site in range(len(world.sites)):
        link = world.links[job.origin, site]
        if job.able >> np.uint64(site) & np.uint64(1) and (
            best == NONE or (link.delay, link.cost) < shortest
        ):
            best, shortest = site, (link.delay, link.cost)
    return best


@called
def route(world: World, site: SiteArrays, row: int, action: int, tick: int) -> bool:
    """Give a job its destination, or hold it and return False.

    A job is held no longer than it can spare, and never sent where it could not run.
    """
    state, job, count = site.state, site.jobs[row], len(world.sites)
    if row == state.next_job and job.tick == tick:
        state.next_job += 1
        job.evictions = job.wasted = job.charge = 0  # of an earlier play of this batch
        take_slot(site, row)
    else:
        calendar.drop(site.nodes, site.heads + HOLDS, node_of(site, row))
    if action >= count and tick < job.latest:
        ticks, last = action - count or site.rules.retry, last_ask(world, job)
        until = min(tick + ticks, last if last > tick else job.latest)
        calendar.add(site.nodes, site.heads + HOLDS, node_of(site, row), until, row)
        return False
    job.sent, job.destination = tick, (job.origin + (action if action < count else 0)) % count
    if not job.able >> np.uint64(job.destination) & np.uint64(1):
        job.destination = _nearest_able(world, job)
    if job.destination != job.origin:
        unseen = site.unseen[job.destination]
        if unseen.jobs:
            site.jobs[unseen.last].behind = row
        else:
            unseen.first = row
        unseen.last = row
        count_unseen(unseen, job, 1)
    if not site.rules.first_site <= job.destination < site.rules.end_site:
        free_slot(site, row)
    return True


@inlined
def count_unseen(unseen: Any, job: Any, sign: int) -> None:
    pieces, unseen.jobs = sign * np.float64(job.pieces), unseen.jobs + sign
    unseen.cores += pieces * job.each_cores
    unseen.memory += pieces * job.each_memory
    unseen.gpus += pieces * job.each_gpus


@called
def await_landing(world: World, site: SiteArrays, row: int) -> int:
    """Have a job's destination expect it. Jobs land in the order of their origins and arrivals."""
    job = site.jobs[row]
    lands = landing_tick(world, site.episode, int64(job.origin), site.number, job.sent)
    tie = (int64(job.origin) << 32) + job.index
    if not site.rules.first_site <= job.origin < site.rules.end_site:
        take_slot(site, row)
    calendar.add(site.nodes, site.heads + TIMERS, node_of(site, row), lands, tie)
    site.state.due = min(site.state.due, lands)
    return lands
