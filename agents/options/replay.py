"""Q-values from recorded steps alone."""

import numpy as np

from agents.decomposition import Graph


class StepReplay:
    """The steps of a graph as columns, each [steps]."""

    def __init__(self, graph: Graph) -> None:
        self.states, self.actions, self.rewards, self.successors, self.terminated = map(
            np.array, zip(*graph.steps, strict=True)
        )
        self.tries = np.array(graph.tries)

    def values(self, rewards: np.ndarray, ends: np.ndarray, discount: float) -> np.ndarray:
        """Sweep the steps until Q [states, actions] settles. An untried action gets -inf."""
        pairs = np.ravel_multi_index((self.states, self.actions), self.tries.shape)
        shares, untried = 1 / self.tries.flat[pairs], np.where(self.tries, 0, -np.inf)
        best = np.zeros(len(self.tries))
        # Enough for a reward to reach every state, and then for the error to fade to rounding.
        for _ in range(len(best) + int(np.log(np.finfo(float).eps) / np.log(discount))):
            targets = rewards + discount * ~ends * best[self.successors]
            values = np.bincount(pairs, shares * targets, untried.size).reshape(untried.shape)
            values += untried
            before, best = best, np.nan_to_num(values.max(axis=1), neginf=0)
            if np.array_equal(best, before):
                break
        return values
