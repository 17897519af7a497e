"""Find a split into sub-spaces from experience (Wong 2021, chapter 4).

Walkers map the transition graph. Rare transitions are dropped, and the rest is clustered.
"""

from collections import Counter, deque
from collections.abc import Iterator
from itertools import count, islice
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from scipy import sparse
from scipy.cluster.vq import kmeans, vq
from scipy.sparse.csgraph import laplacian
from scipy.sparse.linalg import eigsh
from scipy.spatial import KDTree

from agents.spaces import Point, as_point, discrete_actions

RARE = 0.05  # chapter 4's threshold, on the probability of a next state given state and action
IDLE_RESETS = 30  # a walker is done after this many starts in a row that lead to nothing new
SHIFT = -1e-6  # just below the Laplacian's spectrum, so that the shifted matrix has an inverse


class Step(NamedTuple):
    state: int
    action: int
    reward: float
    successor: int
    terminated: bool


class Graph:
    """What walkers have seen of an environment. States are numbered in order of appearance."""

    def __init__(self, action_space: gymnasium.Space) -> None:
        self.actions = discrete_actions(action_space)
        self.numbers: dict[Point, int] = {}
        self.steps: list[Step] = []
        self.tries: list[list[int]] = []  # [state][action]
        self.exits: list[dict[int, int]] = []  # [state] successor -> the last action that led there

    def number(self, observation: Any) -> int:
        state = self.numbers.setdefault(as_point(observation), len(self.numbers))
        if state == len(self.tries):
            self.tries.append([0] * len(self.actions))
            self.exits.append({})
        return state

    def add(self, step: Step) -> None:
        self.steps.append(step)
        self.tries[step.state][step.action] += 1
        if not step.terminated:
            self.exits[step.state][step.successor] = step.action

    def route(self, start: int, tries: int) -> dict[int, int]:
        """Return state -> action along the way to the nearest action with under `tries` tries."""
        parents, queue = {start: start}, deque([start])
        while queue:
            state = queue.popleft()
            if min(self.tries[state]) < tries:
                route = {}
                while state != start:
                    route[parents[state]] = self.exits[parents[state]][state]
                    state = parents[state]
                return route
            for successor in self.exits[state]:
                if successor not in parents:
                    parents[successor] = state
                    queue.append(successor)
        return {}

    def common_transitions(self, rare: float = RARE) -> dict[tuple[int, int, int], float]:
        """Return (state, action, successor) -> probability, without those under `rare`."""
        counts = Counter((step.state, step.action, step.successor) for step in self.steps)
        shares = {move: seen / self.tries[move[0]][move[1]] for move, seen in counts.items()}
        return {move: share for move, share in shares.items() if share >= rare}


def explore(
    env: gymnasium.Env, graph: Graph, tries: int, rng: np.random.Generator
) -> Iterator[Step]:
    """Walk, ignoring rewards, until every action was tried `tries` times in each state in reach.

    A random walk would seldom get through a door before the time limit, so the walker takes the
    shortest known way to what it has not tried.
    """
    idle, seed = 0, int(rng.integers(2**31))
    observation, _ = env.reset(seed=seed)
    while idle < IDLE_RESETS:
        state, over, idle = graph.number(observation), False, idle + 1
        route: dict[int, int] = {}
        while not over:
            if wanted := [action for action, n in enumerate(graph.tries[state]) if n < tries]:
                action, idle, route = wanted[int(rng.random() * len(wanted))], 0, {}
            elif state in route or (route := graph.route(state, tries)):
                action = route.pop(state)
            else:
                break
            observation, reward, terminated, truncated, _ = env.step(graph.actions[action])
            step = Step(state, action, float(reward), graph.number(observation), bool(terminated))
            graph.add(step)
            yield step
            state, over = step.successor, terminated or truncated
        observation, _ = env.reset()


def cluster(graph: Graph, parts: int, rng: np.random.Generator, rare: float = RARE) -> np.ndarray:
    """Return each state's cluster, by spectral clustering (Ng, Jordan and Weiss 2002)."""
    states, common = len(graph.numbers), graph.common_transitions(rare)
    if not 1 <= parts < states:
        raise ValueError(
            f"{states} states were seen, which can't be split into {parts} parts: "
            "ask for at least one part and fewer than states, or explore for more steps"
        )
    sources, _, successors = np.array(list(common), int).reshape(-1, 3).T
    weights = sparse.csr_array((list(common.values()), (sources, successors)), (states, states))
    _, vectors = eigsh(
        laplacian(weights + weights.T, normed=True).tocsc(),
        parts,
        sigma=SHIFT,
        v0=rng.random(states),
        rng=rng,
    )
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    labels = vq(vectors, kmeans(vectors, parts, rng=rng)[0])[0]
    _, first_states, labels = np.unique(labels, return_index=True, return_inverse=True)
    return first_states.argsort().argsort()[labels]  # numbered in order of appearance


class Split:
    """Maps an observation to its sub-space. One that was never seen goes with the nearest."""

    def __init__(self, points: list[Point], labels: np.ndarray) -> None:
        self._labels: list[int] = labels.tolist()
        self._seen = dict(zip(points, self._labels, strict=True))
        self._tree = KDTree(points)

    def __call__(self, observation: Any) -> int:
        point = as_point(observation)
        label = self._seen.get(point)
        return self._labels[self._tree.query(point)[1]] if label is None else label


def find_split(env: gymnasium.Env, parts: int, steps: int, rng: np.random.Generator) -> Split:
    """Split the states of `env` into `parts` sub-spaces, from `steps` steps of exploration.

    Twice the number of states times actions is enough to map a gridworld. Further steps try every
    action again, which tells rare transitions from common ones.
    """
    graph = Graph(env.action_space)
    walk = (step for tries in count(1) for step in explore(env, graph, tries, rng))
    deque(islice(walk, steps), maxlen=0)
    labels = cluster(graph, parts, rng)
    return Split(list(graph.numbers), labels)
