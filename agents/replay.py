"""The replay buffer, plain or decomposed (Wong 2021, section 6.3)."""

from collections.abc import Sequence

import numpy as np

from agents.state import State, under
from agents.transitions import Transitions, empty_transitions, join


class Replay:
    """Rings of transitions that are filled and sampled separately, in one set of arrays.

    Part i gives `shares[i]` transitions to each batch, however rare its transitions are.
    """

    def __init__(self, shares: Sequence[int], capacity: int, inputs: int, actions: int) -> None:
        self.shares = shares
        self.capacity = capacity
        self.added = np.zeros(len(shares), np.int64)
        self.data = empty_transitions(len(shares) * capacity, inputs, actions)

    def add(self, batch: Transitions, part: int = 0) -> None:
        if not np.all((batch.action >= 0) & (batch.action < self.data.next_bonus.shape[1])):
            raise ValueError("a transition has an action that the network does not")
        kept = batch.take(slice(-self.capacity, None))
        rows = part * self.capacity + (self.added[part] + np.arange(kept.size)) % self.capacity
        for column, values in zip(self.data, kept, strict=True):
            column[rows] = values
        self.added[part] += kept.size

    def held(self, part: int = 0) -> Transitions:
        """Return what one part holds, as views."""
        start = part * self.capacity
        return self.data.take(slice(start, start + min(self.added[part], self.capacity)))

    def everything(self) -> Transitions:
        return join([self.held(part) for part in range(len(self.shares))])

    def sample(self, rng: np.random.Generator, batches: int) -> np.ndarray:
        """Draw rows of `data`, [batches, batch size]. An empty part gives none."""
        rows = [
            part * self.capacity + rng.integers(min(added, self.capacity), size=(batches, share))
            for part, (share, added) in enumerate(
                zip(self.shares, self.added.tolist(), strict=True)
            )
            if added
        ]
        return np.hstack(rows)

    def state(self) -> State:
        state = {"added": self.added}
        for part in range(len(self.shares)):
            state |= under(str(part), self.held(part)._asdict())
        return state

    def restore(self, state: State) -> None:
        self.added[:] = state["added"]
        for part in range(len(self.shares)):
            for name, column in self.held(part)._asdict().items():
                column[:] = state[f"{part}/{name}"]
