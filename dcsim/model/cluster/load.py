"""Bringing a site's machines up to the background, and choosing the jobs that must give way."""

import numpy as np

from dcsim.model.cluster.machines import sort_machines
from dcsim.model.cluster.records import SiteArrays
from dcsim.model.compiled import called, inlined, int64
from dcsim.model.conditions import moment_of, spare_cores
from dcsim.model.records import NONE, World

DOWN, NO_SERVICES = -2, -3  # in place of a row of the background


@inlined
def notice(world: World, site: SiteArrays, tick: int) -> None:
    """Mark the site as `unsorted` if its machines have another background in this tick."""
    state, clock = site.state, world.clocks[site.episode]
    moment = NO_SERVICES if state.stranded else moment_of(world, site.episode, tick)
    moment = DOWN if state.down else moment
    state.unsorted = moment != state.moment or clock.taken != state.taken
    state.moment, state.taken, state.moved = moment, clock.taken, clock.moved


@called
def shift_load(world: World, site: SiteArrays) -> bool:
    """Give each machine the background that was noticed. Say whether any now has too much."""
    state, first = site.state, world.sites[site.number].first_machine
    background, kw, overload = 0.0, 0.0, 0.0
    for number in range(len(site.machines)):
        machine = site.machines[number]
        spare = np.float32(0) if state.down else machine.usable
        if state.moment >= 0:
            spare = spare_cores(world, state.moment, first + number, state.taken)
        machine.cores += np.float64(spare) - machine.spare
        machine.spare, used = spare, np.float64(machine.usable) - spare
        background, kw = background + used, kw + used * machine.core_kw
        overload += max(0.0, -machine.cores - machine.headroom)
    state.background, state.background_kw = (0.0, 0.0) if state.down else (background, kw)
    state.overload = 0 if site.rules.queues else overload
    return overload > 0 or state.down


@inlined
def measure(world: World, site: SiteArrays) -> None:
    """Do that for held jobs, which stay where they are."""
    if site.state.unsorted:
        shift_load(world, site)
        sort_machines(site)
    if site.state.down:
        site.state.backlog = 0


@inlined
def victim(site: SiteArrays, number: int) -> int:
    """Return the job that a machine evicts next, if any: the lowest priority, then the newest."""
    machine, down, worst = site.machines[number], site.state.down, NONE
    at = int64(machine.piece) if down or machine.cores + machine.headroom < 0 else NONE
    while at != NONE:
        row = int64(site.pieces[at].row)
        job, other = site.jobs[row], site.jobs[max(worst, 0)]
        sooner = (job.priority, -job.start, -job.turn) < (other.priority, -other.start, -other.turn)
        if (down or job.each_cores) and (worst == NONE or sooner):
            worst = row
        at = int64(site.pieces[at].after)
    return worst
