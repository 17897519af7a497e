"""What a cluster adds to the meters and the tallies."""

import numpy as np

from dcsim.model import accounting
from dcsim.model.accounting import block_of, busy_cores, meter, mix
from dcsim.model.cluster.records import extended
from dcsim.model.compiled import called, compiled, inlined, int64
from dcsim.model.records import OFFLOADED, World
from dcsim.scenario.needs import CARD

SHORT_S = 10  # a shorter job counts as this long in its slowdown

CLUSTER_TALLY = extended(
    accounting.TALLY,
    memory_busy="f8",  # GiB-hours that jobs held
    memory_capacity="f8",
    gpu_busy="f8",  # GPU-hours, likewise
    gpu_capacity="f8",
    gpus_held="f8",  # in the last tick that counts
    gpus="f8",
    gpu_work="f8",  # GPU-hours that arrived
    ended="f8",  # queued jobs, over which the next four add up
    wait_s="f8",
    slowdown="f8",
    late="f8",
    evictions="f8",
    wasted="f8",  # work that evicted jobs had done
    stranded="f8",
)
# `waits` is [2, n]: each wait in seconds, ascending, and how many jobs had it.
QUEUE_TALLY = extended(CLUSTER_TALLY, waits="O")


@called
def meter_cluster(world: World, episode: int, site: int, tick: int, end: int) -> None:
    """Add the ticks up to `end`, in which a site stayed as it is, to its sums and its log."""
    rules, layout, state = world.rules, world.sites[site], world.states[episode, site]
    memory, gpus = layout.memory - state.free_memory, layout.gpus - state.free_gpus / CARD
    kw = layout.core_kw * busy_cores(state) + layout.gpu_kw * gpus
    if rules.queues:  # each job counts its own
        kw = state.background_kw - state.off_kw
    place, blocks = site - rules.first_site, world.meters.shape[1]
    tick, end = max(tick, 0), min(end, rules.ticks)
    while tick < end:
        block, stop = block_of(rules, tick, blocks), end
        if block < blocks - 1:
            stop = min(stop, (block + 1) * rules.block)
        if world.log.shape[2]:
            row = (tick - rules.first_logged) // rules.log_step
            row_end = min(rules.first_logged + (row + 1) * rules.log_step, rules.ticks)
            stop, entry = min(stop, row_end), world.log[episode, place, row]
            share = (stop - tick) / (row_end - rules.first_logged - row * rules.log_step)
            entry.memory += share * memory
            entry.gpus += share * gpus
            if rules.queues:
                entry.background += share * state.background
                entry.held += share * state.held
                entry.waiting += share * state.waiting
        meter(world, episode, site, tick, stop, kw)
        sums = world.meters[episode, block, place]
        sums.background_unserved += state.squeezed * (stop - tick)
        sums.memory += memory * (stop - tick)
        sums.gpus += gpus * (stop - tick)
        sums.last_gpus, tick = gpus, stop


@inlined
def waited_s(world: World, row: int) -> int:
    job = world.jobs[row]
    return (job.start - job.tick) * world.rules.tick_s + job.early_s


@inlined
def is_late(world: World, row: int) -> bool:
    job = world.jobs[row]
    return job.start + job.duration > job.deadline


@compiled
def count_cluster(world: World, first: int, tallies: np.ndarray) -> None:
    """Add to `tallies` [episodes from `first`, sites run, blocks or 1], once they are counted."""
    rules, last = world.rules, world.meters.shape[1] - 1
    for episode in range(first, first + len(tallies)):
        for site in range(rules.first_site, rules.end_site):
            layout, state = world.sites[site], world.states[episode, site]
            blocks = tallies[episode - first, site - rules.first_site]
            for block in range(last + 1):
                sums = world.meters[episode, block, site - rules.first_site]
                tally = blocks[min(block, len(blocks) - 1)]
                tally.memory_busy += sums.memory * rules.tick_h
                tally.gpu_busy += sums.gpus * rules.tick_h
                tally.memory_capacity = layout.memory * tally.capacity / layout.cores
                tally.gpu_capacity = layout.gpus * tally.capacity / layout.cores
                tally.stranded += sums.stranded
                if block == last:
                    tally.gpus_held, tally.gpus = sums.last_gpus, layout.gpus
            for row in range(state.first_job, state.end_job):
                job = world.jobs[row]
                tally = blocks[block_of(rules, job.tick, len(blocks))]
                hours = job.duration * rules.tick_h * accounting.counted_share(rules, job)
                tally.gpu_work += job.each_gpus / CARD * job.pieces * hours
                if not rules.queues or job.outcome > OFFLOADED:
                    continue
                blocks[0].digest = mix(mix(blocks[0].digest, job.start), int64(job.evictions))
                if accounting.counts(rules, job):
                    wait_s, run_s = waited_s(world, row), job.duration * rules.tick_s
                    tally.ended += 1
                    tally.wait_s += wait_s
                    tally.slowdown += max(1.0, (wait_s + run_s) / max(run_s, SHORT_S))
                    tally.late += is_late(world, row)
                    tally.evictions += job.evictions
                    tally.wasted += job.wasted * np.float64(job.cores) * rules.tick_h


def as_queue_tallies(tallies: np.ndarray) -> np.ndarray:
    full = np.zeros(tallies.shape, QUEUE_TALLY)
    full[list(CLUSTER_TALLY.names or ())] = tallies
    return full


def with_waits(world: World, first: int, tallies: np.ndarray) -> np.ndarray:
    """Return counted tallies as QUEUE_TALLY, from which any quantile of the waits is exact."""
    rules, full = world.rules, as_queue_tallies(tallies)
    for episode, place in np.ndindex(tallies.shape[:2]):
        state = world.states[first + episode, rules["first_site"] + place]
        jobs = world.jobs[state["first_job"] : state["end_job"]]
        ticks, ended = np.ascontiguousarray(jobs["tick"]), jobs["outcome"] <= OFFLOADED
        waits_s = (jobs["start"] - ticks) * rules["tick_s"] + jobs["early_s"]
        firsts = np.arange(tallies.shape[2]) * rules["block"]
        edges = np.searchsorted(ticks, [*firsts, rules["uncounted"]])
        for block in range(tallies.shape[2]):
            own = slice(*edges[block : block + 2])
            waits = np.unique(waits_s[own][ended[own]], return_counts=True)
            full["waits"][episode, place, block] = np.array(waits, np.int64)
    return full
