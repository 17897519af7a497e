"""Batches of transitions, and multi-step returns over consecutive decisions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Transitions(NamedTuple):
    """A batch of n transitions, all float32."""

    state: np.ndarray  # [n, inputs]
    action: np.ndarray  # [n]
    reward: np.ndarray  # [n]
    discount: np.ndarray  # [n], the weight of the next state's value: 0 where the task ended
    next_state: np.ndarray  # [n, inputs]
    next_bonus: np.ndarray  # [n, actions], added to its Q-values: a known reward, or -inf to forbid

    @property
    def size(self) -> int:
        return len(self.action)

    def take(self, rows: np.ndarray | slice) -> "Transitions":
        return Transitions(*(column[rows] for column in self))


def empty_transitions(size: int, inputs: int, actions: int) -> Transitions:
    shapes = [(inputs,), (), (), (), (inputs,), (actions,)]
    return Transitions(*(np.zeros((size, *shape), np.float32) for shape in shapes))


def join(batches: Sequence[Transitions]) -> Transitions:
    return Transitions(*map(np.concatenate, zip(*batches, strict=True)))


class Steps(NamedTuple):
    """Decisions in the order in which they were made."""

    state: np.ndarray  # [n, inputs]
    bonus: np.ndarray  # [n, actions]
    action: np.ndarray  # [n]
    reward: np.ndarray  # [n]
    discount: np.ndarray  # [n], from this decision to the next
    continues: np.ndarray  # [n] bool, whether the next row follows from this one


def chain(steps: Steps, return_steps: int) -> Transitions:
    """Make a transition from each step that has a successor, up to `return_steps` long."""
    first = np.flatnonzero(steps.continues)
    reward, discount, last = steps.reward[first], steps.discount[first], first + 1
    for _ in range(return_steps - 1):
        goes_on = steps.continues[last]
        reward = reward + goes_on * discount * steps.reward[last]
        discount = np.where(goes_on, discount * steps.discount[last], discount)
        last = last + goes_on
    columns = (
        steps.state[first],
        steps.action[first],
        reward,
        discount,
        steps.state[last],
        steps.bonus[last],
    )
    return Transitions(*(column.astype(np.float32, copy=False) for column in columns))
