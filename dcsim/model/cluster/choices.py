"""What an agent sees and does in the place of a site's order or its placement.

These run between calls of `driving.play`, on a batch of one episode at one site.
"""

from typing import Any

import numpy as np

from dcsim.model.accounting import counts
from dcsim.model.cluster import events, tree
from dcsim.model.cluster.machines import fitting, has_room
from dcsim.model.cluster.placement import place
from dcsim.model.cluster.queue import begin
from dcsim.model.cluster.records import QUEUE, TIMERS, Cluster, SiteArrays, site_arrays
from dcsim.model.cluster.slots import row_of
from dcsim.model.cluster.tree import NIL
from dcsim.model.compiled import compiled, inlined, int64
from dcsim.model.records import NONE, World, record
from dcsim.model.subroutines import by_reference
from dcsim.scenario.fields import DAY_S
from dcsim.scenario.fleet import CORE_STEP
from dcsim.scenario.needs import CARD, MEMORY_STEP

HORIZONS_S = (600, 3600, 4 * 3600, 16 * 3600)
WAITING_FEATURES, SITE_FEATURES = 8, 7 + len(HORIZONS_S)
REQUEST_FEATURES, MACHINE_FEATURES = 4, 6
LOG_DAY = float(np.log1p(DAY_S))

PROGRESS = record(
    tick="i8",  # the last that was played
    next_job="i8",  # the first whose arrival is not in the next two
    unstarted="i8",  # jobs that are paid for, and have never run
    waited_s="i8",  # by all jobs that are paid for
    earned="f8",
)


def keep_here(job: Any, sites: Any, cpu_pct: Any, parameters: Any, networks: Any) -> int:
    """The route of a site that is alone."""
    return 0


@inlined
def _is_paid(rules: Any, job: Any) -> bool:
    return rules.pays_in_full or counts(rules, job)


@inlined
def _in_log_days(time_s: float) -> float:
    return np.log(np.float32(1 + max(time_s, 0))) / LOG_DAY


@inlined
def _pass_time(site: SiteArrays, progress: Any, tick: int) -> None:
    """Add the waiting up to this tick, and take in the jobs that have arrived."""
    rules = site.rules
    progress.waited_s += progress.unstarted * (tick - progress.tick) * rules.tick_s
    for row in range(progress.next_job, site.state.next_job):
        job = site.jobs[row]
        if job.able and _is_paid(rules, job):
            progress.unstarted += 1
            progress.waited_s += (tick - job.tick) * rules.tick_s + job.early_s
    progress.tick, progress.next_job = tick, site.state.next_job


@inlined
def _start(world: World, site: SiteArrays, progress: Any, row: int) -> None:
    job, machine = site.jobs[row], place(site, row)
    if machine == NONE:
        return
    if _is_paid(site.rules, job):
        if job.evictions:  # all since its last start has turned out to be waiting
            progress.waited_s += (progress.tick - job.start) * site.rules.tick_s
        else:
            progress.unstarted -= 1
    begin(site, row, machine, progress.tick)
    events.plan_next(world, site, progress.tick)


@inlined
def _list_waiting(site: SiteArrays, rows: np.ndarray, mask: np.ndarray) -> bool:
    """Write the first jobs of the queue and which of them fit. Say whether any does."""
    queue, fits = site.heads + QUEUE, False
    at = tree.first(site.nodes, queue)
    for position in range(len(rows)):
        rows[position], mask[position] = NONE, False
        if at != NIL:
            rows[position] = row = row_of(site, at)
            mask[position] = not site.state.down and has_room(site, site.jobs[row])
            fits, at = fits or mask[position], tree.after(site.nodes, queue, at)
    return fits


@inlined
def _write_waiting(world: World, job: Any, tick: int, out: np.ndarray) -> None:
    layout, tick_s, pieces = world.sites[0], world.rules.tick_s, np.float64(job.pieces)
    out[1] = pieces * job.each_cores / layout.usable
    out[2] = pieces * job.each_memory / max(layout.memory, MEMORY_STEP)
    out[3] = pieces * job.each_gpus / CARD / max(layout.gpus, 1)
    out[4] = _in_log_days(job.estimate * tick_s)
    out[5] = _in_log_days((tick - job.tick) * tick_s + job.early_s)
    out[6], out[7] = _in_log_days((job.latest - tick) * tick_s), job.priority / (1 + job.priority)


@inlined
def _write_site(world: World, site: SiteArrays, tick: int, out: np.ndarray) -> None:
    rules, state, layout, timers = site.rules, site.state, world.sites[0], site.heads + TIMERS
    angle = 2 * np.pi / 24 * (rules.start_h + (world.clocks[0].start + tick) * rules.tick_h)
    out[0] = state.free / layout.usable
    out[1] = state.free_memory / max(layout.memory, MEMORY_STEP)
    out[2] = state.free_gpus / CARD / max(layout.gpus, 1)
    out[3] = np.log10(1 + state.waiting) / 3
    out[4] = _in_log_days(state.queued_work / layout.usable * rules.tick_s)
    out[5], out[6] = np.sin(angle), np.cos(angle)
    at = chained = tree.first(site.nodes, timers)
    while at != NIL:
        job = site.jobs[row_of(site, chained)]
        left_s = (job.start + job.estimate - tick) * rules.tick_s
        share = np.float64(job.each_cores) * job.pieces / layout.usable
        for horizon in range(len(HORIZONS_S)):
            out[7 + horizon] += share if left_s <= HORIZONS_S[horizon] else 0
        chained = int64(site.nodes[chained].models)  # the next job that ends in that tick
        if chained == NIL:
            at = chained = tree.after(site.nodes, timers, at)


@compiled
def next_choice(
    arrays: World,
    cluster: Cluster,
    tick: int,
    chosen: int,
    progresses: np.ndarray,
    rows: np.ndarray,
    mask: np.ndarray,
    features: np.ndarray,
) -> int:
    """Follow a tick that has been played. Start the job at position `chosen`, if that is not NONE.

    Return `tick` if there is a choice to make in it, and otherwise the next to play, or NEVER. For
    a choice, write the waiting jobs' `rows`, the `mask` of those and of waiting, and `features`.
    """
    world, progress = by_reference(arrays), progresses[0]
    site = site_arrays(world, by_reference(cluster), 0, 0)
    rules, state = site.rules, site.state
    _pass_time(site, progress, tick)
    if chosen != NONE:
        _start(world, site, progress, rows[chosen])
    costs = rules.wait_penalty * progress.waited_s / 3600 + state.late_penalty + state.energy_charge
    progress.earned = state.earned if rules.has_own_reward else -costs
    arrives = state.next_job < state.end_job
    may_evict = len(world.spare) > 1 or len(world.outages) > 0
    if arrives and not (state.waiting or may_evict):  # no choice can come up before then
        return int64(site.jobs[state.next_job].tick)
    if not _list_waiting(site, rows, mask):
        return state.due
    mask[len(rows)] = arrives or tree.first(site.nodes, site.heads + TIMERS) != NIL
    for index in range(len(features)):
        features[index] = 0
    _write_site(world, site, tick, features)
    for position in range(min(len(rows), state.waiting)):
        out = features[SITE_FEATURES + WAITING_FEATURES * position :]
        out[0] = mask[position]
        _write_waiting(world, site.jobs[rows[position]], tick, out)
    return tick


@compiled
def show_machines(
    arrays: World, cluster: Cluster, row: int, memory: float, mask: np.ndarray, features: np.ndarray
) -> bool:
    """Say whether a job fits. If so, write the `mask` of its machines and the `features`.

    `memory` is that of the machine with the most.
    """
    site = site_arrays(by_reference(arrays), by_reference(cluster), 0, 0)
    rules, job = site.rules, site.jobs[row]
    if site.state.down or not has_room(site, job):
        return False
    per_core, per_gib = 1 / (rules.most_steps * CORE_STEP), 1 / max(memory, MEMORY_STEP)
    per_gpu = 1 / max(rules.most_gpus, CARD)
    features[0], features[1] = job.each_cores * per_core, job.each_memory * per_gib
    features[2], features[3] = job.each_gpus * per_gpu, 1 - 1 / job.pieces
    for number in range(len(site.machines)):
        machine = site.machines[number]
        out = features[REQUEST_FEATURES + MACHINE_FEATURES * number :]
        out[0] = mask[number] = fitting(machine, site.cards, job) > 0
        out[1], out[2] = max(machine.cores, 0.0) * per_core, machine.memory * per_gib
        out[3], out[4] = machine.gpus * per_gpu, machine.whole * CARD * per_gpu
        out[5] = machine.share * (1 / CARD)
    return True
