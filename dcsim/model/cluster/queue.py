"""A site's waiting jobs: their order, and which of them start."""

from typing import Any

import numpy as np

from dcsim.model.cluster import calendar, tree
from dcsim.model.cluster.machines import HEAD, fitting, pieces_with_room, take
from dcsim.model.cluster.placement import cast_shadow, place, vacate
from dcsim.model.cluster.records import (
    ANY,
    BY_AGENT,
    EASY,
    EDF,
    ESTIMATES,
    NO_BACKFILL,
    PRIORITY,
    QUEUE,
    SAF,
    SJF,
    TIMERS,
    SiteArrays,
)
from dcsim.model.cluster.slots import node_of, piece_of, row_of
from dcsim.model.cluster.tree import NIL
from dcsim.model.compiled import call_rule, called, inlined, int64
from dcsim.model.records import NEVER, NONE
from dcsim.scenario.fleet import CORE_STEP

ENDING = -1  # the tie of a job's end, which comes before any landing in its tick


@inlined
def _order_key(order: int, job: Any) -> int:
    if order == SJF:
        return int64(job.estimate)
    if order == SAF:
        return int(min(job.estimate * np.float64(job.cores) / CORE_STEP, NEVER))
    if order == EDF:
        return job.latest + job.estimate
    return -int64(np.float32(job.priority).view(np.int32)) if order == PRIORITY else 0


@inlined
def _size_bit(cores: float) -> int:
    """Return one bit, which is higher for every half an octave of cores."""
    half_octaves = np.float32(1 + max(cores, 0.0)).view(np.int32) >> 22
    return 1 << min(int64(half_octaves) - 254, 31)


@inlined
def _count_waiting(state: Any, job: Any, sign: int) -> None:
    pieces = sign * np.float64(job.pieces)
    state.waiting += sign
    state.waiting_gpus += pieces * job.each_gpus
    state.claimed_cores += pieces * job.each_cores
    state.claimed_memory += pieces * job.each_memory
    state.claimed_gpus += pieces * job.each_gpus
    state.queued_work += pieces * job.each_cores * job.estimate
    state.queued_gpu_work += pieces * job.each_gpus * job.estimate


@called
def join(site: SiteArrays, row: int) -> None:
    """Put a job in the queue. One that was evicted has its old turn."""
    state, job, at = site.state, site.jobs[row], node_of(site, row)
    if not job.evictions:
        job.turn = state.turns = state.turns + 1
    _count_waiting(state, job, 1)
    node = site.nodes[at]  # with minus its needs, so that a search finds the small enough
    node.cores, node.memory, node.gpus = -job.each_cores, -job.each_memory, -job.each_gpus
    node.extra, node.models = -job.estimate, _size_bit(np.float64(job.each_cores) * job.pieces)
    key = _order_key(site.rules.order, job)
    tree.insert(site.nodes, site.heads + QUEUE, at, key, job.turn, True)


@inlined
def next_waiting(site: SiteArrays, at: int, tick: int) -> int:
    """Return the next job's node that may be able to start, or NIL. Start from the head."""
    state, most = site.state, site.sorted[site.sorted[HEAD].left]
    sizes = np.uint32(2 * _size_bit(state.free) - 1)
    ticks, spare_sizes = np.float32(-np.inf), sizes
    if state.reservations & 1:
        ticks = np.float32(tick - state.reserved)
        spare_sizes = np.uint32(2 * _size_bit(state.spare_cores) - 1)
    wanted = -most.most_cores, -most.most_memory, -most.most_gpus, sizes, ticks, spare_sizes
    return tree.search(site.nodes, site.heads + QUEUE, at, wanted)


@inlined
def begin(site: SiteArrays, row: int, machine: int, tick: int) -> None:
    """Move a job that has been placed from the queue to the running."""
    job, nodes, at = site.jobs[row], site.nodes, node_of(site, row)
    tree.remove(nodes, site.heads + QUEUE, at, True)
    _count_waiting(site.state, job, -1)
    job.machine, job.start = machine, tick
    site.state.running += 1
    site.state.ending += np.float64(job.each_cores) * job.pieces * (tick + job.estimate)
    calendar.add(nodes, site.heads + TIMERS, at, tick + job.duration, ENDING)
    if site.rules.backfill == EASY:
        calendar.add(nodes, site.heads + ESTIMATES, at + 1, tick + job.estimate, ENDING)


@called
def _move_shadow(site: SiteArrays, head: Any, row: int, sign: int) -> None:
    """Put a placed job on the reservation's machines, or take it off, and count the head's fit."""
    state, job, at = site.state, site.jobs[row], piece_of(site, row)
    while at != NONE:
        piece = site.pieces[at]
        cast_shadow(site, int64(piece.machine))
        machine = site.shadow[piece.machine]
        state.reserved_pieces -= fitting(machine, site.shadow_cards, head)
        take(machine, site.shadow_cards, job, sign * piece.count, int64(piece.card))
        state.reserved_pieces += fitting(machine, site.shadow_cards, head)
        at = int64(piece.sibling)
    state.spare_cores -= sign * np.float64(job.each_cores) * job.pieces


@inlined
def _reserve(site: SiteArrays, head: Any, tick: int) -> None:
    """Find the first estimated end at which the queue's head would fit (Lifka 1995)."""
    state, nodes, estimates = site.state, site.nodes, site.heads + ESTIMATES
    state.reservations += 1
    state.reserved, state.reserved_pieces = NEVER, pieces_with_room(site, head)
    state.spare_cores = state.free - np.float64(head.each_cores) * head.pieces
    at = tree.first(nodes, estimates)
    while at != NIL and nodes[at].key <= state.reserved:
        chained = at
        while chained != NIL:
            _move_shadow(site, head, row_of(site, chained), -1)
            chained = int64(nodes[chained].models)
        if state.reserved == NEVER and state.reserved_pieces >= head.pieces:
            state.reserved = max(nodes[at].key, tick)
        at = tree.after(nodes, estimates, at)


@inlined
def _leaves_room(site: SiteArrays, head: Any, row: int) -> bool:
    """Keep a placed job that outlasts the reservation only if the head still fits beside it."""
    for sign in (1, -1):
        _move_shadow(site, head, row, sign)
        if sign > 0 and site.state.reserved_pieces >= head.pieces:
            return True
    vacate(site, row)
    return False


@called
def _ask_order(site: SiteArrays, tick: int) -> None:
    """Have a user's code sort the waiting jobs."""
    nodes, queue, count = site.nodes, site.heads + QUEUE, 0
    at = tree.first(nodes, queue)
    while at != NIL:
        site.listed[count], count = row_of(site, at), count + 1
        at = tree.after(nodes, queue, at)
    call_rule(site.rules.own_key, (site.episode, site.number, tick, count))
    for position in range(count):
        at = site.listed[position] = node_of(site, site.listed[position])
        nodes[at].key = position
    tree.build(nodes, queue, site.listed[:count])


@called
def serve(site: SiteArrays, tick: int) -> None:
    """Go through the queue once: start its head while that fits, and then backfill."""
    rules, state, nodes, queue = site.rules, site.state, site.nodes, site.heads + QUEUE
    at, head = NIL, NONE
    if state.waiting and not state.down and rules.backfill != BY_AGENT:
        if rules.own_key and state.waiting > 1 and next_waiting(site, queue, tick) != NIL:
            _ask_order(site, tick)
        at = tree.first(nodes, queue)
    while at != NIL:
        row = row_of(site, at)
        job, outlasts = site.jobs[row], False
        if head != NONE and rules.backfill == EASY:
            if not state.reservations & 1:
                _reserve(site, site.jobs[head], tick)
            outlasts = tick + job.estimate > state.reserved
        hopeless = outlasts and np.float64(job.each_cores) * job.pieces > state.spare_cores
        machine = NONE if hopeless else place(site, row)
        starts = machine != NONE and (not outlasts or _leaves_room(site, site.jobs[head], row))
        if not starts and head == NONE:
            head = row
            if rules.backfill == NO_BACKFILL:
                break
        at = tree.after(nodes, queue, at) if head == NONE else next_waiting(site, at, tick)
        if starts:
            begin(site, row, machine, tick)
    state.reservations += state.reservations & 1
    state.blocked = head != NONE and rules.backfill == NO_BACKFILL
    if rules.backfill == ANY or not state.waiting:
        state.claimed_cores = state.claimed_memory = state.claimed_gpus = 0
