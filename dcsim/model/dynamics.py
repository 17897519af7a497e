"""The physics: the order in which things happen, for every kind of job.

In a tick, ended jobs leave and the background moves; offloads land; each site decides on its own
jobs; queues are served; and the sites report. Everything else only drives this.

Where `cluster` is None, numba leaves out the branches that need one.
"""

from dcsim.model import held, small_sites
from dcsim.model.accounting import busy_cores, credit, meter
from dcsim.model.cluster import events, power, queue
from dcsim.model.cluster.records import Cluster, site_arrays
from dcsim.model.cluster.sums import meter_cluster
from dcsim.model.cluster.views import add_status, complete_view
from dcsim.model.compiled import inlined, int64
from dcsim.model.conditions import fail_over
from dcsim.model.observation import new_report, summarise, write_view
from dcsim.model.records import BUDGET, NEVER, NONE, OFFLOADS, POSTED, REJECTED, VIEWS, World


@inlined
def observe(world: World, cluster: Cluster | None, row: int, site: int) -> int:
    """Write down how `site` sees the job in `row` and the sites now. Return the row of views."""
    rules, episode = world.rules, int64(world.jobs[row].episode)
    slot = row if rules.keeps_views else episode
    if cluster is not None and rules.queues and rules.keeps_views:  # a job may be asked about often
        slot, world.counts[VIEWS] = world.counts[VIEWS], world.counts[VIEWS] + 1
        cluster.asked[slot].row, cluster.asked[slot].action = row, NONE
    write_view(world, row, site, slot)
    if cluster is not None:
        arrays, own = site_arrays(world, cluster, episode, site), cluster.status[0]
        summarise(world, episode, site, own)
        add_status(world, arrays, own)
        complete_view(world, arrays, row, slot, own)
    return slot


@inlined
def _open_tick(world: World, cluster: Cluster | None, episode: int, tick: int) -> None:
    rules = world.rules
    if not rules.holds:  # every site is in plain sight
        for site in range(len(world.sites)):
            small_sites.measure(world, episode, site, tick)
        return
    if rules.fails_over:
        fail_over(world, episode, tick)
    for site in range(rules.first_site, rules.end_site):
        if cluster is not None and rules.queues:
            if world.states[episode, site].due == tick:
                arrays = site_arrays(world, cluster, episode, site)
                events.open_site(world, arrays, tick)
                row = events.next_landing(arrays, tick)
                while row != NONE:
                    if rules.keeps_views:
                        observe(world, cluster, row, site)
                    queue.join(arrays, row)
                    row = events.next_landing(arrays, tick)
            continue
        held.open_site(world, cluster, episode, site, tick)
        row = held.next_landing(world, episode, site, tick)
        while row != NONE:
            if rules.keeps_views:
                observe(world, cluster, row, site)
            held.settle(world, cluster, row, tick)
            row = held.next_landing(world, episode, site, tick)


@inlined
def _report(world: World, cluster: Cluster | None, episode: int, site: int, tick: int) -> None:
    report = world.reports[episode, new_report(world, episode, site, tick), site]
    report.episode, report.site, report.tick = episode, site, tick
    summarise(world, episode, site, report)
    if cluster is not None:
        add_status(world, site_arrays(world, cluster, episode, site), report)
    if len(world.posted):
        world.posted[world.counts[POSTED]] = report
        world.counts[POSTED] += 1


@inlined
def _close_held(world: World, cluster: Cluster | None, episode: int, site: int, tick: int) -> None:
    rules, state = world.rules, world.states[episode, site]
    if cluster is not None:
        meter_cluster(world, episode, site, tick, tick + 1)
    elif tick >= 0:
        meter(world, episode, site, tick, tick + 1, world.sites[site].core_kw * busy_cores(state))
    if tick >= 0 or rules.pays_in_full:
        penalty = state.overload * rules.tick_h * rules.overload_penalty
        state.earned -= penalty
        state.overload_penalty += penalty
    if world.log.shape[2]:
        entry = world.log[episode, site - rules.first_site, tick - rules.first_tick]
        entry.background, entry.held, entry.overload = state.background, state.held, state.overload


@inlined
def _close_tick(world: World, cluster: Cluster | None, episode: int, tick: int) -> int:
    """Return the next tick in which anything happens. Queued sites report only after a change."""
    rules, following = world.rules, NEVER if world.rules.queues else tick + 1
    late = tick % rules.report_every if rules.report_every > 1 else 0
    for site in range(rules.first_site, rules.end_site):
        state, reports = world.states[episode, site], rules.holds and not late
        if cluster is not None and rules.queues:
            reports = False
            if state.due == tick:
                arrays = site_arrays(world, cluster, episode, site)
                queue.serve(arrays, tick)
                if rules.sleeps:
                    power.switch_machines(arrays, world.sites[site], tick)
                reports = len(world.sites) > 1
                state.report_due = tick + rules.report_every - late if reports and late else NEVER
                reports &= not late
                events.plan_next(world, arrays, tick)
            following = min(following, state.due)
        elif tick < rules.ticks:
            _close_held(world, cluster, episode, site, tick)
        else:
            break
        if reports:
            _report(world, cluster, episode, site, tick)
    return following


@inlined
def advance(world: World, cluster: Cluster | None, episode: int, until: int) -> int:
    """Run to the next job that needs a decision and return its row, or else return NONE.

    That is at tick `until`, or earlier once the budget is spent.
    """
    rules, clock = world.rules, world.clocks[episode]
    while clock.tick < until:
        if clock.site == NONE:
            if world.counts[BUDGET] <= 0:
                break
            world.counts[BUDGET] -= 1
            _open_tick(world, cluster, episode, clock.tick)
            clock.site = rules.first_site
        while clock.site < rules.end_site:
            state = world.states[episode, clock.site]
            if cluster is not None and rules.queues:
                if state.due == clock.tick:
                    arrays = site_arrays(world, cluster, episode, clock.site)
                    row = events.next_decision(arrays, clock.tick)
                    if row != NONE:
                        return row
            elif state.next_job < state.end_job and world.jobs[state.next_job].tick == clock.tick:
                return state.next_job
            clock.site += 1
        clock.tick, clock.site = min(_close_tick(world, cluster, episode, clock.tick), until), NONE
    return NONE


@inlined
def expect(world: World, cluster: Cluster | None, row: int) -> None:
    """Have one of this world's sites take in a job that is on its way from another."""
    job = world.jobs[row]
    if cluster is not None and world.rules.queues:
        arrays = site_arrays(world, cluster, int64(job.episode), int64(job.destination))
        events.await_landing(world, arrays, row)
    else:
        held.await_landing(world, row)


@inlined
def apply(world: World, cluster: Cluster | None, row: int, action: int) -> None:
    """Carry out the decision on the job that `advance` returned."""
    rules, job, count = world.rules, world.jobs[row], len(world.sites)
    episode, origin = int64(job.episode), int64(job.origin)
    job.machine, job.served, job.reward = NONE, 0, 0
    if cluster is not None and rules.queues:
        arrays, clock = site_arrays(world, cluster, episode, origin), world.clocks[episode]
        if rules.keeps_views:
            cluster.asked[clock.slot].action = min(action, count)
        if not events.route(world, arrays, row, action, clock.tick):
            return
        if job.destination == origin:
            queue.join(arrays, row)
            return
    else:
        world.states[episode, origin].next_job += 1
        if action == count:
            job.destination, job.outcome = NONE, REJECTED
            if rules.has_own_reward:
                credit(world, row, 0.0, 0.0, 0.0, False)
            return
        job.destination = origin + action - (count if origin + action >= count else 0)
    if not rules.first_site <= job.destination < rules.end_site:
        world.offloads[world.counts[OFFLOADS]] = job
        world.counts[OFFLOADS] += 1
    elif job.destination != origin and rules.holds:
        expect(world, cluster, row)
    else:
        held.settle(world, cluster, row, int64(job.tick))
