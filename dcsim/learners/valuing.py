"""What the networks of SSD-RL read where jobs hold capacity, and the rule that acts on them.

A site's network values its future after declining a job and after accepting it. The job's advantage
there is its own value plus that difference, and it goes where its advantage is largest.
"""

from typing import Any

import numpy as np

from agents.frozen import absent, evaluate, inputs
from dcsim.model.compiled import compiled, inlined
from dcsim.model.observation import allowed, fits
from dcsim.policies.heuristics import HOME, turn_away

Array = np.ndarray

DECLINE, ACCEPT = 0, 1
SITE_INPUTS = 8
OFFLOAD_INPUTS = 8
SITE_WORK, SITE_FREE, SITE_IN_USE, OFFLOAD_FREE = 0, 4, (5, 6, 7), 5  # places among those inputs


@inlined
def explore(job: Any, sites: np.ndarray, epsilon: float) -> int:
    """Pick evenly among these sites, where allowed, and rejection. The job's draw is below ε."""
    choices = int(job.reject > 0 and allowed(job, sites, int(job.reject)))
    for site in range(len(sites)):
        choices += allowed(job, sites, site)
    left = int(job.draw / epsilon * choices)
    for site in range(len(sites)):
        left -= allowed(job, sites, site)
        if left < 0:
            return site
    return int(job.reject)


@inlined
def write_site_state(job: Any, site: Any, out: Array) -> None:
    """The first input is the work, with which the cost of accepting a job grows."""
    out[0], out[1], out[2] = job.work, job.cores, np.log(job.duration)
    out[3], out[4], out[5], out[6] = site.room, site.free, site.held, site.backlog
    out[7] = site.load * site.total_cores - site.held


@inlined
def write_offload(job: Any, site: Any, advantage: float, out: Array) -> None:
    """The first input is the uncorrected value of a core-hour, which the combiner corrects."""
    out[0], out[1], out[2] = advantage / job.work - site.cost, site.age, site.delay
    out[3], out[4], out[5] = site.cost, site.room - job.cores, site.free
    out[6], out[7] = job.cores, job.priority


@compiled
def _write_site_states(jobs: Array, sites: Array, out: Array) -> None:
    for i in range(len(out)):
        write_site_state(jobs[i], sites[i], out[i])


@compiled
def _write_offloads(jobs: Array, sites: Array, advantages: Array, out: Array) -> None:
    for i in range(len(out)):
        write_offload(jobs[i], sites[i], advantages[i], out[i])


def _check_rows(jobs: Array, *columns: Array) -> None:
    if any(column.shape != (len(jobs),) for column in (jobs, *columns)):
        raise ValueError("each job needs one row of every column")


def site_states(jobs: Array, sites: Array) -> Array:
    """Return [n, SITE_INPUTS] for n job views, each with the view of one site."""
    _check_rows(jobs, sites)
    out = np.empty((len(jobs), SITE_INPUTS), np.float32)
    _write_site_states(jobs, np.ascontiguousarray(sites), out)
    return out


def offload_states(jobs: Array, sites: Array, advantages: Array) -> Array:
    _check_rows(jobs, sites, advantages)
    out = np.empty((len(jobs), OFFLOAD_INPUTS), np.float32)
    _write_offloads(jobs, sites, advantages, out)
    return out


def best_advantage(job: Any, sites: Array, cpu: Array, parameters: Array, networks: Array) -> int:
    """The parameters are ε and whether training jobs stay home. The last network combines."""
    if parameters[1] and job.draw < 1:
        sites = sites[:1]
    if job.draw < parameters[0]:
        return explore(job, sites, parameters[0])
    best, most, combiner = turn_away(job, sites), 0.0, networks[-1]
    for choice in range(len(sites)):
        site, network = sites[choice], networks[(int(job.site) + choice) % int(job.reject)]
        if not fits(site, job):
            continue
        advantage = (job.priority - site.charge) * job.work
        if not absent(network):
            write_site_state(job, site, inputs(network))
            values = evaluate(network)
            advantage += values[ACCEPT] - values[DECLINE]
        if choice != HOME and not absent(combiner):
            write_offload(job, site, advantage, inputs(combiner))
            advantage = evaluate(combiner)[0] * job.work
        else:
            advantage -= site.cost * job.work
        if advantage > most:
            best, most = choice, advantage
    return best
