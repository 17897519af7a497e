"""The placement rules that score every machine: `dot-product`, `fgd` and `value-fit`.

A site keeps the scores for each kind of request, and works out again only those of the machines
that have changed since. So a job costs the same however many machines there are. Where GPUs
are packed and no background moves, that serves the other rules too: a full cluster has many
machines that lack only one resource, which the tree can't pass over.
"""

from typing import Any

import numpy as np

from dcsim.model.cluster.machines import BITS, fitting, is_share, order_key, take
from dcsim.model.cluster.records import KINDS, SiteArrays, Worth
from dcsim.model.cluster.tree import scrambled
from dcsim.model.cluster.value import level_of, model_of, value_lost
from dcsim.model.compiled import called, inlined, int64
from dcsim.model.records import DOT_PRODUCT, NEVER, NONE, RANDOM_FIT, VALUE_FIT
from dcsim.scenario.fleet import CORE_STEP
from dcsim.scenario.needs import CARD

BLOCK = 64  # machines whose best score is kept too
PROBES = 16
MOST_COST = 1 << 40


@inlined
def _usable(worth: Worth, machine: Any, cards: np.ndarray) -> float:
    """Return the free GPUs that the next job could use, on average (Weng et al. 2023, §3)."""
    shares = worth.usable[model_of(machine), level_of(worth, max(machine.cores, 0.0))]
    usable = np.float64(CARD * machine.whole) * shares[CARD - 1 + machine.whole]
    for card in range(machine.first_card, machine.first_card + machine.cards * (machine.share > 0)):
        if cards[card]:
            usable += (CARD - cards[card]) * shares[CARD - cards[card]]
    return usable


@called
def _fragment(worth: Worth, machine: Any, cards: np.ndarray) -> float:
    return machine.gpus - _usable(worth, machine, cards)


@called
def cost(rules: Any, worth: Worth, machine: Any, cards: np.ndarray, job: Any) -> tuple[int, int]:
    """Return what it costs to put a piece on a machine where it fits, and the best card for it.

    The two published rules cut their scores to whole numbers, and do worse without that.
    """
    if rules.placement == DOT_PRODUCT:
        product = machine.cores * job.each_cores / (rules.most_steps * CORE_STEP) ** 2
        product += np.float64(machine.gpus) * job.each_gpus / max(1, rules.most_gpus) ** 2
        return -int(100 * (1 - product / 2)), NONE
    if rules.placement == VALUE_FIT:
        lost, chosen = value_lost(worth, machine, cards, job)
        return int(max(-MOST_COST, min(1e5 * lost, MOST_COST))), chosen
    before, least, best = _fragment(worth, machine, cards), NEVER, NONE
    unopened = machine.whole > 0
    for card in range(machine.first_card, machine.first_card + max(1, machine.cards)):
        if is_share(job):
            if cards[card] + job.each_gpus > CARD or not (cards[card] or unopened):
                continue
            unopened &= cards[card] > 0
        take(machine, cards, job, 1, card)
        growth = _fragment(worth, machine, cards) - before
        take(machine, cards, job, -1, card)
        own = -int(100 / (1 + np.exp(growth / CARD)))
        if own < least:
            least, best = own, card
        if not is_share(job):
            break
    return least, best


@called
def _entry(site: SiteArrays, job: Any, number: int) -> int:
    """Return a number that is lowest for the best machine, or for `random-fit` 1 where it fits."""
    machine = site.machines[number]
    fits, placement = fitting(machine, site.cards, job) > 0, site.rules.placement
    if placement == RANDOM_FIT or not fits:
        return fits if placement == RANDOM_FIT else NEVER
    if placement < RANDOM_FIT:
        return (order_key(site.rules, machine) << BITS) | machine.rank
    return (cost(site.rules, site.worth, machine, site.cards, job)[0] << BITS) | machine.rank


@inlined
def _combined(entries: np.ndarray, counts: bool) -> int:
    """Return the least of some entries or, where they count machines, their sum."""
    least, total = NEVER, 0
    for index in range(len(entries)):
        least, total = min(least, entries[np.uint64(index)]), total + entries[np.uint64(index)]
    return total if counts else least


@inlined
def _kind_of(kinds: np.ndarray, job: Any) -> int:
    """Return the place of a job's kind. Where too many kinds meet, the one unused longest goes."""
    sizes = int(job.each_cores / CORE_STEP) + (int(job.each_memory * 1024) << 20)
    first = int64(scrambled(sizes + (int64(job.each_gpus) << 44) + job.models) >> 1) % KINDS
    oldest = first
    for probe in range(PROBES):
        place = (first + probe) % KINDS
        kind = kinds[place]
        alike = kind.cores == job.each_cores and kind.memory == job.each_memory
        if alike and kind.gpus == job.each_gpus and kind.models == job.models:
            return place
        oldest = place if kind.scored < kinds[oldest].scored else oldest
    kind = kinds[oldest]
    kind.cores, kind.memory = job.each_cores, job.each_memory
    kind.gpus, kind.models, kind.scored = job.each_gpus, job.models, 0
    return oldest


@called
def best_scored(site: SiteArrays, job: Any, drawn: int) -> int:
    """Return the best machine for a piece of a job, or NONE. `random-fit` takes the `drawn`-th."""
    state, count, place = site.state, len(site.machines), _kind_of(site.kinds, job)
    kind, entries = site.kinds[place], site.scores[2 * count * place :][:count]
    blocks = site.scores[2 * count * place + count :][: -(-count // BLOCK)]
    counts = site.rules.placement == RANDOM_FIT
    if kind.scored < state.measured:
        for number in range(count):
            entries[number] = _entry(site, job, number)
        for block in range(len(blocks)):
            blocks[block] = _combined(entries[block * BLOCK :][:BLOCK], counts)
    else:
        number = state.newest
        while number != NONE and site.machines[number].changed > kind.scored:
            block, old = number // BLOCK, entries[number]
            entries[number] = new = _entry(site, job, number)
            if counts:
                blocks[block] += new - old
            elif new < blocks[block]:
                blocks[block] = new
            elif old == blocks[block] != new:
                blocks[block] = _combined(entries[block * BLOCK :][:BLOCK], False)
            number = int64(site.machines[number].older)
    kind.scored, best = state.changes, _combined(blocks, counts)
    if best == (0 if counts else NEVER):
        return NONE
    block, left = 0, drawn % best if counts else 0
    while left >= blocks[block] if counts else blocks[block] != best:
        block, left = block + 1, left - blocks[block]
    number = block * BLOCK
    while left >= entries[number] if counts else entries[number] != best:
        number, left = number + 1, left - entries[number]
    return number
