"""The compiled entry points that move a batch of episodes along.

Python handles a signal only between calls. So `play` and `step` stop when a budget is spent, and
return the episode to go on from, or the number of episodes when they are done.
"""

import numpy as np

from dcsim.model.compiled import call_rule, compiled, inlined
from dcsim.model.dynamics import advance, apply, enqueue, measure, settle
from dcsim.model.features import write_features
from dcsim.model.mail import is_sound_offload, is_sound_report
from dcsim.model.observation import observe
from dcsim.model.records import JOBS, NONE, World


@compiled
def play(
    world: World,
    first: int,
    until: int,
    budget: int,
    rule: int,
    parameters: np.ndarray,
    networks: np.ndarray,
) -> int:
    """Run episodes to tick `until` under a compiled policy, for `budget` ticks and decisions."""
    for episode in range(first, len(world.clocks)):
        clock = world.clocks[episode]
        while clock.tick < until:
            if budget <= 0:
                return episode
            before = clock.tick
            row = advance(world, episode, min(until, before + budget))
            budget -= 1 + clock.tick - before
            if row == NONE:
                continue
            slot = observe(world, row, np.int64(world.jobs[row].origin))
            job, sites, cpu = world.job_views[slot], world.site_views[slot], world.cpu_views[slot]
            apply(world, row, call_rule(rule, (job, sites, cpu, parameters, networks)))
    return len(world.clocks)


@inlined
def _step(world: World, episode: int, until: int, rows: np.ndarray, actions: np.ndarray) -> bool:
    if rows[episode] != NONE:
        apply(world, rows[episode], actions[episode])
    row = rows[episode] = advance(world, episode, until)
    if row != NONE:
        observe(world, row, np.int64(world.jobs[row].origin))
    return row != NONE


@compiled
def step(
    world: World, first: int, until: int, budget: int, rows: np.ndarray, actions: np.ndarray
) -> int:
    """Apply an action to each episode's waiting job in `rows`, and put its next one there."""
    for episode in range(first, len(rows)):
        clock = world.clocks[episode]
        if budget <= 0:
            return episode
        before = clock.tick
        if not _step(world, episode, min(until, before + budget), rows, actions) and (
            clock.tick < until
        ):
            return episode
        budget -= 1 + clock.tick - before
    return len(rows)


@compiled
def deliver(world: World, offloads: np.ndarray, reports: np.ndarray, most: np.ndarray) -> bool:
    """Take in other worlds' mail. Return False at the first item that can't belong here."""
    rules = world.rules
    for index in range(len(reports)):
        report = reports[index]
        if not is_sound_report(world, report):
            return False
        slot = (report.tick // rules.report_every) & (world.reports.shape[1] - 1)
        world.reports[report.episode, slot, report.site] = report
    for index in range(len(offloads)):
        job, row = offloads[index], world.counts[JOBS]
        if not is_sound_offload(world, job, most):
            return False
        world.jobs[row] = job
        world.counts[JOBS] += 1
        if rules.holds:
            enqueue(world, row)
        else:  # nothing is held, so the past can be revisited
            measure(world, np.int64(job.episode), rules.first_site, np.int64(job.tick))
            settle(world, row, np.int64(job.tick))
    return True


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
    first: int,
    end: int,
    rows: np.ndarray,
    actions: np.ndarray,
    scale: np.ndarray,
    features: np.ndarray,
    rewards: np.ndarray,
    earned: np.ndarray,
) -> int:
    """Like `step`, for some episodes, also writing their scaled features and new rewards.

    If an action is out of range, change nothing and return its episode. Otherwise return NONE.
    """
    for episode in range(first, end):
        actions_there = len(world.sites) + world.rules.holds
        if rows[episode] != NONE and not 0 <= actions[episode] < actions_there:
            return episode
    for episode in range(first, end):
        decided = rows[episode] != NONE
        if _step(world, episode, world.rules.end_tick, rows, actions):
            job, sites = world.job_views[episode], world.site_views[episode]
            write_features(job, sites, world.cpu_views[episode], features[episode])
            for i in range(len(scale)):
                features[episode, i] *= scale[i]
        total = 0.0
        for site in range(len(world.sites)):
            total += world.states[episode, site].earned
        rewards[episode] = total - earned[episode] if decided else 0.0
        earned[episode] = total
    return NONE
