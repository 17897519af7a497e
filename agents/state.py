"""Saving and restoring: every learner's state is a flat dictionary of arrays."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

State = dict[str, np.ndarray]


class Stateful(Protocol):
    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...


def under(prefix: str, state: Mapping[str, np.ndarray]) -> State:
    return {f"{prefix}/{name}": array for name, array in state.items()}


def within(prefix: str, state: Mapping[str, np.ndarray]) -> State:
    start = f"{prefix}/"
    return {name.removeprefix(start): a for name, a in state.items() if name.startswith(start)}


def state_of(parts: Mapping[str, Stateful]) -> State:
    return {k: a for name, part in parts.items() for k, a in under(name, part.state()).items()}


def restore_all(parts: Mapping[str, Stateful], state: State) -> None:
    for name, part in parts.items():
        part.restore(within(name, state))
