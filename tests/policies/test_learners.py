"""What the learners send each other, seen on the messages themselves."""

import numpy as np
import pytest

from agents.threads import one_thread
from dcsim.learners.ssd_instant import InstantCombiner
from dcsim.learners.table import parse_policy
from dcsim.model.features import features
from dcsim.policies.spec import Context
from dcsim.runtime.centers import CenterPlan
from dcsim.runtime.messages import Begin, Message, Outcomes
from dcsim.runtime.site import Site
from dcsim.runtime.wire.codec import decode, encode
from tests.worlds import BRIEF_LEARNING, scenario


def carried(message):
    return decode(encode(message), Message)


class Tap:
    """Trains inline, and keeps each round's messages and what the sites held after it."""

    def __init__(self, agent, sites=2):
        self.scenario = scenario("thesis", learning=BRIEF_LEARNING, sites__count=sites)
        plan = CenterPlan(scenario=self.scenario, policy=parse_policy(agent))
        self.workers = [
            Site(Context(self.scenario, n), plan.policy, False, None) for n in range(sites)
        ]
        self.up, self.down, self.weights, self.jobs, self.states = [], [], [], [], []
        with one_thread():
            plan.conduct(self.ask, lambda event: None)

    def ask(self, messages):
        replies = [w.handle(carried(m)) for w, m in zip(self.workers, messages, strict=True)]
        if isinstance(messages[0], Begin):
            self.down.append(messages)
        if isinstance(messages[0], Outcomes) and self.workers[0].round is not None:
            self.up.append(list(map(carried, replies)))
            self.look_inside()
        return replies

    def look_inside(self):
        parts = [worker.part for worker in self.workers]
        if hasattr(parts[0], "learner"):
            self.weights.append([part.learner.network.flat.copy() for part in parts])
        batches = [worker.batch for worker in self.workers]
        jobs = np.concatenate([batch.own_jobs for batch in batches])
        seen = [batch.observation(np.arange(batch.own_count)) for batch in batches]
        states = np.concatenate([features(obs, self.scenario.config) for obs in seen])
        order = np.lexsort((jobs["tick"], jobs["episode"]))[: 2 * 360]
        self.jobs.append(jobs[order].reshape(2, 360))
        self.states.append(states[order].reshape(2, 360, -1))

    def sent(self, index):
        """Return the bytes of everything that went either way with a round's learning."""
        return b"".join(map(encode, self.up[index] + self.down[index + 1]))

    def ends_of_crossings(self, index):
        crosses = np.diff(self.jobs[index]["origin"]) != 0
        return np.pad(crosses, [(0, 0), (0, 1)]) | np.pad(crosses, [(0, 0), (1, 0)])


@pytest.fixture(scope="module")
def ssd():
    return Tap("ssd")


def test_ssd_sends_the_states_of_crossings_and_no_within_site_observation(ssd):
    sent = b"".join(ssd.sent(index) for index in range(4))
    for index in range(4):
        states, crossing = ssd.states[index], ssd.ends_of_crossings(index)
        assert all(state.tobytes() in sent for state in states[crossing])
        assert not any(state.tobytes() in sent for state in states[~crossing])


def test_dqn_ships_every_observation():
    dqn = Tap("dqn")
    sent = dqn.sent(0)
    assert all(state.tobytes() in sent for state in dqn.states[0].reshape(720, -1))


def test_independent_sends_only_its_final_weights():
    tap = Tap("independent")
    kinds = [{kind for kind, _ in replies[0].payload()} for replies in tap.up]
    assert kinds == [{"results"}] * 3 + [{"results", "weights"}]


def test_subspace_networks_learn_in_stage_1_and_are_frozen_in_stage_2(ssd):
    first, second, third, fourth = np.array(ssd.weights)
    assert (first != second).any(axis=1).all()
    assert np.array_equal(second, third)
    assert np.array_equal(second, fourth)


def test_the_combiners_weights_come_back_and_keep_changing(ssd):
    name = "weights/combiner/layers.2.weight"
    came = [name in messages[1].weights for messages in ssd.down]
    assert came == [False] * 3 + [True] * 2 + [False]
    assert not np.array_equal(ssd.down[3][1].weights[name], ssd.down[4][1].weights[name])


def test_the_two_ends_of_each_crossing_meet_at_the_combiner():
    tap = Tap("ssd", sites=3)
    combiner = InstantCombiner(Context(tap.scenario))
    combiner.learn(tap.workers[0].rounds[0], [reply.sent for reply in tap.up[0]], {})
    crosses, joined = np.diff(tap.jobs[0]["origin"]) != 0, combiner.early.held()
    assert np.array_equal(joined.state[:, :-1], tap.states[0][:, :-1][crosses])
    assert np.array_equal(joined.next_state[:, :-1], tap.states[0][:, 1:][crosses])
    assert np.array_equal(joined.reward, tap.jobs[0]["reward"][:, :-1][crosses])
