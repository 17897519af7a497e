"""What a cluster adds to reports and observations: other resources, queues and forecasts."""

from typing import Any

import numpy as np

from dcsim.model.cluster.events import count_unseen, last_ask
from dcsim.model.cluster.machines import HEAD, within
from dcsim.model.cluster.placement import can_place
from dcsim.model.cluster.records import SiteArrays
from dcsim.model.compiled import called, inlined, int64
from dcsim.model.conditions import tariff_at, tariff_sums
from dcsim.model.observation import heard_from
from dcsim.model.records import World
from dcsim.scenario.needs import CARD

MOST_STARTS = 512  # that a forecast tries
MOST_COPIES = 1e6


@called
def add_status(world: World, site: SiteArrays, report: Any) -> None:
    """Complete a report of the site's present state."""
    state, layout = site.state, world.sites[site.number]
    most = site.sorted[site.sorted[HEAD].left]
    is_open = not (state.down or state.blocked)
    report.room, report.memory_room = is_open * most.most_cores, is_open * most.most_memory
    report.gpu_room, report.models = is_open * most.most_gpus / CARD, most.all_models
    report.free = max(0.0, state.free - state.claimed_cores)
    report.free_memory = max(0.0, state.free_memory - state.claimed_memory)
    report.free_gpus = max(0.0, state.free_gpus - state.claimed_gpus) / CARD
    report.empty_gpus, report.waiting = state.empty_gpus / CARD, state.waiting
    report.load += state.claimed_cores / layout.cores
    taken = layout.gpus + (state.claimed_gpus - state.free_gpus) / CARD
    report.gpu_load = taken / layout.gpus if layout.gpus and not state.down else 1
    report.queued = max(0.0, state.queued_work) / layout.usable
    report.queued_gpus = max(0.0, state.queued_gpu_work) / CARD / max(layout.gpus, 1)


@inlined
def _seems_to_fit(job: Any, report: Any, view: Any, gpus_ahead: float) -> bool:
    """Judge by a report, whose largest amounts may be those of different machines."""
    gpus = np.float32(job.each_gpus / CARD)
    on_one = job.each_cores <= report.room and job.each_memory <= report.memory_room
    if job.each_gpus:
        on_one &= gpus <= report.gpu_room and (job.models & report.models) != 0
        if report.empty_gpus and 2 * gpus > report.gpu_room:  # it takes empty machines
            on_one &= job.pieces * gpus + gpus_ahead <= report.empty_gpus
    amounts = np.float64(view.free), np.float64(view.free_memory)
    return on_one and within(job, *amounts, np.rint(np.float64(view.free_gpus) * CARD))


@inlined
def _copies(job: Any, report: Any, view: Any, gpus_ahead: float) -> float:
    """Return how many such jobs the scarcest of the free amounts would be enough for."""
    copies = view.free / job.each_cores if job.each_cores else np.float32(np.inf)
    if job.each_memory:
        copies = min(copies, view.free_memory / job.each_memory)
    if job.each_gpus:
        gpus, free = np.float32(job.each_gpus / CARD), view.free_gpus
        if report.empty_gpus and 2 * gpus > report.gpu_room:
            free = min(free, max(np.float32(0), np.float32(report.empty_gpus - gpus_ahead)))
        copies = min(copies, free / gpus)
    return min(copies / job.pieces, MOST_COPIES)


@inlined
def _forget_seen(site: SiteArrays, peer: int, sent_by: int) -> None:
    """A report shows the jobs that were sent to its site by this tick."""
    unseen = site.unseen[peer]
    while unseen.jobs and site.jobs[unseen.first].sent <= sent_by:
        count_unseen(unseen, site.jobs[unseen.first], -1)
        unseen.first = site.jobs[unseen.first].behind


@called
def _forecast(world: World, episode: int, site: int, now: int, tick: int) -> tuple[float, float]:
    """Add up the prices and the carbon that are expected before a tick, from some origin."""
    if world.rules.knows_tariffs:
        return tariff_sums(world, episode, site, tick)
    day = world.rules.day
    days, rest = divmod(tick - now, day)
    price, carbon = tariff_sums(world, episode, site, now - day + rest)
    if days:
        today = tariff_sums(world, episode, site, now)
        yesterday = tariff_sums(world, episode, site, now - day)
        price += days * (today[0] - yesterday[0])
        carbon += days * (today[1] - yesterday[1])
    return price, carbon


@called
def _look_ahead(world: World, job: Any, peer: int, now: int, view: Any) -> None:
    """Write what the job's energy would cost and emit there: if sent now, and at best later."""
    rules, episode, kwh = world.rules, int64(job.episode), view.kw * world.rules.tick_h
    delay, step = int64(view.delay), rules.tariff_step
    horizon = last_ask(world, job) - now if len(world.tariffs) > 2 else 0
    horizon = horizon if rules.knows_tariffs else min(horizon, rules.day)
    stride = step * (1 + horizon // (step * MOST_STARTS))
    held, first = 0, step - (world.clocks[episode].start + rules.tariff_lead + now + delay) % step
    while not held or held <= horizon:
        before = _forecast(world, episode, peer, now, now + held + delay)
        after = _forecast(world, episode, peer, now, now + held + delay + job.estimate)
        cost = np.float32(kwh * (after[0] - before[0]))
        co2 = np.float32(kwh * (after[1] - before[1]))
        if not held:
            view.run_cost, view.run_co2 = cost, co2
        if held <= first or cost < view.later_cost:
            view.later_cost, view.cost_in = cost, held
        if held <= first or co2 < view.later_co2:
            view.later_co2, view.co2_in = co2, held
        held = held + stride if held else first


@inlined
def _as_rate(rules: Any, price: float, carbon: float) -> float:
    weighted = rules.price_weight or rules.carbon_weight
    return rules.price_weight * price + rules.carbon_weight * carbon if weighted else carbon


@called
def _mean_rates(world: World, job: Any, peer: int, now: int, view: Any) -> None:
    """Write the site's rate of a day ago, and those expected over the job's run and a day."""
    rules, episode, start = world.rules, int64(job.episode), now + int64(view.delay)
    before = _forecast(world, episode, peer, now, start)
    run = _forecast(world, episode, peer, now, start + job.estimate)
    day = _forecast(world, episode, peer, now, start + rules.day)
    past = tariff_at(world, episode, peer, now - rules.day)
    view.past_rate = _as_rate(rules, past.price, past.carbon)
    view.run_rate = _as_rate(rules, run[0] - before[0], run[1] - before[1]) / job.estimate
    view.day_rate = _as_rate(rules, day[0] - before[0], day[1] - before[1]) / rules.day


@called
def complete_view(world: World, site: SiteArrays, row: int, slot: int, own: Any) -> None:
    """Add to what `observe` has written. `own` is a report of this site, as it is now."""
    rules, job, count = world.rules, world.jobs[row], len(world.sites)
    seen, now = world.job_views[slot], world.clocks[site.episode].tick
    seen.cores, seen.memory = job.each_cores * job.pieces, job.each_memory * job.pieces
    seen.gpus, seen.pieces = job.each_gpus / CARD * job.pieces, job.pieces
    seen.duration, seen.work = job.estimate, job.cores * job.estimate * rules.tick_h
    seen.slack, seen.waited = max(0, job.latest - now) * rules.queues, now - job.tick
    seen.hours, seen.queued = job.estimate * rules.tick_h, rules.queues
    for choice in range(count):
        peer = site.number + choice - (count if site.number + choice >= count else 0)
        view, layout = world.site_views[slot, choice], world.sites[peer]
        report, heard = own, True
        if choice:
            place, sent, heard = heard_from(world, site.episode, site.number, peer)
            report = world.reports[site.episode, place, peer]
            _forget_seen(site, peer, sent - world.links[site.number, peer].delay)
        else:
            view.room, view.free, view.load = own.room, own.free, own.load
        unseen = site.unseen[peer]
        unseen_gpus = unseen.gpus / CARD
        view.free = max(0.0, view.free - unseen.cores)
        view.free_memory = heard * max(0.0, report.free_memory - unseen.memory)
        view.free_gpus = heard * max(0.0, report.free_gpus - unseen_gpus)
        view.gpu_room, view.waiting = heard * report.gpu_room, heard * report.waiting
        view.gpu_load = report.gpu_load + unseen_gpus / max(1.0, layout.gpus) if heard else 1
        view.load += unseen.cores / layout.cores
        view.load = max(view.load, view.gpu_load) if job.each_gpus else view.load
        view.able = job.able >> np.uint64(peer) & np.uint64(1)
        # Here the queue has yet to be served in this tick, and takes the empty machines first.
        ahead = unseen_gpus if choice else site.state.waiting_gpus / CARD
        fits = view.able and heard and _seems_to_fit(job, report, view, ahead)
        view.fits = fits and (choice > 0 or len(site.machines) == 1 or can_place(site, job))
        view.wait = 0 if view.fits else report.queued_gpus if job.each_gpus else report.queued
        view.copies = _copies(job, report, view, ahead) if view.fits else 0
        view.sent = unseen_gpus / seen.gpus if job.each_gpus else unseen.cores / job.cores
        if rules.meters:
            tariff = tariff_at(world, site.episode, peer, now)
            view.kw = layout.core_kw * seen.cores + layout.gpu_kw * seen.gpus
            view.rate = rules.price_weight * tariff.price + rules.carbon_weight * tariff.carbon
            if job.each_gpus and job.cores:
                kw = view.kw / job.cores
                view.price, view.carbon = tariff.price * kw, tariff.carbon * kw
                view.charge = view.rate * kw
            if not (rules.price_weight or rules.carbon_weight):
                view.rate = tariff.carbon
            view.past_rate = view.run_rate = view.day_rate = 0
            if (rules.looks_ahead or rules.reads_rates) and view.able:
                _mean_rates(world, job, peer, now, view)
            if rules.looks_ahead and view.able:
                _look_ahead(world, job, peer, now, view)
            else:
                view.run_cost = view.later_cost = view.cost_in = 0
                view.run_co2 = view.later_co2 = view.co2_in = 0
