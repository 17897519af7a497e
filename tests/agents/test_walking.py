from itertools import groupby

import numpy as np
import pytest
from gymnasium import spaces

from agents.heads import RESIDUAL
from agents.inputs import Inputs
from agents.network import QNetwork
from agents.settings import GymSettings
from agents.walking import Greedy, walk
from dcsim.envs.gridworlds import RoomMaze


def test_binned_inputs_by_hand():
    inputs = Inputs(spaces.Box(np.float32([0, -1]), np.float32([8, 1])), bins=4)
    assert inputs([2, 1]).tolist() == [-1, 2, 0, 1, 0, 0, 0, 0, 0, 1]
    assert inputs([-4, 0]).tolist() == [-4, 0, 1, 0, 0, 0, 0, 0, 1, 0]  # out of bounds
    with pytest.raises(ValueError, match="needs bounded observations"):
        Inputs(spaces.Box(0, np.inf, (2,)), bins=4)


@pytest.mark.parametrize("longest", [1, 9])
def test_a_random_action_lasts_half_the_longest_on_average(longest):
    env, rngs = RoomMaze(200), np.random.default_rng(0).spawn(3)
    policy = Greedy(env, lambda observation: 0, [None], None, GymSettings())
    actions = walk(env, policy, rngs, 1, 0.9, exploration_steps=longest).steps.action
    redrawn = 4 / 3  # one draw in four is the same action again
    mean = len(actions) / len(list(groupby(actions)))
    assert mean == pytest.approx((1 + longest) / 2 * redrawn, rel=0.1)


def test_a_combiner_that_reads_the_state_acts_as_its_network_says():
    env, rng = RoomMaze(9), np.random.default_rng(0)
    states = Inputs(env.observation_space, 3).of_rows(env.observations)
    network, combiner = QNetwork((8, 6, 4), rng), QNetwork((12, 6, 4), rng, RESIDUAL)
    combiner.flat[:] = rng.normal(size=combiner.flat.size)
    best = combiner.values(np.hstack([network.values(states), states])).argmax(axis=1)
    settings = GymSettings(input_bins=3, combiner_reads="values-and-state")
    policy = Greedy(env, lambda observation: 0, [network.weights()], combiner.weights(), settings)
    assert len(set(best)) > 1
    assert list(map(policy, env.observations)) == best.tolist()
    assert policy.for_states(env.observations, 0 * env.rooms).tolist() == best.tolist()
