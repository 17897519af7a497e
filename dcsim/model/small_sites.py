"""The machines of small sites, where jobs have only cores. Scanning so few beats any index."""

import numpy as np

from dcsim.model.compiled import inlined
from dcsim.model.conditions import moment_of, spare_cores
from dcsim.model.records import BEST_FIT, FIRST_FIT, NEVER, World
from dcsim.scenario.fleet import CORE_STEP

MOST_MACHINES = 256  # at a site


@inlined
def measure(world: World, episode: int, site: int, tick: int) -> None:
    """Bring a site's room up to the background of this tick."""
    layout, state = world.sites[site], world.states[episode, site]
    moment, taken = moment_of(world, episode, tick), world.clocks[episode].taken
    if state.down:
        state.room = state.free = state.overload = state.background = state.backlog = 0
        return
    most, free, total = 0.0, 0.0, 0.0
    for machine in range(np.uint64(layout.first_machine), np.uint64(layout.end_machine)):
        room = spare_cores(world, moment, machine, taken) - world.held[episode, machine]
        world.room[episode, machine] = room
        most, free, total = max(most, room), free + max(room, 0.0), total + room
    state.room, state.free, state.overload = most, free, free - total
    state.background = layout.usable - total - state.held


@inlined
def pick_machine(world: World, episode: int, site: int, cores: float) -> int:
    """Return the machine that the placement rule gives a job that fits. Ties go to the first."""
    layout, placement = world.sites[site], world.rules.placement
    sign = np.float32(0 if placement == FIRST_FIT else 1 if placement == BEST_FIT else -1)
    best, needed, per_core = np.int64(NEVER), np.float32(cores), sign * np.float32(1 / CORE_STEP)
    for machine in range(np.uint64(layout.first_machine), np.uint64(layout.end_machine)):
        room = world.room[episode, machine]  # rank and machine make one integer, which vectorises
        key = (np.int64(np.int32(room * per_core)) << 32) + np.int64(machine)
        best = min(best, key if room >= needed else np.int64(NEVER))
    return int(best & 0xFFFFFFFF)


@inlined
def occupy(world: World, episode: int, site: int, machine: int, cores: float) -> None:
    """Take cores that are free on a machine."""
    layout, state = world.sites[site], world.states[episode, site]
    was_roomiest = world.room[episode, machine] == state.room
    world.held[episode, machine] += cores
    world.room[episode, machine] -= cores
    state.held, state.free = state.held + cores, state.free - cores
    if was_roomiest:
        most = np.float32(0)
        for other in range(np.uint64(layout.first_machine), np.uint64(layout.end_machine)):
            most = max(most, world.room[episode, other])
        state.room = most
