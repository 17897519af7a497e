"""`value-fit`: what the rest of a machine is worth to later jobs, with weights that are fitted.

A machine's value is a sum over its partly used cards, plus a part that sets its free GPUs against
its free cores and memory. It is counted in cards, and leaves out the free GPUs themselves, of
which a job takes as many on any machine.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dcsim.model.cluster.machines import is_share
from dcsim.model.cluster.records import Worth
from dcsim.model.compiled import inlined
from dcsim.model.records import NONE
from dcsim.scenario.fleet import CORE_STEP
from dcsim.scenario.needs import CARD, MEMORY_STEP, Hardware

# Each name's start, least and most. `waste_30` is the loss on a card with 30% free.
WASTES = {f"waste_{pct}": (0.1, -0.4, 0.8) for pct in range(10, 100, 10)}
TERMS = {
    "usable": (0.3, 0, 2),  # for each free GPU that the next job could use
    "scarce_whole": (0.6, 0, 1.2),  # these two are times the scarcity of the machine's model
    "scarce_share": (0.15, 0, 0.6),
    "share_needs": (1.25, 0.5, 3),  # the cores and memory that shares need, against whole cards
    "cores_ratio": (0.75, 0.1, 2),  # the cores that a GPU needs, against the jobs' mean
    "short_of_cores": (0.3, 0, 2),  # for each GPU that lacks them
    "tight_cores": (0.3, 0, 2),  # the same, but smooth, so that it acts before any does
    "memory_ratio": (0.75, 0.1, 2),
    "short_of_memory": (0.3, 0, 2),
    "tight_memory": (0.3, 0, 2),
    "two_whole": (0, -0.2, 0.2),  # for each group of so many whole cards
    "four_whole": (0, -0.3, 0.3),
    "eight_whole": (0, -0.5, 0.5),
    "all_whole": (0.01, -0.1, 0.1),  # for each card, while all are whole
}
VALUE_WEIGHTS = WASTES | TERMS
USABLE, SCARCE_WHOLE, SCARCE_SHARE, SHARE_NEEDS = range(4)
CORES, MEMORY = 4, 7  # each is the first of its three terms
TWO_WHOLE, FOUR_WHOLE, EIGHT_WHOLE, ALL_WHOLE, WASTE = range(10, len(TERMS) + 1)


def value_weights(changes: Mapping[str, float]) -> np.ndarray:
    """Return the terms' weights, and then a card's waste for each thousandth that may be free."""
    weights = {name: changes.get(name, start) for name, (start, _, _) in VALUE_WEIGHTS.items()}
    knots = [0, *(weights[name] for name in WASTES), 0]
    wastes = np.interp(np.arange(CARD + 1), np.linspace(0, CARD, len(knots)), knots)
    return np.append([weights[name] for name in TERMS], wastes)


def demand(needs: np.ndarray, hardware: Hardware) -> tuple[np.ndarray, float, float]:
    """Return `Worth`'s scarcity, cores and memory. A job wants all cards that it may use alike."""
    bits, jobs = 1 << np.arange(max(1, len(hardware.models))), needs[needs["each_gpus"] > 0]
    cards = np.sum([own.machines * own.gpus * (own.model == bits) for own in hardware.types], 0)
    gpus = jobs["each_gpus"] / CARD
    pieces = jobs["pieces"] / (gpus @ jobs["pieces"])  # for each GPU that is asked for
    masks, kinds = np.unique(jobs["models"], return_inverse=True)
    allowed = (masks[:, None] & bits) > 0
    per_card = np.bincount(kinds, pieces * gpus) / np.maximum(allowed @ cards, 1)
    return (
        (cards.sum() * per_card @ allowed - 1).round(6),
        max(CORE_STEP, float(pieces @ jobs["each_cores"])),
        max(MEMORY_STEP, float(pieces @ jobs["each_memory"])),
    )


@inlined
def model_of(machine: Any) -> int:
    model = 0
    while machine.model >> (model + 1):
        model += 1
    return model


@inlined
def level_of(worth: Worth, cores: float) -> int:
    """Count the common requests for cores that these would serve."""
    level = 0
    for index in range(len(worth.levels)):
        level += worth.levels[np.uint64(index)] <= cores
    return level


@inlined
def _card_value(weights: np.ndarray, fitting: np.ndarray, free: int) -> float:
    """Value a shared card. `fitting` is the share of the jobs that fit, by the room for them."""
    usable = free * (1 / CARD) * (fitting[np.uint64(free)] - 1)
    return weights[USABLE] * usable - weights[np.uint64(WASTE + free)]


@inlined
def _lack(weights: np.ndarray, first: int, gpus: float, enough_for: float) -> float:
    """Return the loss where the free cores or memory are enough for so many average GPUs."""
    served = enough_for / weights[first]
    tight = gpus * gpus / (gpus + served + 1e-9)
    return weights[first + 1] * max(0.0, gpus - served) + weights[first + 2] * tight


@inlined
def _machine_value(
    worth: Worth, fitting: np.ndarray, scarcity: float, cards: int, free: tuple[Any, ...]
) -> float:
    """Value all of a machine but its shared cards, given what is free."""
    weights, (cores, memory, gpus, whole) = worth.weights, free
    shared = gpus * (1 / CARD) - whole
    value = weights[USABLE] * whole * (fitting[CARD - 1 + whole] - 1)
    value += scarcity * (weights[SCARCE_WHOLE] * whole + weights[SCARCE_SHARE] * shared)
    needing = whole + weights[SHARE_NEEDS] * shared
    value -= _lack(weights, CORES, needing, cores / worth.cores)
    value -= _lack(weights, MEMORY, needing, memory / worth.memory)
    value += weights[TWO_WHOLE] * (whole // 2) + weights[FOUR_WHOLE] * (whole // 4)
    value += weights[EIGHT_WHOLE] * (whole // 8)
    return value + weights[ALL_WHOLE] * (whole == cards) * whole


@inlined
def value_lost(worth: Worth, machine: Any, cards: np.ndarray, job: Any) -> tuple[float, int]:
    """Return the least that a machine's value falls by with a piece that fits, and on what card."""
    weights, model, asked = worth.weights, model_of(machine), job.each_gpus
    cores, scarcity, size = max(machine.cores, 0.0), worth.scarcity[model], machine.cards
    left = cores - job.each_cores, machine.memory - job.each_memory, machine.gpus - asked
    before = worth.usable[model, level_of(worth, cores)]
    after = worth.usable[model, level_of(worth, left[0])]
    free = cores, machine.memory, machine.gpus, machine.whole
    fall = _machine_value(worth, before, scarcity, size, free)
    least, best, unopened = np.inf, NONE, NONE
    for card in range(machine.first_card, machine.first_card + size):
        room = CARD - cards[card]
        if room == CARD:
            unopened = card if unopened == NONE else unopened
            continue
        untouched = _card_value(weights, after, room)
        fall += _card_value(weights, before, room) - untouched
        if 0 < asked <= room:
            own = untouched - _card_value(weights, after, room - asked)
            if own < least:
                least, best = own, card
    whole = machine.whole - asked // CARD
    if not is_share(job):
        return fall - _machine_value(worth, after, scarcity, size, (*left, whole)), NONE
    if best != NONE:
        least -= _machine_value(worth, after, scarcity, size, (*left, whole))
    if whole:
        opened = _machine_value(worth, after, scarcity, size, (*left, whole - 1))
        opened += _card_value(weights, after, CARD - asked)
        if -opened < least:
            least, best = -opened, unopened
    return fall + least, best
