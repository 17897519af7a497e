"""A policy refuses observations and weights that its compiled code could not read."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest

import dcsim
from agents import frozen
from dcsim.model.simulator import Simulator
from dcsim.policies.weights import WEIGHTS_FILE, weights_file
from tests.worlds import Actions, held_out, network, networks, scenario


def observation(name="Regions", overrides=None):
    env = gymnasium.make_vec(f"dcsim:{name}-v0", 6, overrides=overrides)
    env.reset(seed=0)
    for _ in range(30):
        env.step(0)
    return env.observation


def loaded(folder, played, weights, agent="ssd"):
    (folder / WEIGHTS_FILE).write_bytes(weights_file(weights, {"name": agent}, played))
    return dcsim.load_policy(str(folder), played)


@pytest.mark.parametrize("agent", ["ssd", "dqn", "search"])
@pytest.mark.parametrize(
    ("name", "overrides", "given"),
    [
        ("Regions", {"sites.count": 8}, "8 sites"),
        ("Regions", {"sites.count": 5}, "5 sites"),
        ("Regions", {"sites.count": 2}, "2 sites"),
        ("Regions", {"sites.machines": [2, 3, 3, 4]}, r"4 sites with held jobs on \[2, 3, 3, 4\]"),
        ("Thesis", {"sites.count": 4, "sites.machines": [4, 3, 3, 2]}, "4 sites with instant"),
    ],
)
def test_a_trained_policy_refuses_another_scenario(tmp_path, agent, name, overrides, given):
    regions = scenario("regions")
    policy = loaded(tmp_path, regions, networks(regions.config, agent), agent)
    assert policy.act(observation()).shape == (6,)
    with pytest.raises(dcsim.UserError, match=f"is for 4 sites with held .* was given {given}"):
        policy.act(observation(name, overrides))
    other = dcsim.load_scenario(name.lower(), overrides=overrides)
    with pytest.raises(dcsim.UserError, match=f"was given {given}"):
        Simulator(other).start(held_out(1)).run(policy)


@pytest.mark.parametrize("machines", [[3, 1], [20, 20]])
def test_a_policy_for_instant_jobs_refuses_other_machines(tmp_path, machines):
    thesis = scenario("thesis")
    for policy in (
        loaded(tmp_path, thesis, networks(thesis.config)),
        dcsim.load_policy("optimal", thesis),
    ):
        with pytest.raises(dcsim.UserError, match="was given 2 sites with instant"):
            policy.act(observation("Thesis", {"sites.machines": machines}))


def test_a_heuristic_plays_any_number_of_sites():
    eight = observation(overrides={"sites.count": 8})
    actions = dcsim.load_policy("random", scenario("regions")).act(eight)
    assert actions.tolist() == (eight.draw * 8).astype(int).tolist()


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("site", 4, "a site that"),
        ("site", -1, "a site that"),
        ("site", 0.5, "a site that"),
        ("site", np.nan, "a site that"),
        ("reject", 9, "a reject"),
        ("reject", 0, "a reject"),
        ("draw", 1, "a draw"),
        ("draw", np.nan, "a draw"),
        ("index", -3, "a negative index"),
        ("duration", 0, "cores, a duration"),
        ("cores", np.nan, "a value that is NaN"),
        ("room", np.nan, "a value that is NaN"),
        ("machine_cores", 0, "a site with no cores"),
    ],
)
def test_an_edited_observation_is_refused(field, value, message):
    obs = observation()
    (obs.job_views if field in obs.job_views.dtype.names else obs.site_views)[field][2] = value
    with pytest.raises(dcsim.UserError, match=f"job 2 of the observation has {message}"):
        dcsim.load_policy("random", scenario("regions")).act(obs)


def test_a_hand_made_observation_needs_the_shapes_and_types_but_no_order_in_memory():
    obs, policy = observation(), dcsim.load_policy("least-loaded", scenario("regions"))
    for wrong in (
        replace(obs, site_views=obs.site_views[:2]),
        replace(obs, site_views=obs.site_views[:, :0]),
        replace(obs, site_views=obs.room),
        replace(obs, cpu_pct=obs.cpu_pct.astype(float)),
        replace(obs, job_views=obs.job_views.tolist()),
        np.zeros(34, np.float32),
    ):
        with pytest.raises(dcsim.UserError, match="Observation"):
            policy.act(wrong)
    backwards = replace(obs, site_views=obs.site_views[:, ::-1])
    assert policy.act(backwards).tolist() == backwards.load.argmin(axis=1).tolist()


@pytest.mark.parametrize("action", [5, -1, 0.5])
def test_a_batch_refuses_an_illegal_action(action):
    with pytest.raises(dcsim.UserError, match=f"got .?{action}"):
        Simulator(scenario("regions")).start(held_out(1)).run(Actions(action))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"site1": network(9, 5, 2)}, r"site1 has mean of shape \(9,\), and needs \(8,\)"),
        ({"site1": network(8, 5, 3)}, "site1 has the sizes"),
        ({"site1": network(8, *[2] * 12)}, "1 to 11 layers"),
        ({"site1": network(8, 2) | {"layers.0.weight": np.zeros((8, 2))}}, "layers.0.weight of"),
        ({"site1": network(8, 2) | {"unit": np.zeros(2)}}, "unit of shape"),
        ({"site1": network(8, 2) | {"head": np.array([7])}}, "the head 7"),
        ({"combiner": {"mean": np.zeros(8)}}, "combiner has no scale"),
        ({"site3": {}}, "site3 is missing"),
        ({"site4": network(8, 2)}, "'site4', which nothing"),
    ],
)
def test_weights_of_the_wrong_shape_are_refused(tmp_path, changes, message):
    regions = scenario("regions")
    with pytest.raises(dcsim.UserError, match=f"{tmp_path.name} can't be played: .*{message}"):
        loaded(tmp_path, regions, networks(regions.config) | changes)


def test_too_few_weights_of_a_search_are_refused(tmp_path):
    with pytest.raises(dcsim.UserError, match="needs 32 weights"):
        loaded(tmp_path, scenario("regions"), {"search": {"weights": np.zeros(3)}}, "search")


@pytest.mark.parametrize(("subspace", "size"), [(1, 3), (-1, 3), (0, 2), (0, 4)])
def test_a_walkers_networks_refuse_a_state_that_is_not_theirs(subspace, size):
    packed = frozen.pack([network(3, 2), None], [(3, 2), (2, 2)])
    with pytest.raises(ValueError, match="a state"):
        frozen.best_action(packed, subspace, np.zeros(size, np.float32))
