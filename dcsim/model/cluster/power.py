"""Switching machines that have no jobs off, and waking them when they are needed.

The services of a machine that is asleep run on the free cores of the site's others, wherever the
jobs leave them. So they come off the site's free cores, and off those of no single machine.
"""

from typing import Any

import numpy as np

from dcsim.model.cluster import tree
from dcsim.model.cluster.machines import add_free, fitting, reindex
from dcsim.model.cluster.records import QUEUE, SiteArrays
from dcsim.model.cluster.slots import row_of
from dcsim.model.cluster.tree import NIL
from dcsim.model.compiled import called, inlined, int64
from dcsim.model.records import NEVER, NONE
from dcsim.scenario.needs import CARD

MOST_JOBS = 256  # at the front of a queue, for which machines are woken at one time


@inlined
def _cores_gained(machine: Any) -> float:
    """Return the free cores that a site has more while this machine is awake."""
    return max(machine.cores, 0.0) + machine.usable - machine.spare


@called
def _set_asleep(site: SiteArrays, number: int, asleep: int) -> None:
    state, machine, sign = site.state, site.machines[number], 2 * asleep - 1
    add_free(state, machine, -1)
    machine.asleep = asleep
    add_free(state, machine, 1)
    state.asleep, state.asleep_gpus = state.asleep + sign, state.asleep_gpus + sign * machine.gpus
    reindex(site, number)


@called
def finish_waking(site: SiteArrays, tick: int) -> None:
    site.state.next_wake = NEVER
    for number in range(len(site.machines)):
        if site.machines[number].asleep and site.switches[number].since <= tick:
            _set_asleep(site, number, 0)
        elif site.machines[number].asleep:
            site.state.next_wake = min(site.state.next_wake, site.switches[number].since)


@inlined
def _start_waking(site: SiteArrays, number: int, tick: int) -> None:
    state, switch = site.state, site.switches[number]
    if switch.since == NEVER:
        switch.since = tick + site.rules.wake
        state.next_wake = min(state.next_wake, switch.since)
        state.off_kw -= switch.idle_kw


@inlined
def _list_asleep(site: SiteArrays) -> int:
    """List the machines that are waking and then the others, and copy each to the shadow."""
    count = 0
    for is_off in (False, True):
        for place in range(len(site.machines) - 1, -1, -1):
            number = int64(site.switches[place].sleeper)
            if site.machines[number].asleep and (site.switches[number].since == NEVER) == is_off:
                site.listed[count], count = number, count + 1
                site.shadow[number] = site.machines[number]
                site.shadow[number].asleep, site.shadow[number].changed = 0, NONE
    return count


@inlined
def _wake_for(site: SiteArrays, job: Any, count: int, tick: int) -> None:
    """Wake machines that a job's pieces fit on, beside those of the jobs before it."""
    left = int64(job.pieces)
    for place in range(count if site.state.asleep_gpus or not job.each_gpus else 0):
        machine = site.shadow[site.listed[place]]
        pieces = min(left, fitting(machine, site.cards, job))
        if pieces:
            _start_waking(site, site.listed[place], tick)
            machine.cores -= pieces * np.float64(job.each_cores)
            machine.memory -= pieces * np.float64(job.each_memory)
            machine.gpus -= pieces * job.each_gpus
            machine.whole, machine.share = divmod(machine.gpus, CARD)
            left -= pieces
            if not left:
                return


@called
def _wake(site: SiteArrays, cores: float, gpus: float, tick: int) -> None:
    """Wake machines for the waiting jobs, and until so many cores and GPUs will be free."""
    state, queue, count = site.state, site.heads + QUEUE, _list_asleep(site)
    at, seen = tree.first(site.nodes, queue), 0
    while at != NIL and seen < MOST_JOBS:
        job = site.jobs[row_of(site, at)]
        _wake_for(site, job, count, tick)
        cores = max(cores, np.float64(job.each_cores) * job.pieces)
        at, seen = tree.after(site.nodes, queue, at), seen + 1
    cores, gpus = cores - state.free, gpus - (state.free_gpus - state.asleep_gpus)
    for is_off in (False, True):
        for place in range(count):
            number = site.listed[place]
            machine, needed = site.machines[number], cores > 0
            needed |= gpus > 0 and machine.gpus > 0
            if (site.switches[number].since == NEVER) == is_off and (needed or not is_off):
                _start_waking(site, number, tick)
                cores, gpus = cores - _cores_gained(machine), gpus - machine.gpus


@called
def _switch_off(site: SiteArrays, cores: float, gpus: float, tick: int) -> None:
    """Switch idle machines off while no job waits, and so many cores and GPUs stay free."""
    state = site.state
    for place in range(len(site.machines)):
        number = int64(site.switches[place].sleeper)
        machine, switch = site.machines[number], site.switches[number]
        if machine.asleep:
            continue
        if machine.piece != NONE:
            switch.since = tick + site.rules.switch_step
        needed = state.waiting > 0 or state.free - _cores_gained(machine) < cores
        needed |= machine.gpus > 0 and state.free_gpus - state.asleep_gpus - machine.gpus < gpus
        if tick - switch.since >= site.rules.idle and not needed:
            _set_asleep(site, number, 1)
            switch.since, state.off_kw = NEVER, state.off_kw + switch.idle_kw


@inlined
def _without_room(site: SiteArrays) -> float:
    """Return the cores of services that even the awake machines' headroom can't take."""
    short = -site.state.free
    for number in range(len(site.machines) if short > 0 else 0):
        machine = site.machines[number]
        if not machine.asleep:
            short -= max(0.0, machine.cores + machine.headroom) - max(0.0, machine.cores)
    return max(0.0, short)


@called
def switch_machines(site: SiteArrays, layout: Any, tick: int) -> None:
    """Do this once a site's queue has been served."""
    rules, state = site.rules, site.state
    cores, gpus = rules.spare * layout.usable, rules.spare * layout.gpus * CARD
    state.squeezed = 0
    if state.down:
        return
    if tick % rules.switch_step == 0 and tick < rules.ticks:
        _switch_off(site, cores, gpus, tick)
    is_tight = state.free < cores or state.free_gpus - state.asleep_gpus < gpus
    if state.asleep and (state.waiting or is_tight):
        _wake(site, cores, gpus, tick)
        state.squeezed = _without_room(site)
