"""Explore, cluster the states, and learn an option for each passage between clusters."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest

import gymnasium
import numpy as np

from agents.decomposition import Graph, cluster, explore
from agents.options.replay import StepReplay
from agents.spaces import Point

END = -1  # the end of an episode, as the cluster that its last step leads to
OPTION_DISCOUNT = 0.95


@dataclass(frozen=True, eq=False)
class Option:
    """Takes the quickest way through the passage from cluster `source` to cluster `target`."""

    source: int
    target: int
    policy: dict[Point, int]  # has the states from which the passage can be reached
    crossings: frozenset[tuple[Point, Point]]

    def stops(self, state: Point, successor: Point) -> bool:
        return (state, successor) in self.crossings or successor not in self.policy


@dataclass(frozen=True)
class Discovery:
    graph: Graph
    clusters: dict[Point, int]
    options: list[Option]

    @property
    def steps(self) -> int:
        """The steps that discovery took, of all walkers together."""
        return len(self.graph.steps)

    def startable(self, state: Point) -> list[Option]:
        """Return every option that can start in `state`: the choices with no controller."""
        return [option for option in self.options if state in option.policy]


def learn_options(graph: Graph, labels: np.ndarray) -> list[Option]:
    """Learn from the recorded steps, with a reward of 1 for the crossing and no other."""
    replay, points, common = StepReplay(graph), list(graph.numbers), graph.common_transitions()
    sources = labels[replay.states]
    targets = np.where(replay.terminated, END, labels[replay.successors])
    is_common = np.array([(s.state, s.action, s.successor) in common for s in graph.steps])
    passages = np.column_stack([sources, targets])[is_common & (sources != targets)]

    options = []
    for source, target in np.unique(passages, axis=0).tolist():
        crosses = (sources == source) & (targets == target)
        values = replay.values(crosses, crosses | replay.terminated, OPTION_DISCOUNT)
        actions = values.argmax(axis=1).tolist()
        policy = {points[s]: actions[s] for s in np.flatnonzero(values.max(axis=1) > 0)}
        moves = zip(replay.states[crosses], replay.successors[crosses], strict=True)
        crossings = frozenset((points[state], points[successor]) for state, successor in moves)
        options.append(Option(source, target, policy, crossings))
    return options


def discover(
    envs: Sequence[gymnasium.Env],
    clusters: int,
    rng: np.random.Generator,
    tries: int = 1,
    max_steps: int = 1_000_000,
) -> Discovery:
    """Try every action `tries` times in every state, with one walker in each of `envs`.

    The walkers step in turn and share one graph, so each goes for what none has tried. Where
    moves are random, raise `tries`.
    """
    graph = Graph(envs[0].action_space)
    turns = zip_longest(*(explore(env, graph, tries, rng) for env in envs))
    deque(islice(turns, max_steps // len(envs)), maxlen=0)
    labels = cluster(graph, clusters, rng)
    by_point = dict(zip(graph.numbers, labels.tolist(), strict=True))
    return Discovery(graph, by_point, learn_options(graph, labels))
