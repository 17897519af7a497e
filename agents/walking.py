"""One agent's walk through any Gymnasium environment with discrete actions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from agents import frozen
from agents.network import Weights
from agents.transitions import Steps, Transitions, chain

Subspace = Callable[[Any], int]  # from an observation


def state_reader(env: gymnasium.Env) -> Callable[[Any], np.ndarray]:
    """Return the function from an observation to a network's inputs."""
    space = env.observation_space
    if isinstance(space, spaces.Box) and len(space.shape) == 1:
        return lambda observation: np.asarray(observation, np.float32)
    return lambda observation: np.asarray(spaces.flatten(space, observation), np.float32)


def action_range(env: gymnasium.Env) -> range:
    if not isinstance(space := env.action_space, spaces.Discrete):
        raise ValueError(f"Q-learning needs discrete actions, and these are {space}")
    return range(int(space.start), int(space.start + space.n))


class Greedy:
    """Maps an observation to the best action by its sub-space's network and the combining one."""

    def __init__(
        self,
        env: gymnasium.Env,
        subspace: Subspace,
        networks: Sequence[Weights | None],
        combiner: Weights | None,
    ) -> None:
        self.read, self.actions, self.subspace = state_reader(env), action_range(env), subspace
        ends = (spaces.flatdim(env.observation_space), len(self.actions))
        self.packed = frozen.pack([*networks, combiner], [ends] * len(networks) + [(ends[1],) * 2])

    def locate(self, observation: Any) -> int:
        if not 0 <= (subspace := int(self.subspace(observation))) < len(self.packed) - 1:
            raise ValueError(f"sub-space {subspace} is not one of the {len(self.packed) - 1}")
        return subspace

    def for_states(self, states: np.ndarray, subspaces: np.ndarray) -> np.ndarray:
        """Return the index of the best action in each of many states."""
        actions, last = np.zeros(len(states), np.int64), len(self.packed) - 2
        frozen.best_actions(self.packed, np.minimum(subspaces, last), states, actions)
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
) -> Walk:
    """Walk an episode with each generator, ε-greedily. A time limit keeps bootstrapping."""
    rows, returns, actions = [], [], policy.actions
    for rng in rngs:
        observation, _ = env.reset(seed=int(rng.integers(2**31)), options=options)
        total, over = 0.0, False
        while True:
            state, subspace = policy.read(observation).copy(), policy.locate(observation)
            if over:
                break
            if (draw := rng.random()) < epsilon:
                action = int(draw / epsilon * len(actions))
            else:
                action = frozen.best_action(policy.packed, subspace, state)
            observation, reward, terminated, truncated, _ = env.step(actions[action])
            rows.append((state, subspace, action, reward, 0 if terminated else discount, True))
            total, over = total + float(reward), terminated or truncated
        rows.append((state, subspace, 0, 0, 0, False))
        returns.append(total)
    states, subspaces, *columns = map(np.array, zip(*rows, strict=True))
    return Walk(Steps(states, np.zeros((len(rows), len(actions))), *columns), subspaces, returns)
