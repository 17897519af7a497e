"""Putting a job's pieces on machines and cards, and taking them off again."""

from typing import Any

import numpy as np

from dcsim.model.cluster.machines import (
    add_free,
    fitting,
    has_room,
    is_share,
    next_fitting,
    reindex,
    take,
)
from dcsim.model.cluster.records import SiteArrays
from dcsim.model.cluster.scores import best_scored, cost
from dcsim.model.cluster.slots import piece_of
from dcsim.model.cluster.tree import scrambled
from dcsim.model.compiled import call_rule, called, inlined, int64
from dcsim.model.records import FGD, NEVER, NONE, OWN_SCORE, PICKED, RANDOM_FIT, VALUE_FIT
from dcsim.scenario.needs import CARD

GUESSES = 24  # of `random-fit`, before it lists the machines that fit


@inlined
def _drawn(job: Any, use: int, count: int) -> int:
    """Return a number below `count` that only the job and the use fix."""
    bits = scrambled((int64(job.draw * 2**24) << 32) + job.index) + np.uint64(use)
    return int64(scrambled(int64(bits)) >> np.uint64(1)) % count


@called
def list_fitting(site: SiteArrays, job: Any) -> int:
    """Put the machines on which a piece fits in `listed`, and return their number."""
    count, number = 0, next_fitting(site, job, NONE)
    while number != NONE:
        site.listed[count], count = number, count + 1
        number = next_fitting(site, job, number)
    return count


@inlined
def _choose_machine(site: SiteArrays, row: int, use: int) -> int:
    job, placement = site.jobs[row], site.rules.placement
    if placement == PICKED:
        if fitting(site.machines[site.state.picked], site.cards, job):
            return site.state.picked
    elif site.rules.keeps_scores:
        return best_scored(site, job, _drawn(job, use, NEVER))
    if placement == RANDOM_FIT:
        for guess in range(2, GUESSES):
            number = _drawn(job, use + guess, len(site.machines))
            if fitting(site.machines[number], site.cards, job):
                return number
    elif placement != OWN_SCORE:
        return next_fitting(site, job, NONE)
    count = list_fitting(site, job)
    if not count:
        return NONE
    if placement == RANDOM_FIT:
        return site.listed[_drawn(job, use + 1, count)]
    return site.listed[call_rule(site.rules.own_score, (site.episode, site.number, row, count))]


@called
def _choose_card(site: SiteArrays, machine: Any, job: Any, use: int) -> int:
    """Return the card for a share: the fullest that it fits on, unless the rule has its own way."""
    placement, cards = site.rules.placement, site.cards
    if placement in (FGD, VALUE_FIT):
        return cost(site.rules, site.worth, machine, cards, job)[1]
    best, unopened, seen = NONE, machine.whole, 0
    for card in range(machine.first_card, machine.first_card + machine.cards):
        if cards[card] + job.each_gpus <= CARD and (cards[card] or unopened):
            unopened, seen = unopened - (cards[card] == 0), seen + 1
            if placement == RANDOM_FIT:
                best = best if _drawn(job, (use << 16) - seen, seen) else card
            elif best == NONE or cards[card] > cards[best]:
                best = card
    return best


@inlined
def can_place(site: SiteArrays, job: Any) -> bool:
    if job.pieces > 1 or site.state.asleep:
        return has_room(site, job)
    if site.rules.keeps_scores and site.rules.keeps_background and site.rules.placement != PICKED:
        return best_scored(site, job, 0) != NONE
    if job.each_memory or job.each_gpus:
        return next_fitting(site, job, NONE) != NONE
    return job.each_cores <= site.state.room


@inlined
def cast_shadow(site: SiteArrays, number: int) -> None:
    """Copy a machine for the standing reservation, unless that has it already."""
    machine, stamp = site.machines[number], site.state.reservations
    if site.shadow[number].changed != stamp * len(site.nodes) + site.heads:
        site.shadow[number] = machine
        site.shadow[number].changed = stamp * len(site.nodes) + site.heads
        for card in range(machine.first_card, machine.first_card + machine.cards):
            site.shadow_cards[card] = site.cards[card]


@inlined
def _move(site: SiteArrays, job: Any, piece: Any, sign: int) -> None:
    state, number = site.state, int64(piece.machine)
    machine = site.machines[number]
    add_free(state, machine, -1)
    take(machine, site.cards, job, sign * piece.count, int64(piece.card))
    add_free(state, machine, 1)
    state.held += sign * piece.count * np.float64(job.each_cores)
    if not state.unsorted:
        reindex(site, number)


@called
def vacate(site: SiteArrays, row: int) -> None:
    """Take all of a job's pieces off their machines."""
    state, pieces, at = site.state, site.pieces, piece_of(site, row)
    while at != NONE:
        piece = pieces[at]
        _move(site, site.jobs[row], piece, -1)
        if piece.after != NONE:
            pieces[piece.after].before = piece.before
        if piece.before != NONE:
            pieces[piece.before].after = piece.after
        else:
            site.machines[piece.machine].piece = piece.after
        if at < site.first_piece:
            piece.after, state.unused_piece = state.unused_piece, at
        at = int64(piece.sibling)


@inlined
def _new_piece(site: SiteArrays) -> int:
    state = site.state
    at = state.unused_piece
    if at != NONE:
        state.unused_piece = site.pieces[at].after
    elif state.fresh_piece < state.end_piece:
        at, state.fresh_piece = state.fresh_piece, state.fresh_piece + 1
    return at


@called
def place(site: SiteArrays, row: int) -> int:
    """Put all of a job's pieces on machines and return the first's, or put none and return NONE.

    A gang is kept together: each machine that the rule picks takes as many pieces as fit.
    """
    job, own = site.jobs[row], piece_of(site, row)
    if (job.pieces > 1 and not has_room(site, job)) or (
        site.state.asleep and job.each_cores > site.state.free
    ):
        return NONE
    left, at, kw, number = int64(job.pieces), own, 0.0, NONE
    while True:
        use = (left + (int64(job.evictions) << 24)) << 8
        if number == NONE or not fitting(site.machines[number], site.cards, job):
            number = _choose_machine(site, row, use)
        if number == NONE:
            return NONE
        machine, piece = site.machines[number], site.pieces[at]
        if site.state.reservations & 1:
            cast_shadow(site, number)
        piece.row, piece.machine, piece.sibling = row, number, NONE
        piece.count = 1 if is_share(job) else min(left, fitting(machine, site.cards, job))
        piece.card = _choose_card(site, machine, job, use) if is_share(job) else NONE
        piece.before, piece.after = NONE, machine.piece
        if site.rules.queues:  # nothing else is ever evicted
            machine.piece = at
        if piece.after != NONE:
            site.pieces[piece.after].before = at
        _move(site, job, piece, 1)
        each_kw = job.each_cores * machine.core_kw + job.each_gpus / CARD * machine.gpu_kw
        left, kw = left - piece.count, kw + piece.count * each_kw
        if not left:
            job.kw = kw
            return int64(site.pieces[own].machine)
        piece.sibling = at = _new_piece(site)
        if at == NONE:  # only a peer's job that is unlike all of this scenario's needs so many
            vacate(site, row)
            return NONE
