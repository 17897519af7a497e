"""Q-values from recorded steps alone."""

import numpy as np

from agents.decomposition import Graph

TOLERANCE = 1e-9  # relative, since values far from a reward are tiny


class Replay:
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
        while True:
            targets = rewards + discount * ~ends * best[self.successors]
            values = np.bincount(pairs, shares * targets, untried.size).reshape(untried.shape)
            values += untried
            before, best = best, np.nan_to_num(values.max(axis=1), neginf=0)
            if np.allclose(best, before, rtol=TOLERANCE, atol=np.finfo(float).tiny):
                return values
