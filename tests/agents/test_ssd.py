import numpy as np
import pytest

from agents import frozen, ssd
from agents.heads import ADVANTAGES, PLAIN, RESIDUAL
from agents.network import QNetwork
from agents.replay import Replay
from agents.schedule import exploration, plan_rounds
from agents.settings import Settings
from agents.transitions import Steps, chain, empty_transitions


def numbered(rewards, inputs=2, actions=2):
    batch = empty_transitions(len(rewards), inputs, actions)
    batch.reward[:] = rewards
    return batch


def test_a_batch_has_b_over_k_from_each_subspace_and_b_c_crossings():
    settings = Settings(batch=256, crossing_batch=5)
    replay = ssd.combining_learner(ssd.Problem(7, 2, 4), settings, np.random.default_rng(0)).replay
    for part, size in enumerate([1000, 10, 300, 1, 2]):
        replay.add(numbered([part] * size), part)
    for rows in replay.sample(np.random.default_rng(0), 3):
        assert np.bincount(replay.data.reward[rows].astype(int)).tolist() == [64, 64, 64, 64, 5]


def test_a_full_part_forgets_its_oldest_and_leaves_the_others_alone():
    replay = Replay([1, 1], 3, 2, 2)
    replay.add(numbered([9]), 1)
    for rewards in ([1, 2], [3, 4]):
        replay.add(numbered(rewards))
    assert sorted(replay.held(0).reward) == [2, 3, 4]
    replay.add(numbered([5, 6, 7, 8]))
    assert sorted(replay.held(0).reward) == [6, 7, 8]
    assert replay.held(1).reward.tolist() == [9]


def test_returns_stop_where_the_chain_breaks():
    steps = Steps(
        state=np.arange(5.0)[:, None],
        bonus=np.zeros((5, 1)),
        action=np.zeros(5),
        reward=np.array([1, 10, 100, 1000, 10_000]),
        discount=np.array([0.5, 0.25, 0.5, 0.5, 0.5]),
        continues=np.array([True, True, False, True, False]),
    )
    batch = chain(steps, 3)
    assert batch.state.ravel().tolist() == [0, 1, 3]
    assert batch.reward.tolist() == [1 + 0.5 * 10, 10, 1000]
    assert batch.discount.tolist() == [0.125, 0.25, 0.5]
    assert batch.next_state.ravel().tolist() == [2, 2, 4]


def test_the_combining_network_starts_as_the_identity():
    learner = ssd.combining_learner(ssd.Problem(7, 3, 2), Settings(), np.random.default_rng(0))
    values = np.array([[1, -2, 300]], np.float32)
    assert np.array_equal(learner.network.values(values), values)


def test_each_end_of_a_crossing_is_valued_by_its_own_subspace():
    rng = np.random.default_rng(0)
    networks = [QNetwork((2, 4, 2), rng) for _ in range(3)]
    batch = numbered([0])._replace(state=np.ones((1, 2)), next_state=np.full((1, 2), 2.0))
    valued = ssd.as_values(batch, networks, np.array([2]), np.array([1]))
    assert np.array_equal(valued.state, networks[2].values(batch.state))
    assert np.array_equal(valued.next_state, networks[1].values(batch.next_state))


@pytest.mark.parametrize("subspaces", [2, 8])
def test_dqn_has_as_many_parameters_as_ssd(subspaces):
    problem, settings, rng = ssd.Problem(12, 2, subspaces), Settings(), np.random.default_rng(0)

    def size(learner):
        return sum(parameter.numel() for parameter in learner.network.parameters())

    whole = subspaces * size(ssd.subspace_learner(problem, settings, rng))
    whole += size(ssd.combining_learner(problem, settings, rng))
    dqn = ssd.dqn_learner(problem, ssd.ssd_parameters(problem, settings), settings, rng)
    assert size(dqn) == pytest.approx(whole, rel=0.015)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("double-start", [1, 0.5, 0.7, 0.4, 0.05]),
        ("linear", [1, 0.5, 0.2, 0.05, 0.05]),
        ("exponential", [1, 0.05, 0.05, 0.05, 0.05]),
    ],
)
def test_exploration_follows_the_thesis(schedule, expected):
    settings = Settings(exploration=schedule)
    epsilons = [exploration(settings, episode, restart=80) for episode in (0, 50, 80, 110, 190)]
    assert epsilons == pytest.approx(expected)


def test_the_combiner_learns_after_n_episodes_and_acts_after_t_more():
    settings = Settings(episodes=12, stage1_episodes=5, handover_episodes=3, round_episodes=3)
    rounds = [(r.episodes[0], r.stage, r.combined) for r in plan_rounds(settings, two_stages=True)]
    assert rounds == [(0, 1, False), (3, 1, False), (5, 2, False), (8, 2, True), (11, 2, True)]
    assert {(r.stage, r.combined) for r in plan_rounds(settings, two_stages=False)} == {(1, False)}


@pytest.mark.parametrize(
    ("sizes", "head"), [((12, 50, 50, 2), PLAIN), ((3, 2, 3), RESIDUAL), ((2, 5, 3), ADVANTAGES)]
)
def test_a_packed_network_gives_the_values_of_the_module(sizes, head):
    rng = np.random.default_rng(0)
    network, states = QNetwork(sizes, rng, head), rng.normal(5, 3, (10, sizes[0]))
    network.flat[:] = rng.normal(0, 0.3, network.flat.size)
    network.standardise(states, np.array([0, 3.0]))
    packed = frozen.pack([None, network.weights()], [(sizes[0], sizes[-1])] * 2)[1]
    for state, values in zip(states, network.values(states), strict=True):
        frozen.inputs(packed)[:] = state
        assert frozen.evaluate(packed) == pytest.approx(values, abs=1e-4)
