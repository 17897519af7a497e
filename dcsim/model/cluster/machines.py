"""What fits on a machine, and the index that finds a site's machines in the placement's order."""

from typing import Any

import numpy as np

from dcsim.model.cluster import tree
from dcsim.model.cluster.records import SiteArrays
from dcsim.model.cluster.tree import NIL
from dcsim.model.compiled import called, inlined, int64
from dcsim.model.records import BEST_FIT, NONE, WORST_FIT
from dcsim.scenario.fleet import CORE_STEP
from dcsim.scenario.needs import CARD

HEAD, FIRST_NODE = 1, 2  # in a site's index
NO_GPU = 1 << 31  # the model that every machine has for a job without GPUs
SHARED = 1 << 30  # and the one that it has while a card is partly free
BITS = 17  # of a machine's number, and of its rank
NUMBER = (1 << BITS) - 1
DIGITS = 2048  # of the radix sort, at most


@inlined
def gpu_room(machine: Any) -> int:
    return CARD * machine.whole if machine.whole else machine.share


@inlined
def is_share(job: Any) -> bool:
    return 0 < job.each_gpus < CARD


@inlined
def fitting(machine: Any, cards: np.ndarray, job: Any) -> int:
    """Return how many of a job's pieces fit on a machine."""
    cores, count = max(machine.cores, 0.0), int64(job.pieces)
    if cores < job.each_cores or machine.memory < job.each_memory or machine.asleep:
        return 0
    if job.each_gpus and not (machine.model & job.models and gpu_room(machine) >= job.each_gpus):
        return 0
    if count == 1:
        return 1
    if job.each_cores:
        count = min(count, int(cores / job.each_cores))
    if job.each_memory:
        count = min(count, int(machine.memory / job.each_memory))
    if not is_share(job):
        return min(count, CARD * machine.whole // job.each_gpus) if job.each_gpus else count
    shares = machine.whole * (CARD // job.each_gpus)
    for card in range(machine.first_card, machine.first_card + machine.cards):
        shares += (CARD - cards[card]) // job.each_gpus if cards[card] else 0
    return min(count, shares)


@inlined
def take(machine: Any, cards: np.ndarray, job: Any, count: int, card: int) -> None:
    """Put pieces of a job on a machine or, with a negative count, take them off."""
    machine.cores -= count * np.float64(job.each_cores)
    machine.memory -= count * np.float64(job.each_memory)
    machine.gpus -= count * job.each_gpus
    if not is_share(job):
        machine.whole -= count * (job.each_gpus // CARD)
        return
    machine.whole -= cards[card] == 0
    cards[card] += count * job.each_gpus
    machine.whole += cards[card] == 0
    least = CARD
    for other in range(machine.first_card, machine.first_card + machine.cards):
        least = min(least, cards[other] or CARD)
    machine.share = CARD - least


@inlined
def add_free(state: Any, machine: Any, sign: int) -> None:
    """Add what a machine has free to its site's totals, or take it out."""
    state.free += sign * (
        np.float64(machine.spare) - machine.usable if machine.asleep else max(machine.cores, 0.0)
    )
    state.free_memory += sign * machine.memory
    state.free_gpus += sign * machine.gpus
    state.empty_gpus += sign * machine.gpus * (machine.whole == machine.cards)


@inlined
def _describe(machine: Any, node: Any) -> None:
    node.cores, node.memory, node.gpus = max(machine.cores, 0.0), machine.memory, gpu_room(machine)
    node.models = NO_GPU | (machine.model if machine.gpus else 0) | (SHARED if machine.share else 0)
    node.extra = node.cores if machine.whole else -1  # the cores beside a whole card
    if machine.asleep:
        node.cores, node.memory, node.gpus, node.models, node.extra = 0, 0, 0, 0, -1


@inlined
def order_key(rules: Any, machine: Any) -> int:
    """Weigh free cores and free GPUs, as shares of the largest machine's, in whole numbers."""
    steps = int(max(machine.cores, 0.0) / CORE_STEP)
    size = steps * rules.step_weight + machine.gpus * rules.gpu_weight
    if rules.placement == WORST_FIT:
        return rules.most_steps * rules.step_weight + rules.most_gpus * rules.gpu_weight - size
    return size if rules.placement == BEST_FIT else 0


@called
def reindex(site: SiteArrays, number: int) -> None:
    """Take note that a machine has changed."""
    state, machines, nodes = site.state, site.machines, site.sorted
    machine = machines[number]
    at, key = int64(machine.node), order_key(site.rules, machine)
    _describe(machine, nodes[at])
    if key == nodes[at].key or len(machines) == 1:
        tree.resum(nodes, HEAD, at)
    else:
        tree.remove(nodes, HEAD, at, True)
        tree.insert(nodes, HEAD, at, key, nodes[at].tie, True)
    state.room = nodes[nodes[HEAD].left].most_cores
    machine.changed = state.changes = state.changes + 1
    if len(site.scores) and state.newest != number:  # move it to the front of the list
        machines[machine.newer].older = machine.older
        if machine.older != NONE:
            machines[machine.older].newer = machine.newer
        machine.older, machines[state.newest].newer, state.newest = state.newest, number, number


@called
def sort_machines(site: SiteArrays) -> None:
    """Build the index and the totals anew, by a radix sort, in time that follows the machines."""
    state, nodes, count = site.state, site.sorted, len(site.machines)
    packed, other = site.listed[:count], site.listed[count : 2 * count]
    width, varying, first = 11 if count > DIGITS else 8, 0, order_key(site.rules, site.machines[0])
    starts = site.listed[2 * count : 2 * count + (1 << width)]
    state.free = state.free_memory = state.free_gpus = state.empty_gpus = 0
    for number in range(count):
        machine = site.machines[number]
        add_free(state, machine, 1)
        key = order_key(site.rules, machine)
        packed[machine.rank], varying = (key << BITS) | number, varying | (key ^ first) << BITS
    shift, last = BITS, len(starts) - 1
    while varying >> shift:
        if not (varying >> shift) & 1:
            shift += 1
            continue
        for digit in range(len(starts)):
            starts[digit] = 0
        for position in range(count):
            starts[(packed[position] >> shift) & last] += 1
        before = 0
        for digit in range(len(starts)):
            starts[digit], before = before, before + starts[digit]
        for position in range(count):
            digit = (packed[position] >> shift) & last
            other[np.uint64(starts[digit])] = packed[position]
            starts[digit] += 1
        packed, other, shift = other, packed, min(shift + width, 63)
    for position in range(count):  # nodes in that order lie close to their neighbours
        number, node = packed[position] & NUMBER, nodes[FIRST_NODE + position]
        machine = site.machines[number]
        _describe(machine, node)
        node.key, node.tie = packed[position] >> BITS, (int64(machine.rank) << BITS) | number
        other[position] = machine.node = FIRST_NODE + position
    tree.build(nodes, HEAD, other)
    state.room, state.unsorted = nodes[nodes[HEAD].left].most_cores, False
    state.measured = state.changes = state.changes + 1


@called
def next_fitting(site: SiteArrays, job: Any, number: int) -> int:
    """Return the next machine in the index on which a piece fits. NONE comes first and last."""
    at = HEAD if number == NONE else int64(site.machines[number].node)
    models = np.uint32(job.models & ~SHARED if job.each_gpus else NO_GPU)
    no_whole_card = np.uint32(SHARED if is_share(job) else 0 if job.each_gpus else NO_GPU)
    cores, gpus = job.each_cores, np.float32(job.each_gpus)
    wanted = cores, job.each_memory, gpus, models, cores, no_whole_card
    while True:
        at = tree.search(site.sorted, HEAD, at, wanted)
        if at == NIL:
            return NONE
        number = site.sorted[at].tie & NUMBER
        if fitting(site.machines[number], site.cards, job):
            return number


@inlined
def pieces_with_room(site: SiteArrays, job: Any) -> int:
    """Count a job's pieces that would fit now, but stop once that is all of them."""
    count, number = 0, NONE
    while count < job.pieces:
        number = next_fitting(site, job, number)
        if number == NONE:
            break
        count += fitting(site.machines[number], site.cards, job)
    return count


@inlined
def within(job: Any, cores: float, memory: float, gpus: float) -> bool:
    """Say whether all of a job's pieces together ask for no more than this."""
    pieces = np.float64(job.pieces)
    return (
        pieces * job.each_cores <= cores
        and pieces * job.each_memory <= memory
        and pieces * job.each_gpus <= gpus
    )


@inlined
def has_room(site: SiteArrays, job: Any) -> bool:
    state = site.state
    if not within(job, state.free, state.free_memory, np.float64(state.free_gpus)):
        return False
    return pieces_with_room(site, job) >= job.pieces
