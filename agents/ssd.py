"""State-space decomposition RL (Wong 2021, chapter 6), and DQN of the same size.

The two halves of SSD-RL share nothing but arrays, so they can run in different processes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from agents.heads import PLAIN, RESIDUAL
from agents.learner import QLearner
from agents.network import QNetwork, parameter_count
from agents.settings import Settings
from agents.transitions import Transitions

MIN_SUBSPACE_BATCH = 16  # section 9.2: B/k must not shrink to a handful


@dataclass(frozen=True)
class Problem:
    """The sizes of a decomposed task."""

    inputs: int
    actions: int
    subspaces: int
    head: int = PLAIN  # of the networks that read states
    scaled: int = 0  # how many of the inputs, from the last, need no standardising
    combiner_reads_state: bool = False  # after the Q-values, which departs from figure 6.1

    def combiner_sizes(self, settings: Settings) -> tuple[int, ...]:
        inputs = self.actions + self.inputs if self.combiner_reads_state else self.actions
        return (inputs, *settings.combiner_hidden, self.actions)


def subspace_batch(problem: Problem, settings: Settings) -> int:
    """Return B/k."""
    return max(settings.batch // problem.subspaces, min(settings.batch, MIN_SUBSPACE_BATCH))


def subspace_learner(problem: Problem, settings: Settings, rng: np.random.Generator) -> QLearner:
    """Make the learner of stage 1, for the transitions that stay within one sub-space."""
    sizes = (problem.inputs, *settings.hidden, problem.actions)
    network = QNetwork(sizes, rng, problem.head, problem.scaled)
    return QLearner(network, [subspace_batch(problem, settings)], settings)


def combining_learner(problem: Problem, settings: Settings, rng: np.random.Generator) -> QLearner:
    """Make the learner of stage 2, whose states are Q-values.

    Its buffer has a part for each sub-space and a last one for crossings, sampled B/k + B_C.
    """
    scaled = problem.scaled if problem.combiner_reads_state else 0
    network = QNetwork(problem.combiner_sizes(settings), rng, RESIDUAL, scaled)
    shares = [subspace_batch(problem, settings)] * problem.subspaces + [settings.crossing_batch]
    return QLearner(network, shares, settings)


def as_values(
    batch: Transitions,
    networks: Sequence[QNetwork],
    subspace: np.ndarray | int = 0,
    next_subspace: np.ndarray | int = 0,
    keep_state: bool = False,
) -> Transitions:
    """Replace each state by the Q-values that its sub-space's network gives it.

    These networks are frozen in stage 2, so a transition is converted once and for all.
    With `keep_state` the state follows its Q-values.
    """

    def convert(states: np.ndarray, subspaces: np.ndarray | int) -> np.ndarray:
        values = subspace_values(networks, states, subspaces)
        return np.hstack([values, states], dtype=np.float32) if keep_state else values

    return batch._replace(
        state=convert(batch.state, subspace), next_state=convert(batch.next_state, next_subspace)
    )


def subspace_values(
    networks: Sequence[QNetwork], states: np.ndarray, subspace: np.ndarray | int
) -> np.ndarray:
    """Return the Q-values, [n, actions], of each state under its own sub-space's network."""
    values = np.empty((len(states), networks[0].sizes[-1]), np.float32)
    for index, network in enumerate(networks):
        mine = np.broadcast_to(subspace == index, len(states))
        values[mine] = network.values(states[mine])
    return values


def ssd_parameters(problem: Problem, settings: Settings) -> int:
    subspace = parameter_count((problem.inputs, *settings.hidden, problem.actions))
    combiner = parameter_count(problem.combiner_sizes(settings))
    return problem.subspaces * subspace + combiner


def dqn_learner(
    problem: Problem, parameters: int, settings: Settings, rng: np.random.Generator
) -> QLearner:
    """Make DQN: one network for the whole space, as near to `parameters` as equal layers get."""

    def sizes(hidden: Sequence[int]) -> tuple[int, ...]:
        return (problem.inputs, *hidden, problem.actions)

    hidden = settings.dqn_hidden or min(
        ((width,) * len(settings.hidden) for width in range(1, 4097)),
        key=lambda hidden: abs(parameter_count(sizes(hidden)) - parameters),
    )
    network = QNetwork(sizes(hidden), rng, problem.head, problem.scaled)
    return QLearner(network, [settings.batch], settings)
