"""What sites send each other, and what a world believes of it."""

from typing import Any, NamedTuple

import numpy as np

from dcsim.errors import RunError
from dcsim.model.boundary import is_array, machine_counts
from dcsim.model.compiled import by_record, compiled, inlined, int64
from dcsim.model.records import NEVER, NO_ROOM_ON_LANDING, NONE, OFFLOADED, OFFLOADS, OUTAGE, World
from dcsim.scenario.fleet import CORE_STEP
from dcsim.scenario.needs import CARD


class Outbox(NamedTuple):
    """What a site sends after a window. Records travel as bytes, which the hub never reads."""

    offloads: list[bytes]  # JOB, for each site
    reports: bytes  # REPORT, for all the others
    due: int  # the next tick in which anything can happen here, unless mail comes
    listens: int  # and the next in which it may read its peers' reports, or send them a job


def as_records(content: bytes, kind: np.dtype) -> np.ndarray:
    if len(content) % kind.itemsize:
        raise RunError("a peer sent jobs or reports that are cut short, or of another scenario")
    return np.frombuffer(content, kind)


def joined(tables: list[np.ndarray]) -> np.ndarray:
    """Concatenate records, without numpy's slow comparison of their fields."""
    if len({table.itemsize for table in tables}) > 1:
        raise RunError("the sites sent different kinds of record")
    return np.frombuffer(bytearray().join(table.tobytes() for table in tables), tables[0].dtype)


def by_site(jobs: np.ndarray, role: str, sites: int) -> list[np.ndarray]:
    """Split jobs by their origin or destination, keeping their order."""
    jobs = jobs.take(np.argsort(jobs[role], kind="stable"))
    edges = np.searchsorted(jobs[role], np.arange(sites + 1)).tolist()
    if edges[-1] - edges[0] < len(jobs):
        raise RunError(f"a peer sent a job whose {role} is no site")
    return [jobs[edges[site] : edges[site + 1]] for site in range(sites)]


@inlined
def _is_past(world: World, episode: int, site: int, tick: int) -> bool:
    """Say whether a site can have sent something at this tick of this episode by now."""
    known = 0 <= episode < len(world.clocks) and 0 <= site < len(world.sites)
    rules = world.rules
    last = NEVER if rules.queues else rules.ticks
    return known and rules.first_tick <= tick < min(last, world.clocks[episode].tick)


@inlined
def is_sound_report(world: World, report: Any) -> bool:
    total = np.float64(report.room) + report.free + report.held + report.backlog + report.load
    sound = np.isfinite(total) and not world.rules.first_site <= report.site < world.rules.end_site
    return sound and _is_past(world, report.episode, report.site, report.tick)


def _sound_needs(job: Any, queues: bool) -> tuple[bool, int]:
    gpus = job.each_gpus >= 0 and (job.each_gpus < CARD or not job.each_gpus % CARD)
    sizes = 0 <= job.each_cores < np.inf and 0 <= job.each_memory < np.inf and job.cores >= 0
    unstarted = job.machine == NONE and not job.evictions and job.charge == 0
    sound = gpus and sizes and unstarted and job.pieces >= 1 and job.estimate >= 1
    sound &= job.each_cores % CORE_STEP == 0 and (job.tick <= job.sent or not queues)
    return sound, job.sent if queues else int64(job.tick)


@by_record("pieces", _sound_needs)
def _sound_size(job: Any, queues: bool) -> tuple[bool, int]:
    """Say whether a job's size is one that the model has, and return when it was sent."""
    return job.cores > 0 and job.cores % CORE_STEP == 0, int64(job.tick)


@inlined
def is_sound_offload(world: World, job: Any, most: np.ndarray) -> bool:
    """Say whether a peer can have drawn this job and sent it here, in time for it to land.

    `most` has the `Extremes` of the arrivals.
    """
    rules, site = world.rules, world.rules.first_site
    sound, sent = _sound_size(job, rules.queues)
    if not (sound and _is_past(world, job.episode, job.origin, sent)):
        return False
    lands = sent + world.links[job.origin, site].delay
    return (
        job.destination == site
        and not site <= job.origin < rules.end_site
        and (lands >= world.clocks[job.episode].tick or not rules.holds)
        and job.index >= 0
        and job.tick >= rules.first_tick
        and job.cores <= np.float32(most[0])
        and 1 <= job.duration <= most[1]
        and 0 <= job.priority <= np.float32(most[2])
        and 0 <= job.draw <= 1
    )


@inlined
def sort_offloads(world: World, out: np.ndarray, ends: np.ndarray) -> None:
    """Copy the offloads in the order of their destinations, and note where each one's end."""
    count, start = world.counts[OFFLOADS], 0
    for site in range(len(world.sites)):
        ends[site] = 0
    for row in range(count):
        ends[world.offloads[row].destination] += 1
    for site in range(len(world.sites)):
        ends[site], start = start, start + ends[site]
    for row in range(count):
        job = world.offloads[row]
        out[ends[job.destination]] = job
        ends[job.destination] += 1


def record_outcomes(world: World, own_jobs: np.ndarray, settled: np.ndarray) -> None:
    """Take in what became of a world's offloads, each of which must be settled exactly once."""
    rules, destinations = world.rules, own_jobs["destination"]
    away = (destinations < rules["first_site"]) | (destinations >= rules["end_site"])
    awaited = away & (destinations != NONE)
    machines = np.array(machine_counts(world.sites["cores"], world.sites["machine_cores"]))
    complete = is_array(settled, own_jobs.dtype, 1) and len(settled) == np.count_nonzero(awaited)
    if not (complete and _record(world.states, own_jobs, settled, awaited, machines)):
        raise RunError("a peer sent outcomes that are not those of this site's offloads")


def _copy_cluster_run(told: Any, job: Any) -> None:
    job.start, job.evictions, job.wasted = told.start, told.evictions, told.wasted
    job.kw, job.charge = told.kw, told.charge


@by_record("start", _copy_cluster_run)
def _copy_run(told: Any, job: Any) -> None:
    """Only a cluster's jobs keep when they ran."""


@compiled
def _record(
    states: np.ndarray,
    own_jobs: np.ndarray,
    settled: np.ndarray,
    awaited: np.ndarray,
    machines: np.ndarray,
) -> bool:
    for i in range(len(settled)):
        told = settled[i]
        if not (0 <= told.episode < states.shape[0] and 0 <= told.origin < states.shape[1]):
            return False
        state = states[told.episode, told.origin]
        row = state.first_job + told.index
        if not (state.first_job <= row < state.end_job and awaited[row]):
            return False
        job = own_jobs[row]
        if not (
            (told.destination, told.tick) == (job.destination, job.tick)
            and (told.cores, told.duration) == (job.cores, job.duration)
            and told.priority == job.priority
            and told.outcome in (OFFLOADED, NO_ROOM_ON_LANDING, OUTAGE)
            and NONE <= told.machine < machines[job.destination]
            and 0 <= told.served <= 1
            and np.isfinite(told.reward)
        ):
            return False
        job.machine, job.outcome = told.machine, told.outcome
        job.served, job.reward, awaited[row] = told.served, told.reward, False
        _copy_run(told, job)
    return True
