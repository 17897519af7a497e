"""What each site got out of each episode."""

import hashlib
from typing import Any

import numpy as np

from dcsim.model.compiled import compiled, inlined
from dcsim.model.records import LOCAL, NONE, OFFLOADED, OUTCOMES, REJECTED, World, record

PRIORITIES = ("low", "high")

# Jobs count at their origin, and overload and utilisation where the machines are.
TALLY = record(
    reward="f8",
    work_arrived="f8",
    work_served="f8",
    link_cost="f8",
    overload="f8",  # core-hours above 100%
    busy="f8",  # core-hours in use, background included
    capacity="f8",  # core-hours there were
    kwh="f8",
    energy_cost="f8",
    co2_kg="f8",
    jobs=("f8", (len(PRIORITIES), len(OUTCOMES))),
    digest="u8",
)


@inlined
def _mix(digest: np.uint64, value: int) -> np.uint64:
    digest = (digest ^ np.uint64(value)) * np.uint64(0x9E3779B97F4A7C15)
    return digest ^ (digest >> np.uint64(29))


@compiled
def count(world: World, tallies: np.ndarray, flows: np.ndarray) -> None:
    """Fill `tallies` [episodes, sites run] and add the jobs sent to `flows` [sites run, K]."""
    rules = world.rules
    for episode in range(len(tallies)):
        for site in range(rules.first_site, rules.end_site):
            lane, tally = world.lanes[episode, site], tallies[episode, site - rules.first_site]
            tally.overload = lane.overload_sum * rules.tick_h
            tally.busy = lane.busy_sum * rules.tick_h
            tally.kwh, tally.energy_cost, tally.co2_kg = lane.kwh, lane.energy_cost, lane.co2_kg
            tally.capacity = world.sites[site].cores * rules.ticks * rules.tick_h
            tally.reward = -tally.overload * rules.overload_penalty
            digest = _mix(np.uint64(1), np.float64(tally.reward).view(np.int64))
            for row in range(lane.first_job, lane.end_job):
                job = world.jobs[row]
                work = job.cores * job.duration * rules.tick_h
                tally.reward += job.reward
                tally.work_arrived += work
                tally.work_served += work * job.served
                tally.jobs[int(job.priority > 1), job.outcome] += 1
                if job.destination != NONE:
                    tally.link_cost += work * world.links[site, job.destination].cost
                    flows[site - rules.first_site, job.destination] += 1
                digest = _mix(digest, (np.int64(job.tick) << 32) + np.int64(job.machine))
                bits = np.int64(np.float32(job.reward).view(np.int32))
                digest = _mix(digest, (bits << 32) + 8 * job.destination + job.outcome)
            tally.digest = digest


def digest(tallies: np.ndarray) -> str:
    """Hash every decision and outcome behind these tallies."""
    return hashlib.sha256(tallies["digest"].tobytes()).hexdigest()


def totals(tallies: np.ndarray, metered: bool = False) -> dict[str, Any]:
    """Sum up tallies [episodes, ...]. Amounts are means per episode, and jobs are counted."""
    sums = {name: float(tallies[name].sum()) for name in TALLY.names or () if name != "digest"}
    jobs = tallies["jobs"].reshape(-1, len(PRIORITIES), len(OUTCOMES)).sum(axis=0).astype(int)
    amounts: tuple[str, ...] = ("reward", "work_arrived", "work_served", "link_cost", "overload")
    amounts += ("kwh", "energy_cost", "co2_kg") if metered else ()
    return {name: sums[name] / len(tallies) for name in amounts} | {
        "served_share": sums["work_served"] / sums["work_arrived"] if jobs.any() else 1.0,
        "offloaded_share": int(jobs[:, OFFLOADED].sum()) / max(1, int(jobs.sum())),
        "utilisation": sums["busy"] / sums["capacity"],
        "jobs": {
            "arrived": int(jobs.sum()),
            "local": int(jobs[:, LOCAL].sum()),
            "offloaded": int(jobs[:, OFFLOADED].sum()),
            "lost": int(jobs[:, REJECTED:].sum()),
        },
        "lost": {
            cause: dict(zip(PRIORITIES, jobs[:, outcome].tolist(), strict=True))
            for outcome, cause in enumerate(OUTCOMES)
            if outcome >= REJECTED
        },
    }
