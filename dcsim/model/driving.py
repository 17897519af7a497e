"""The compiled entry points that move a batch of episodes along."""

import numpy as np

from dcsim.model import held, small_sites
from dcsim.model.cluster import events
from dcsim.model.cluster.records import Cluster, site_arrays
from dcsim.model.compiled import call_rule, compiled, inlined, int64
from dcsim.model.dynamics import advance, apply, expect, observe
from dcsim.model.features import write_features
from dcsim.model.mail import is_sound_offload, is_sound_report, sort_offloads
from dcsim.model.observation import new_report
from dcsim.model.records import BUDGET, JOBS, LANDS, LONGEST_HOLD, NEVER, NONE, World
from dcsim.model.subroutines import by_reference


@inlined
def _play(
    world: World,
    cluster: Cluster | None,
    first: int,
    end: int,
    until: int,
    rows: np.ndarray,
    actions: np.ndarray,
    rule: int,
    parameters: np.ndarray,
    networks: np.ndarray,
) -> int:
    """Run episodes to tick `until` under the compiled policy at the address `rule`.

    With no rule, apply an action to each episode's job in `rows`, and put its next one there.
    Python handles a signal only between calls, so this stops once the budget is spent. It returns
    the episode to go on from, or `end`.
    """
    for episode in range(first, end):
        clock = world.clocks[episode]
        while True:
            if rows[episode] != NONE:
                apply(world, cluster, rows[episode], actions[episode])
                rows[episode] = NONE
            row = advance(world, cluster, episode, until) if world.counts[BUDGET] > 0 else NONE
            if row == NONE:
                if clock.tick < until:
                    return episode
                break
            world.counts[BUDGET] -= 1
            rows[episode], actions[episode] = row, 0
            if world.rules.stays_home:
                continue
            slot = clock.slot = observe(world, cluster, row, np.int64(world.jobs[row].origin))
            if not rule:
                break
            if world.rules.asks_python:
                actions[episode] = call_rule(rule, (episode, slot, 0, 0))
                continue
            job, sites, cpu = world.job_views[slot], world.site_views[slot], world.cpu_views[slot]
            actions[episode] = call_rule(rule, (job, sites, cpu, parameters, networks))
    return end


@compiled
def play(
    world: World,
    cluster: Cluster | None,
    first: int,
    until: int,
    rows: np.ndarray,
    actions: np.ndarray,
    rule: int,
    parameters: np.ndarray,
    networks: np.ndarray,
) -> int:
    arrays = by_reference(world), by_reference(cluster)
    return _play(*arrays, first, len(rows), until, rows, actions, rule, parameters, networks)


@compiled
def deliver(
    arrays: World,
    cluster_arrays: Cluster | None,
    offloads: np.ndarray,
    reports: np.ndarray,
    most: np.ndarray,
) -> bool:
    """Take in other worlds' mail. Return False at the first item that can't belong here."""
    world, cluster, rules = by_reference(arrays), by_reference(cluster_arrays), arrays.rules
    for index in range(len(reports)):
        report = reports[index]
        if not is_sound_report(world, report):
            return False
        place = new_report(world, np.int64(report.episode), report.site, np.int64(report.tick))
        world.reports[report.episode, place, report.site] = report
    for index in range(len(offloads)):
        job, row = offloads[index], world.counts[JOBS]
        if not is_sound_offload(world, job, most):
            return False
        world.jobs[row] = job
        world.counts[JOBS] += 1
        if rules.holds:
            world.counts[LANDS] = max(world.counts[LANDS], expect(world, cluster, row))
        elif cluster_arrays is None:  # nothing is held, so the past can be revisited
            small_sites.measure(world, np.int64(job.episode), rules.first_site, np.int64(job.tick))
            held.settle(world, cluster, row, np.int64(job.tick))
    return True


@compiled
def close_window(
    arrays: World,
    cluster_arrays: Cluster | None,
    first: int,
    end: int,
    offloads: np.ndarray,
    ends: np.ndarray,
) -> tuple[int, int]:
    """Sort a site's offloads, and return the `due` and `listens` of these episodes' `Outbox`."""
    world, cluster, rules = by_reference(arrays), by_reference(cluster_arrays), arrays.rules
    sort_offloads(world, offloads, ends)
    due = listens = NEVER
    for episode in range(first, end):
        state, now = world.states[episode, rules.first_site], world.clocks[episode].tick
        if state.next_job < state.end_job:
            listens = min(listens, int64(world.jobs[state.next_job].tick))
        if rules.keeps_views and now <= world.counts[LANDS]:  # a job is observed as it lands
            listens = min(listens, now)
        if cluster_arrays is not None and rules.queues:
            site = site_arrays(world, cluster, episode, rules.first_site)
            due, listens = min(due, state.due), min(listens, events.first_hold(site))
        else:
            due = min(due, now)
    return due, listens


@compiled
def decide(
    rule: int,
    job_views: np.ndarray,
    site_views: np.ndarray,
    cpu_views: np.ndarray,
    parameters: np.ndarray,
    networks: np.ndarray,
    actions: np.ndarray,
) -> None:
    """Ask a compiled policy about a batch of observations."""
    for i in range(len(actions)):
        views = job_views[i], site_views[i], cpu_views[i]
        actions[i] = call_rule(rule, (*views, parameters, networks))


@compiled
def step_flat(
    world: World,
    cluster: Cluster | None,
    first: int,
    end: int,
    rows: np.ndarray,
    actions: np.ndarray,
    scale: np.ndarray,
    features: np.ndarray,
    rewards: np.ndarray,
    earned: np.ndarray,
) -> int:
    """Like `play` with no rule, but also write the episodes' scaled features and new rewards.

    If an action is out of range, change nothing and return its episode. Otherwise return NONE.
    """
    for episode in range(first, end):
        actions_there = LONGEST_HOLD if world.rules.queues else len(world.sites) + world.rules.holds
        if rows[episode] != NONE and not 0 <= actions[episode] < actions_there:
            return episode
    for episode in range(first, end):
        rewards[episode] = rows[episode] != NONE
    world.counts[BUDGET], until = NEVER, world.rules.end_tick
    arrays = by_reference(world), by_reference(cluster)
    _play(*arrays, first, end, until, rows, actions, 0, scale, features)
    for episode in range(first, end):
        if rows[episode] != NONE:
            job, sites = world.job_views[episode], world.site_views[episode]
            write_features(job, sites, world.cpu_views[episode], features[episode])
            for i in range(len(scale)):
                features[episode, i] *= scale[i]
        total = 0.0
        for site in range(len(world.sites)):
            total += world.states[episode, site].earned
        rewards[episode] = total - earned[episode] if rewards[episode] else 0.0
        earned[episode] = total
    return NONE
