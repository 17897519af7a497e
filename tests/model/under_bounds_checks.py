"""What `test_bounds.py` runs, in a process whose compiled code checks every index."""

import sys
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcsim import Context, RunError, UserError, load_policy, load_scenario
from dcsim.envs.vector import DataCenterVectorEnv
from dcsim.learners.acting import learned_rule
from dcsim.learners.search import PriceSearch
from dcsim.model.cluster.records import CLUSTER_JOB
from dcsim.model.policy import Rule
from dcsim.model.records import JOB, JOB_VIEW, REPORT
from dcsim.model.simulator import Simulator
from dcsim.scenario.config_tables import PLACEMENTS
from tests.cluster.cases import as_written, random_case, scenario_of, start, wide_case
from tests.model.test_properties import configs
from tests.peers import run_with, setting
from tests.worlds import held_out, networks, scenario

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")

instant = st.lists(st.integers(1, 4), min_size=2, max_size=5).map(
    lambda machines: {"sites.count": len(machines), "sites.machines": machines, "episode": "30m"}
)
settings_ = st.tuples(st.just("regions"), configs()) | st.tuples(st.just("thesis"), instant)
agents = st.sampled_from(["ssd", "dqn", "search"])
values = st.sampled_from([-(2**31), -2, -1, 0, 1, 2, 3, 4, 5, 47, 48, 1000, 2**31 - 1])


def rule_of(agent, played, epsilon=0):
    weights, context = networks(played.config, agent), Context(played)
    if agent == "search":
        return PriceSearch().policy(context, weights, None)
    return learned_rule(weights, context, epsilon)


def one_site_too_far(job, sites, cpu, given, networks):
    return int(sites[len(sites)].room > 0)


def test_a_stray_read_is_caught(monkeypatch):
    regions = scenario("regions", episode="10m")
    batch = Simulator(regions).start(held_out(1))
    batch.world = batch.world._replace(held=batch.world.held[:, :-1].copy())
    with pytest.raises(IndexError):
        batch.run(load_policy("random", regions))

    swallowed = []  # a rule is a C callback, which can't raise
    monkeypatch.setattr(sys, "unraisablehook", lambda event: swallowed.append(event.exc_type))
    Simulator(regions).start(held_out(1)).run(Rule(one_site_too_far))
    assert IndexError in swallowed


@settings(max_examples=40)
@given(settings_, agents, st.sampled_from([0, 0.5]))
def test_any_scenario_under_a_learner(where, agent, epsilon):
    played = load_scenario(where[0], overrides=where[1])
    batch = Simulator(played).start(held_out(2), keep_views=True, keep_log=True)
    batch.run(rule_of(agent, played, epsilon))
    assert batch.tally()[0]["jobs"].sum() == np.sum(batch.own_jobs["tick"] >= 0)


@settings(max_examples=40)
@given(settings_, settings_, agents, st.sampled_from(JOB_VIEW.names), values)
def test_any_action_and_any_observation(where, elsewhere, agent, field, value):
    env = DataCenterVectorEnv(2, where[0], overrides=where[1])
    env.reset(seed=0)
    for actions in np.random.default_rng(0).integers(-1, 7, (150, 2)):
        with suppress(UserError):
            env.step(actions)
    obs = env.observation
    obs.job_views[field][1] = value
    for played in (env.scenario, load_scenario(elsewhere[0], None, elsewhere[1])):
        with suppress(UserError):
            actions = rule_of(agent, played).act(obs)
            assert all(map(env.single_action_space.contains, actions))


@settings(max_examples=80)
@given(
    settings_,
    st.sampled_from(
        [("mail", "offloads", name) for name in JOB.names]
        + [("mail", "reports", name) for name in REPORT.names[:3]]
        + [("finish", "outcomes", name) for name in JOB.names]
    ),
    values,
)
def test_any_mail(where, change, value):
    with suppress(RunError):
        run_with(load_scenario(where[0], overrides=where[1]), "random", setting(*change, value))


def cluster_batch(case, folder):
    played = scenario_of(case, folder)
    policy = as_written(case, played)
    return start(case, played, policy, keep_views=True, keep_log=True), policy


def test_a_stray_read_deep_in_a_cluster_is_caught(tmp_path):
    batch, policy = cluster_batch(random_case(4), tmp_path)
    batch.cluster = batch.cluster._replace(nodes=batch.cluster.nodes[:-9].copy())
    with pytest.raises(IndexError):
        batch.run(policy)


@pytest.mark.parametrize("seed", range(28))
def test_any_cluster(seed, tmp_path):
    case = random_case(5 * seed + 4, queued=seed % 4 > 0) if seed < 21 else wide_case(5 * seed + 4)
    batch, policy = cluster_batch(replace(case, placement=PLACEMENTS[seed % 7]), tmp_path)
    batch.run(policy)
    assert batch.tally()[0]["jobs"].sum() == len(case.jobs)


@pytest.mark.parametrize("field", CLUSTER_JOB.names)
def test_any_queued_job_in_the_mail(field, tmp_path):
    played = scenario_of(random_case(9, least_sites=2), tmp_path)
    for value in np.array([-(2**31), -1, 0, 1000, 2**31 - 1]).astype(CLUSTER_JOB[field]):
        with suppress(RunError):
            run_with(played, "remote+easy+fgd", setting("mail", "offloads", field, value), 1)
