import numpy as np
import pytest
from gymnasium.spaces import Discrete
from scipy.optimize import linear_sum_assignment

from agents.decomposition import Graph, Step, find_split
from dcsim.envs.gridworlds import FourRooms, RoomMaze


@pytest.mark.parametrize(("world", "rooms"), [(RoomMaze(35), 2), (FourRooms(21), 4)])
def test_the_split_recovers_the_rooms(world, rooms):
    split = find_split(world, rooms, 2 * world.successors.size, np.random.default_rng(0))
    overlap = np.zeros((rooms, rooms))
    np.add.at(overlap, (list(map(split, world.observations)), world.rooms), 1)
    assert overlap[linear_sum_assignment(-overlap)].sum() >= 0.95 * len(world.rooms)
    assert split(np.array([-3.0, -3.0])) == split(world.observations[0])


def test_rare_transitions_are_dropped():
    graph = Graph(Discrete(1))
    here, usually, seldom = map(graph.number, range(3))
    for successor in [usually] * 99 + [seldom]:
        graph.add(Step(here, 0, 0, successor, False))
    assert graph.common_transitions() == {(here, 0, usually): 0.99}
