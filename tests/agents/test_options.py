import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from agents.options import Automaton, Option, Settings, SmdpAgent, discover
from agents.options.discovery import END
from agents.options.smdp import smdp_update
from dcsim.envs.gridworlds import FourRooms

PESSIMISTIC = Settings(learning_rate=1, epsilon=0.2, initial_reward=-1)


class Corridor(gymnasium.Env):
    """0 -> 1 -> 2 -> 3 with one action, paying 1, 2 and 4."""

    action_space, observation_space = spaces.Discrete(1), spaces.Discrete(4)

    def __init__(self, terminates):
        self.terminates = terminates

    def reset(self, *, seed=None, options=None):
        self.cell = 0
        return 0, {}

    def step(self, action):
        self.cell += 1
        over = self.cell == 3
        return self.cell, 2 ** (self.cell - 1), over and self.terminates, over, {}


def four_rooms(size=11):
    return gymnasium.make("dcsim:FourRooms-v0", size=size)


def is_optimal(agent, size=11):
    world = four_rooms(size).unwrapped
    actions = np.array([agent.act(observation) for observation in world.observations])
    return world.expected_return(actions) >= (
        0.99 * world.optimal_return() + 0.01 * world.random_return()
    )


@pytest.fixture(scope="module")
def found():
    return discover([four_rooms()], 4, np.random.default_rng(0))


def test_equation_1_by_hand():
    settings = Settings(discount=0.5, learning_rate=0.25)
    assert smdp_update(8, 3, 3, 16, settings) == 0.75 * 8 + 0.25 * (3 + 16 / 8) == 7.25


@pytest.mark.parametrize(("terminates", "expected"), [(True, [3, 4, 4]), (False, [5, 8, 12])])
def test_an_option_is_credited_along_its_path(terminates, expected):
    """From 0 it earns 1 + 2/2 + 4/4 and, unless the episode has ended, 16/8 after that."""
    option = Option(0, 1, {(0,): 0, (1,): 0, (2,): 0}, frozenset({((2,), (3,))}))
    settings = Settings(discount=0.5, learning_rate=1, epsilon=0, initial_reward=8)
    agent = SmdpAgent(Corridor(terminates), settings, np.random.default_rng(0), lambda _: [option])
    agent.values[0,] = {0: 0, option: 1}
    agent.train(3)
    assert [agent.values[cell,][option] for cell in range(3)] == expected


def test_a_room_offers_its_two_doors_and_the_last_one_also_the_goal(found):
    automaton = Automaton(found)
    first, right, below, last = (found.clusters[c] for c in [(0, 0), (10, 0), (0, 10), (9, 9)])
    assert {option.target for option in automaton.useful((0, 0))} == {right, below}
    assert {option.target for option in automaton.useful((9, 9))} == {right, below, END}
    assert {option.source for option in found.startable((0, 0))} == {first, right, below, last}
    assert automaton.useful((99, 99)) == []


def test_every_option_stops_at_its_passage(found):
    env = four_rooms()
    for option in found.options:
        state = successor = tuple(env.reset()[0])
        for _ in range(40):
            observation, _, ended, _, _ = env.step(option.policy[successor])
            state, successor = successor, tuple(observation)
            if option.stops(state, successor):
                break
        assert found.clusters[state] == option.source
        assert (END if ended else found.clusters[successor]) == option.target


def test_the_controller_is_optimal_on_four_rooms_before_flat_q_learning(found):
    rng = np.random.default_rng(0)
    agent = SmdpAgent(four_rooms(), PESSIMISTIC, rng, Automaton(found).useful)
    assert not is_optimal(agent)
    agent.train(2000 - found.steps)
    assert is_optimal(agent)

    flat = SmdpAgent(four_rooms(), Settings(learning_rate=1, epsilon=0.01), rng)
    flat.train(2000)
    assert not is_optimal(flat)
    flat.train(10_000)
    assert is_optimal(flat)


def test_replaying_discovery_is_enough_on_a_deterministic_grid(found):
    agent = SmdpAgent(four_rooms(), PESSIMISTIC, np.random.default_rng(0))
    agent.replay(found.graph)
    assert max(agent.values[0, 0].values()) == pytest.approx(-(1 - 0.95**20) / 0.05)
    assert is_optimal(agent)


def test_agents_share_the_work_of_discovery(found):
    shared = discover([four_rooms() for _ in range(4)], 4, np.random.default_rng(0))
    assert shared.clusters.keys() == found.clusters.keys()
    assert shared.steps / 4 < found.steps / 2
    offer = Automaton(shared).useful
    for seed in range(4):
        agent = SmdpAgent(four_rooms(), PESSIMISTIC, np.random.default_rng(seed), offer)
        agent.train(1500)
        assert is_optimal(agent)


def test_the_controller_crosses_a_slippery_lake():
    rng, env = np.random.default_rng(0), gymnasium.make("FrozenLake-v1")
    offer = Automaton(discover([env], 2, rng, tries=20)).useful
    agent = SmdpAgent(env, Settings(discount=0.99, learning_rate=0.1, epsilon=0.2), rng, offer)
    agent.train(40_000)
    won = 0
    for seed in range(100):
        (observation, _), ended, cut = env.reset(seed=seed), False, False
        while not (ended or cut):
            observation, reward, ended, cut, _ = env.step(agent.act(observation))
        won += reward
    assert won > 40  # a random walk wins about once in 100


def test_a_discount_of_one_is_refused():
    with pytest.raises(ValueError, match="discount < 1"):
        Settings(discount=1)


def test_the_controller_is_optimal_on_four_rooms_with_a_graph_that_agents_share():
    rng, world = np.random.default_rng(0), FourRooms(11)
    alone, shared = (discover([FourRooms(11) for _ in range(n)], 4, rng) for n in (1, 3))
    assert shared.clusters.keys() == alone.clusters.keys()
    assert shared.steps / 3 < alone.steps
    agent = SmdpAgent(world, Settings(0.95, 1, 0.2, -1), rng, Automaton(shared).useful)
    agent.train(5000)
    actions = np.array(list(map(agent.act, world.observations)))
    assert world.expected_return(actions) == world.optimal_return()
