"""What the learners send each other, seen on the messages themselves."""

import numpy as np
import pytest

from agents.threads import one_thread
from dcsim.learners.ssd_instant import Combiner
from dcsim.model.features import features
from dcsim.runtime.combiner import conduct
from dcsim.runtime.plan import Plan
from dcsim.runtime.site import SiteWorker
from dcsim.runtime.wire.codec import decode, encode
from tests.worlds import BRIEF_LEARNING, scenario


class Tap:
    """Trains inline, and keeps each round's messages and what the sites held after it."""

    def __init__(self, agent, sites=2):
        self.scenario = scenario("thesis", learning=BRIEF_LEARNING, sites__count=sites)
        plan = Plan(scenario=self.scenario, policy=agent, episodes=1, trains=True)
        self.workers = [SiteWorker(plan, site) for site in range(sites)]
        self.up, self.down, self.weights, self.jobs, self.states = [], [], [], [], []
        with one_thread():
            conduct(plan, self.ask, lambda message: None)

    def ask(self, messages):
        replies = [w.handle(decode(encode(m))) for w, m in zip(self.workers, messages, strict=True)]
        if messages[0].subject == "begin":
            self.down.append(messages)
        if messages[0].subject == "finish" and self.workers[0].round is not None:
            self.up.append([decode(encode(reply)) for reply in replies])
            self.look_inside()
        return replies

    def look_inside(self):
        halves = [worker.student.half for worker in self.workers]
        if hasattr(halves[0], "learner"):
            self.weights.append([half.learner.network.flat.copy() for half in halves])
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
    kinds = [{name.split("/")[0] for name in replies[0].arrays} for replies in tap.up]
    assert kinds == [{"results"}] * 3 + [{"results", "weights"}]


def test_subspace_networks_learn_in_stage_1_and_are_frozen_in_stage_2(ssd):
    first, second, third, fourth = np.array(ssd.weights)
    assert (first != second).any(axis=1).all()
    assert np.array_equal(second, third)
    assert np.array_equal(second, fourth)


def test_the_combiners_weights_come_back_and_keep_changing(ssd):
    name = "weights/combiner/layers.2.weight"
    assert [name in messages[1].arrays for messages in ssd.down] == [False] * 3 + [True] * 2 + [
        False
    ]
    assert not np.array_equal(ssd.down[3][1].arrays[name], ssd.down[4][1].arrays[name])


def test_the_two_ends_of_each_crossing_meet_at_the_combiner():
    tap = Tap("ssd", sites=3)
    combiner = Combiner(tap.scenario.config)
    combiner.learn(tap.workers[0].student.rounds[0], [reply.arrays for reply in tap.up[0]], {})
    crosses, joined = np.diff(tap.jobs[0]["origin"]) != 0, combiner.early.held()
    assert np.array_equal(joined.state[:, :-1], tap.states[0][:, :-1][crosses])
    assert np.array_equal(joined.next_state[:, :-1], tap.states[0][:, 1:][crosses])
    assert np.array_equal(joined.reward, tap.jobs[0]["reward"][:, :-1][crosses])
