import copy

import numpy as np
import pytest
import torch

from agents.errors import DivergedError
from agents.heads import ADVANTAGES, PLAIN, RESIDUAL
from agents.learner import QLearner
from agents.network import QNetwork
from agents.schedule import Round
from agents.settings import Settings
from agents.transitions import Transitions


def a_round(updates, rate):
    return Round(0, range(1), 1, False, False, epsilon=0, updates=updates, rate=rate)


def transitions(*columns):
    return Transitions(*(np.array(column, np.float32) for column in columns))


def table(values):
    """A network whose Q-values in the one-hot state i are values[i]."""
    network = QNetwork((len(values), len(values[0])), np.random.default_rng(0))
    network.flat[:] = [*np.transpose(values).ravel(), *np.zeros(len(values[0]))]
    return network


@pytest.mark.parametrize(
    ("discount", "bonus", "double_q", "target"),
    [
        (0.5, [0, 0], False, 1 + 0.5 * 8),  # the target network's best
        (0.5, [0, 0], True, 1 + 0.5 * 6),  # its value of the online network's best
        (0.5, [0, -np.inf], False, 1 + 0.5 * 6),  # the best that is legal
        (0.5, [3, 0], False, 1 + 0.5 * (3 + 6)),  # with what the next action is known to earn
        (0.0, [0, 0], False, 1),  # the task ended
    ],
)
def test_td_target_by_hand(discount, bonus, double_q, target):
    settings = Settings(standardise=False, double_q=double_q, target_updates=100)
    learner = QLearner(table([[9, 2], [7, 3]]), [4], settings)
    learner.optimiser.target[:] = table([[20, 30], [6, 8]]).flat
    learner.updates = 1  # between two copies to the target network
    learner.replay.add(transitions([[1, 0]], [1], [1], [discount], [[0, 1]], [bonus]))
    assert learner.learn(a_round(1, 1e-3), np.random.default_rng(0)) == (2 - target) ** 2


@pytest.mark.parametrize("head", [PLAIN, RESIDUAL, ADVANTAGES])
@pytest.mark.parametrize(("double_q", "target_updates"), [(False, 1), (True, 4)])
def test_updates_agree_with_autograd_and_adam(head, double_q, target_updates):
    rng = np.random.default_rng(1)
    data = transitions(
        rng.normal(3, 2, (200, 5)),
        rng.integers(3, size=200),
        rng.normal(size=200),
        rng.choice([0, 0.9], 200),
        rng.normal(3, 2, (200, 5)),
        np.c_[rng.normal(size=200), rng.choice([0, -np.inf], (200, 2))],
    )
    network = QNetwork((5, 16, 9, 3), rng, head)
    reference = copy.deepcopy(network)
    reference.standardise(data.state, data.reward)
    learner = QLearner(network, [32], Settings(double_q=double_q, target_updates=target_updates))
    learner.replay.add(data)
    learner.learn(a_round(20, 1e-2), np.random.default_rng(2))

    adam = torch.optim.Adam(reference.parameters(), 1e-2)
    for step, rows in enumerate(learner.replay.sample(np.random.default_rng(2), 20)):
        if step % target_updates == 0:
            target = copy.deepcopy(reference)
        state, action, reward, discount, after, bonus = map(torch.tensor, data.take(rows))
        with torch.no_grad():
            choosing = (reference if double_q else target)(after) + bonus
            goal = reward + discount * (target(after) + bonus)[range(32), choosing.argmax(1)]
        adam.zero_grad()
        torch.nn.functional.mse_loss(reference(state)[range(32), action.long()], goal).backward()
        adam.step()

    for ours, theirs in zip(network.parameters(), reference.parameters(), strict=True):
        torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-3)


def test_values_converge_to_the_discounted_return():
    learner = QLearner(QNetwork((1, 8, 1), np.random.default_rng(0)), [8], Settings())
    learner.replay.add(transitions([[1]], [0], [1], [0.75], [[1]], [[0]]))
    learner.learn(a_round(2500, 1e-2), np.random.default_rng(0))
    assert learner.network.values(np.ones((1, 1))) == pytest.approx(4, abs=0.01)


def test_divergence_is_an_error():
    learner = QLearner(QNetwork((1, 8, 1), np.random.default_rng(0)), [8], Settings())
    learner.replay.add(transitions([[1]], [0], [3e38], [0], [[1]], [[1]]))
    with pytest.raises(DivergedError, match="diverged"):
        learner.learn(a_round(3, 1e-2), np.random.default_rng(0))
