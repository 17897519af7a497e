"""Tabular SMDP Q-learning over primitive actions and options."""

import random
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import gymnasium
import numpy as np

from agents.decomposition import Graph
from agents.options.discovery import Option
from agents.options.replay import StepReplay
from agents.spaces import Point, as_point, discrete_actions


@dataclass(frozen=True)
class Settings:
    """Values start as if every step paid `initial_reward`. A high one drives exploration."""

    discount: float = 0.95
    learning_rate: float = 0.5
    epsilon: float = 0.1
    initial_reward: float = 0.0

    def __post_init__(self) -> None:
        if not (0 < self.discount < 1 and 0 < self.learning_rate <= 1 and 0 <= self.epsilon <= 1):
            raise ValueError(
                f"{self} needs 0 < discount < 1, 0 < learning_rate <= 1 and 0 <= epsilon <= 1"
            )


def smdp_update(value: float, reward: float, steps: int, best: float, settings: Settings) -> float:
    """Equation 1. `reward` is discounted over the choice's `steps`, and `best` is Q(s', a')."""
    rate = settings.learning_rate
    return (1 - rate) * value + rate * (reward + settings.discount**steps * best)


class SmdpAgent:
    """Learns which choice to make in each state. `offer` gives a state's options.

    With no options this is flat Q-learning.
    """

    def __init__(
        self,
        env: gymnasium.Env,
        settings: Settings,
        rng: np.random.Generator,
        offer: Callable[[Point], list[Option]] = lambda state: [],
    ) -> None:
        self.settings, self.offer = settings, offer
        self.actions = discrete_actions(env.action_space)
        self.values: dict[Point, dict[int | Option, float]] = {}
        self._random = random.Random(int(rng.integers(2**31)))  # quicker than numpy for one draw
        self._life = self._live(env, int(rng.integers(2**31)))

    def train(self, steps: int) -> None:
        """Take `steps` more steps in the environment, going on where the last call stopped."""
        deque(islice(self._life, steps), maxlen=0)

    def act(self, observation: Any) -> int:
        """Return the first action of the best choice."""
        state = as_point(observation)
        values = self._values(state)
        choice = max(values, key=values.__getitem__)
        return self.actions[choice.policy[state] if isinstance(choice, Option) else choice]

    def replay(self, graph: Graph) -> None:
        """Set the primitive actions' values to those that the steps of `graph` lead to."""
        replay = StepReplay(graph)
        table = replay.values(replay.rewards, replay.terminated, self.settings.discount)
        for state, row in zip(graph.numbers, table.tolist(), strict=True):
            self._values(state).update({a: q for a, q in enumerate(row) if q > -np.inf})

    def _values(self, state: Point) -> dict[int | Option, float]:
        if (values := self.values.get(state)) is None:
            initial = self.settings.initial_reward / (1 - self.settings.discount)
            choices: list[int | Option] = [*range(len(self.actions)), *self.offer(state)]
            values = self.values[state] = dict.fromkeys(choices, initial)
        return values

    def _choose(self, state: Point) -> int | Option:
        values = self._values(state)
        if self._random.random() < self.settings.epsilon:
            return self._random.choice(list(values))
        best = max(values.values())
        ties = [choice for choice, value in values.items() if value == best]
        return ties[0] if len(ties) == 1 else self._random.choice(ties)

    def _credit(self, choice: int | Option, path: list[tuple[Point, float]], best: float) -> None:
        """Update `choice` in each state of its path: it would have run the same from there."""
        total = 0.0
        for steps, (state, reward) in enumerate(reversed(path), 1):
            total, values = reward + self.settings.discount * total, self._values(state)
            if choice in values:
                values[choice] = smdp_update(values[choice], total, steps, best, self.settings)

    def _live(self, env: gymnasium.Env, seed: int) -> Iterator[None]:
        """Learn for ever, and pause after each step."""
        state = as_point(env.reset(seed=seed)[0])
        while True:
            choice, path, running = self._choose(state), [], True
            while running:
                action = choice.policy[state] if isinstance(choice, Option) else choice
                observation, reward, terminated, truncated, _ = env.step(self.actions[action])
                successor = as_point(observation)
                best = 0.0 if terminated else max(self._values(successor).values())
                path.append((state, float(reward)))
                self._credit(action, path[-1:], best)
                if not isinstance(choice, Option):
                    running = False
                elif terminated or choice.stops(state, successor):
                    self._credit(choice, path, best)
                    running = False
                state = successor
                if terminated or truncated:  # an option that is cut short gets no update
                    state, running = as_point(env.reset()[0]), False
                yield
