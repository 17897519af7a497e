"""One agent's walk through any Gymnasium environment with discrete actions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from agents import frozen
from agents.inputs import Inputs
from agents.network import Weights
from agents.settings import GymSettings
from agents.spaces import discrete_actions
from agents.transitions import Steps, Transitions, chain

Subspace = Callable[[Any], int]  # from an observation


class Greedy:
    """Maps an observation to the best action by its sub-space's network and the combining one."""

    def __init__(
        self,
        env: gymnasium.Env,
        subspace: Subspace,
        networks: Sequence[Weights | None],
        combiner: Weights | None,
        settings: GymSettings,
    ) -> None:
        self.read = Inputs(env.observation_space, settings.input_bins)
        self.actions, self.subspace = discrete_actions(env.action_space), subspace
        inputs, actions = self.read.size, len(self.actions)
        combined = actions + inputs if settings.combiner_reads_state else actions
        ends = [(inputs, actions)] * len(networks) + [(combined, actions)]
        self.packed = frozen.pack([*networks, combiner], ends)

    def locate(self, observation: Any) -> int:
        if not 0 <= (subspace := int(self.subspace(observation))) < len(self.packed) - 1:
            raise ValueError(f"sub-space {subspace} is not one of the {len(self.packed) - 1}")
        return subspace

    def for_states(self, states: np.ndarray, subspaces: np.ndarray) -> np.ndarray:
        """Return the index of the best action in each of many flattened observations."""
        actions, last = np.zeros(len(states), np.int64), len(self.packed) - 2
        frozen.best_actions(
            self.packed, np.minimum(subspaces, last), self.read.of_rows(states), actions
        )
        return actions

    def __call__(self, observation: Any) -> int:
        subspace, state = self.locate(observation), self.read(observation)
        return self.actions[frozen.best_action(self.packed, subspace, state)]


@dataclass(frozen=True)
class Walk:
    """Some episodes' steps. Each episode has one more row than steps, for its last state."""

    steps: Steps
    subspaces: np.ndarray  # [n]
    returns: list[float]

    @property
    def crosses(self) -> np.ndarray:
        return self.steps.continues & (self.subspaces != np.roll(self.subspaces, -1))

    def within(self, subspace: int, return_steps: int) -> Transitions:
        stays = self.steps.continues & ~self.crosses & (self.subspaces == subspace)
        return chain(self.steps._replace(continues=stays), return_steps)

    def crossings(self) -> Transitions:
        """Return the crossings, each state with its sub-space as one more column."""
        tagged = np.column_stack([self.steps.state, self.subspaces])
        return chain(self.steps._replace(state=tagged, continues=self.crosses), 1)


def walk(
    env: gymnasium.Env,
    policy: Greedy,
    rngs: Sequence[np.random.Generator],
    epsilon: float,
    discount: float,
    options: dict[str, Any] | None = None,
    exploration_steps: int = 1,
) -> Walk:
    """Walk an episode with each generator, ε-greedily. A time limit keeps bootstrapping.

    A random action lasts from 1 to `exploration_steps` steps, each length as likely as another.
    """
    rows, returns, actions = [], [], policy.actions
    for rng in rngs:
        observation, _ = env.reset(seed=int(rng.integers(2**31)), options=options)
        total, over, action, repeats = 0.0, False, 0, 0
        while True:
            state, subspace = policy.read(observation), policy.locate(observation)
            if over:
                break
            if repeats:
                repeats -= 1
            elif (draw := rng.random()) < epsilon:
                action = int(draw / epsilon * len(actions))
                repeats = int(rng.integers(exploration_steps)) if exploration_steps > 1 else 0
            else:
                action = frozen.best_action(policy.packed, subspace, state)
            observation, reward, terminated, truncated, _ = env.step(actions[action])
            rows.append((state, subspace, action, reward, 0 if terminated else discount, True))
            total, over = total + float(reward), terminated or truncated
        rows.append((state, subspace, 0, 0, 0, False))
        returns.append(total)
    states, subspaces, *columns = map(np.array, zip(*rows, strict=True))
    return Walk(Steps(states, np.zeros((len(rows), len(actions))), *columns), subspaces, returns)
