"""What each site got out of each episode."""

import hashlib
from typing import Any, NamedTuple

import numpy as np

from dcsim.model.compiled import call_rule, compiled, inlined
from dcsim.model.conditions import moment_of, tariff_at, tariff_sums
from dcsim.model.records import LOCAL, NONE, OFFLOADED, OUTCOMES, REJECTED, World, record
from dcsim.model.subroutines import by_reference

PRIORITIES = ("low", "high")

# Jobs count at their origin, and overload and utilisation where the machines are.
TALLY = record(
    reward="f8",
    work_arrived="f8",
    work_served="f8",
    link_cost="f8",
    overload="f8",  # jobs' core-hours above the machines' limit
    background="f8",  # core-hours that the site's services asked for
    background_unserved="f8",  # and that found no room, here or elsewhere
    busy="f8",  # core-hours in use, background included
    capacity="f8",  # core-hours there were
    kwh="f8",
    energy_cost="f8",
    co2_kg="f8",
    jobs=("f8", (len(PRIORITIES), len(OUTCOMES))),
    digest="u8",
)


@inlined
def mix(digest: np.uint64, value: int) -> np.uint64:
    digest = (digest ^ np.uint64(value)) * np.uint64(0x9E3779B97F4A7C15)
    return digest ^ (digest >> np.uint64(29))


@inlined
def counts(rules: Any, job: Any) -> bool:
    """Say whether a job arrived within the episode."""
    return 0 <= job.tick < rules.uncounted


@inlined
def counted_share(rules: Any, job: Any) -> float:
    """After a warm-up, a job counts for the part of its life that lies in the episode.

    A queued job counts whole if it arrives in the episode, whenever it runs.
    """
    if rules.queues:
        return 1.0 if counts(rules, job) else 0.0
    if not rules.first_tick:
        return 1.0
    return max(0, min(job.tick + job.duration, rules.ticks) - max(job.tick, 0)) / job.duration


@compiled
def counted_shares(world: World, out: np.ndarray) -> None:
    for row in range(len(out)):
        out[row] = counted_share(world.rules, world.jobs[row])


@inlined
def block_of(rules: Any, tick: int, blocks: int) -> int:
    return min(max(tick, 0) // rules.block, blocks - 1) if blocks > 1 else 0


@inlined
def credit(
    world: World, row: int, link_rate: float, charge: float, wait_h: float, late: bool
) -> None:
    """Pay a job's origin the built-in reward, or what a user's function makes of it."""
    rules, job = world.rules, world.jobs[row]
    work = np.float64(job.cores) * job.duration * rules.tick_h
    paid = 1.0 if rules.pays_in_full else counted_share(rules, job)
    origin = world.states[job.episode, job.origin]
    if rules.has_own_reward:  # whose parts are not known
        amounts = work, work * link_rate, np.float64(charge), wait_h, np.float64(late)
        call_rule(rules.own_reward, (job, *amounts))
    else:
        origin.link_cost += paid * work * link_rate
        origin.energy_charge += paid * charge
        origin.wait_penalty += paid * wait_h * rules.wait_penalty
        origin.late_penalty += paid * late * rules.late_penalty
    origin.earned += job.reward * paid


@inlined
def busy_cores(state: Any) -> float:
    return state.background + state.held - state.overload


@inlined
def meter(world: World, episode: int, site: int, tick: int, end: int, busy_kw: float) -> None:
    """Add some ticks to a site's running sums. They lie in one block, and nothing moves in them."""
    rules, layout, state = world.rules, world.sites[site], world.states[episode, site]
    block, ticks = block_of(rules, tick, world.meters.shape[1]), end - tick
    sums = world.meters[episode, block, site - rules.first_site]
    demand = world.demand[moment_of(world, episode, tick), site]
    sums.background += ticks * demand
    if state.down:
        sums.background_unserved += ticks * demand * (1 - state.moved)
        return
    sums.background_unserved += ticks * max(0.0, demand - layout.usable)
    sums.overload += ticks * state.overload
    sums.busy += ticks * busy_cores(state)
    if rules.meters:
        kwh = (layout.idle_kw + busy_kw) * rules.tick_h
        tariff = tariff_at(world, episode, site, tick)
        price, carbon = tariff.price, tariff.carbon
        if ticks > 1:
            before = tariff_sums(world, episode, site, tick)
            after = tariff_sums(world, episode, site, end)
            price, carbon = after[0] - before[0], after[1] - before[1]
        sums.kwh += kwh * ticks
        sums.energy_cost += kwh * price
        sums.co2_kg += kwh * carbon


@inlined
def _read_meters(world: World, episode: int, site: int, tallies: np.ndarray) -> None:
    rules, blocks = world.rules, world.meters.shape[1]
    for block in range(blocks):
        sums = world.meters[episode, block, site - rules.first_site]
        tally = tallies[min(block, len(tallies) - 1)]
        ticks = rules.block if block < blocks - 1 else rules.ticks - block * rules.block
        tally.capacity += world.sites[site].cores * ticks * rules.tick_h
        tally.overload += sums.overload * rules.tick_h
        tally.busy += sums.busy * rules.tick_h
        tally.background += sums.background * rules.tick_h
        tally.background_unserved += sums.background_unserved * rules.tick_h
        tally.kwh += sums.kwh
        tally.energy_cost += sums.energy_cost
        tally.co2_kg += sums.co2_kg
        tally.reward = -tally.overload * rules.overload_penalty


@compiled
def count(arrays: World, first: int, tallies: np.ndarray, flows: np.ndarray) -> None:
    """Fill `tallies` [episodes from `first`, sites run, blocks or 1] and `flows` [sites run, K]."""
    world, rules = by_reference(arrays), arrays.rules
    for episode in range(first, first + len(tallies)):
        for site in range(rules.first_site, rules.end_site):
            state = world.states[episode, site]
            blocks = tallies[episode - first, site - rules.first_site]
            _read_meters(world, episode, site, blocks)
            digest = mix(np.uint64(1), np.float64(blocks[0].reward).view(np.int64))
            for row in range(state.first_job, state.end_job):
                job = world.jobs[row]
                tally = blocks[block_of(rules, job.tick, len(blocks))]
                share, arrived = counted_share(rules, job), counts(rules, job)
                work = job.cores * job.duration * rules.tick_h * share
                tally.reward += job.reward * share
                tally.work_arrived += work
                tally.work_served += work * job.served
                tally.jobs[int(job.priority > 1), job.outcome] += arrived
                if job.destination != NONE:
                    tally.link_cost += work * world.links[site, job.destination].cost
                    flows[site - rules.first_site, job.destination] += arrived
                digest = mix(digest, (np.int64(job.tick) << 32) + np.int64(job.machine))
                bits = np.int64(np.float32(job.reward).view(np.int32))
                digest = mix(digest, (bits << 32) + 8 * job.destination + job.outcome)
            blocks[0].digest = digest


def digest(tallies: np.ndarray) -> str:
    """Hash every decision and outcome behind these tallies."""
    return hashlib.sha256(tallies["digest"].tobytes()).hexdigest()


class JobCounts(NamedTuple):
    jobs: dict[str, int]  # arrived, local, offloaded and lost
    lost: dict[str, dict[str, int]]  # by cause and priority


def job_counts(tallies: np.ndarray) -> JobCounts:
    """Count the jobs of all these tallies by what became of them."""
    jobs = tallies["jobs"].reshape(-1, len(PRIORITIES), len(OUTCOMES)).sum(axis=0).astype(int)
    return JobCounts(
        {
            "arrived": int(jobs.sum()),
            "local": int(jobs[:, LOCAL].sum()),
            "offloaded": int(jobs[:, OFFLOADED].sum()),
            "lost": int(jobs[:, REJECTED:].sum()),
        },
        {
            cause: dict(zip(PRIORITIES, jobs[:, outcome].tolist(), strict=True))
            for outcome, cause in enumerate(OUTCOMES)
            if outcome >= REJECTED
        },
    )
