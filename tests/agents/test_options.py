import numpy as np

from agents.options import Automaton, Settings, SmdpAgent, discover
from agents.options.smdp import smdp_update
from dcsim.envs.gridworlds import FourRooms


def test_equation_1_by_hand():
    settings = Settings(discount=0.5, learning_rate=0.25)
    assert smdp_update(8, 2, steps=3, best=16, settings=settings) == 0.75 * 8 + 0.25 * (2 + 16 / 8)


def test_each_of_a_clusters_options_leads_through_its_passage():
    world = FourRooms(11)
    found = discover([world], 4, np.random.default_rng(0))
    start = (0.0, 0.0)
    useful = Automaton(found).useful(start)
    assert len(useful) == 2 < len(found.startable(start))
    for option in useful:
        state, stopped = tuple(world.reset()[0].tolist()), False
        while not stopped:
            before, state = state, tuple(world.step(option.policy[state])[0].tolist())
            stopped = option.stops(before, state)
        assert found.clusters[state] == option.target != option.source


def test_the_controller_is_optimal_on_four_rooms_with_a_graph_that_agents_share():
    rng, world = np.random.default_rng(0), FourRooms(11)
    alone, shared = (discover([FourRooms(11) for _ in range(n)], 4, rng) for n in (1, 3))
    assert shared.clusters.keys() == alone.clusters.keys()
    assert shared.steps / 3 < alone.steps
    agent = SmdpAgent(world, Settings(0.95, 1, 0.2, -1), rng, Automaton(shared).useful)
    agent.train(5000)
    actions = np.array(list(map(agent.act, world.observations)))
    assert world.expected_return(actions) == world.optimal_return()
