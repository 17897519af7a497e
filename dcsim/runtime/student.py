"""What a learning process holds: its half's memory, and the networks that it knows of."""

from collections.abc import Mapping

import numpy as np

from agents.state import State, Stateful, restore_all, state_of
from dcsim.policies.trained import flatten, unflatten


class Student:
    def __init__(self, memory: Mapping[str, Stateful]) -> None:
        self.memory = memory
        self.networks: dict[str, Mapping[str, np.ndarray]] = {}

    def state(self) -> State:
        return state_of(self.memory) | flatten(self.networks, "weights/")

    def restore(self, state: State) -> None:
        restore_all(self.memory, state)
        self.networks = dict(unflatten(state, "weights/"))
