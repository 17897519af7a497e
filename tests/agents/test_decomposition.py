import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from scipy.optimize import linear_sum_assignment

from agents.decomposition import Graph, Split, Step, cluster, explore, find_split


def split_of(name, size, parts, steps, seed=0):
    env = gymnasium.make(f"dcsim:{name}-v0", size=size)
    split = find_split(env, parts, steps, np.random.default_rng(seed))
    return [split(observation) for observation in env.unwrapped.observations], env.unwrapped.rooms


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("name", "size", "parts", "steps"),
    [("RoomMaze", 35, 2, 10_000), ("FourRooms", 11, 4, 1000), ("FourRooms", 35, 4, 10_000)],
)
def test_the_split_recovers_the_rooms(name, size, parts, steps, seed):
    labels, rooms = split_of(name, size, parts, steps, seed)
    overlap = np.zeros((parts, parts))
    np.add.at(overlap, (labels, rooms), 1)
    assert overlap[linear_sum_assignment(-overlap)].sum() >= 0.95 * len(rooms)


def test_a_seed_repeats_even_on_a_half_explored_grid():
    first, again, other = (split_of("FourRooms", 15, 4, 400, seed)[0] for seed in (1, 1, 2))
    assert first == again != other
    assert set(first) == {0, 1, 2, 3}


def test_exploration_takes_exactly_its_steps():
    taken = []
    env = gymnasium.wrappers.TransformReward(
        gymnasium.make("dcsim:FourRooms-v0", size=7), lambda reward: taken.append(reward) or reward
    )
    find_split(env, 4, 777, np.random.default_rng(0))
    assert len(taken) == 777


def test_exploration_finds_the_parts_that_only_a_reset_leads_to():
    env = gymnasium.make("Taxi-v4")
    graph = Graph(env.action_space)
    list(explore(env, graph, 1, np.random.default_rng(0)))
    assert sum(min(tries) > 0 for tries in graph.tries) == 400


def test_rare_transitions_are_dropped():
    """Two rings of 30, whose states leak to their twins 4% of the time."""
    graph = Graph(spaces.Discrete(1))
    for state in range(60):
        graph.number(state)
    for state in range(60):
        for successor in 24 * [state // 30 * 30 + (state + 1) % 30] + [(state + 30) % 60]:
            graph.add(Step(state, 0, 0.0, successor, False))
    rings, rng = 30 * [0] + 30 * [1], np.random.default_rng(0)
    assert cluster(graph, 2, rng).tolist() == rings
    assert cluster(graph, 2, rng, rare=0).tolist() != rings


def test_an_unseen_observation_goes_with_the_nearest():
    split = Split([(0, 0), (10, 0)], np.array([0, 1]))
    assert [split(np.array([4.0, 3])), split((6, 3)), split({"y": 0, "x": 9})] == [0, 1, 1]


def test_what_cannot_be_split_is_named():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="must be Discrete"):
        find_split(gymnasium.make("Pendulum-v1"), 2, 100, rng)
    with pytest.raises(ValueError, match="explore for more steps"):
        find_split(gymnasium.make("dcsim:FourRooms-v0"), 4, 2, rng)


def test_a_common_transition_keeps_its_probability():
    graph = Graph(spaces.Discrete(1))
    here, usually, seldom = map(graph.number, range(3))
    for successor in [usually] * 99 + [seldom]:
        graph.add(Step(here, 0, 0, successor, False))
    assert graph.common_transitions() == {(here, 0, usually): 0.99}
