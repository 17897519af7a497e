"""`Fleet-v0`, and what it shares with `Batch-v0` and `Packing-v0`."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import api_test

import dcsim
from dcsim.envs.aec import DataCenterAECEnv
from dcsim.envs.sb3 import DataCenterVecEnv

GPUS = {"cores": 128, "memory_gib": 768, "gpus": 8, "idle_w": 300, "peak_w": 750, "gpu_w": 350}
SMALL = {
    "Fleet": {
        "warmup": "4h",
        "episode": "3h",
        "arrivals.load": [2, 1.5, 0.5],
        "sites.inventory": [GPUS | {"site": site, "count": 4} for site in "abc"],
    },
    "Batch": {"episode": "1d", "warmup": "0s", "arrivals.load": 1},
    "Packing": {"sites.inventory": [{"count": 8, "cores": 96, "memory_gib": 384, "gpus": 8}]},
}
each_name = pytest.mark.parametrize("name", SMALL)


def make(name, **options):
    return gymnasium.make(f"dcsim:{name}-v0", overrides=SMALL[name], **options).unwrapped


def walk(env, steps):
    """Return all that some steps of allowed actions show, over as many episodes as they take."""
    seen = []
    for step in range(steps):
        (allowed,) = env.action_masks().nonzero()
        features, reward, *ends, _ = env.step(allowed[step % len(allowed)])
        assert features in env.observation_space
        seen.append([*features, reward, any(ends)])
        if any(ends):
            env.reset()
    return np.array(seen)


@each_name
@pytest.mark.filterwarnings("ignore:.*Box observation space m.*infinity")
def test_gymnasium_accepts_it(name):
    check_env(make(name), skip_render_check=True)


@pytest.mark.filterwarnings("ignore::UserWarning")  # its advice on names and on bounds
def test_pettingzoo_accepts_the_fleet():
    api_test(DataCenterAECEnv("fleet", overrides=SMALL["Fleet"]), num_cycles=300)


@each_name
def test_a_copy_goes_on_as_the_original_would_and_leaves_it_alone(name):
    env = make(name)
    env.reset(seed=1)
    walk(env, 30)
    twins = copy.deepcopy(env), pickle.loads(pickle.dumps(env))
    expected = walk(env, 700)
    assert expected[:, -1].any()
    assert len(np.unique(expected, axis=0)) > 300
    for twin in twins:
        np.testing.assert_array_equal(walk(twin, 700), expected)


@pytest.mark.parametrize("name", ["Batch", "Packing"])
def test_misuse_is_refused_and_changes_nothing(name):
    env, untouched = make(name), make(name)
    for call in (lambda: env.step(0), env.action_masks):
        with pytest.raises(ResetNeeded):
            call()
    env.reset(seed=0)
    untouched.reset(seed=0)
    for action in (0.9, np.nan, "1", None, -1, env.action_space.n, 2**70, [0, 1]):
        with pytest.raises(dcsim.UserError, match="action"):
            env.step(action)
    np.testing.assert_array_equal(walk(env, 20), walk(untouched, 20))
    while not any(env.step(0)[2:4]):
        pass
    with pytest.raises(ResetNeeded, match="is over"):
        env.step(0)


@pytest.mark.parametrize(
    ("name", "config", "cause"),
    [("Batch", "fleet", "one site"), ("Batch", "packing", "queued"), ("Packing", "batch", "held")],
)
def test_a_config_of_another_kind_is_refused(name, config, cause):
    with pytest.raises(dcsim.UserError, match=cause):
        gymnasium.make(f"dcsim:{name}-v0", config=config)


@pytest.mark.parametrize("name", ["overflow", "threshold", "greenest-hour"])
def test_a_heuristics_actions_give_what_simulate_does(name):
    env, steps, over = make("Fleet", split="test", reward_parts=True), [], False
    policy, features = dcsim.load_policy(name, env.scenario), dcsim.Features(env.scenario)
    shown, _ = env.reset(seed=0)
    while not over:
        obs = env.observation
        np.testing.assert_array_equal(shown, features(obs)[0])
        np.testing.assert_array_equal(env.action_masks(), obs.legal[0], strict=True)
        action = policy.act(obs)[0]
        shown, reward, _, over, info = env.step(action)
        steps.append({"action": action, "reward": reward} | info["reward_parts"])
    total = {key: sum(step[key] for step in steps) for key in steps[0]}
    result = dcsim.simulate(env.scenario, name, episodes=1)
    assert info["totals"] == {key: result[key] for key in info["totals"]}
    assert total["reward"] == pytest.approx(result["reward"])
    assert total["jobs"] == pytest.approx(0, abs=1e-4)
    assert total["link_cost"] == pytest.approx(-result["link_cost"])
    jobs = result["jobs"]["arrived"]
    assert total["late_penalty"] == pytest.approx(-20 * result["late_share"] * jobs)
    assert total["wait_penalty"] == pytest.approx(-0.01 * result["wait_mean_s"] / 3600 * jobs)
    assert max(step["action"] >= 3 for step in steps) == (name != "overflow")


def test_a_job_that_is_always_held_comes_back_until_its_slack_is_gone():
    env, asked, over = make("Fleet"), {}, False
    env.reset(seed=0)
    while not over:
        obs = env.observation
        assert env.action_masks()[-1] == (obs.slack[0] > 0)
        asked.setdefault((obs.site[0], obs.index[0]), []).append(obs.slack[0])
        over = env.step(3)[3]
    assert {slacks[-1] for slacks in asked.values()} == {0}
    assert {slacks[0] - slacks[1] for slacks in asked.values()} == {6}  # half an hour of ticks


def test_every_form_of_the_fleet_shows_the_same():
    options = {"overrides": SMALL["Fleet"]}
    single, vector = make("Fleet"), gymnasium.make_vec("dcsim:Fleet-v0", 2, **options)
    sb3, agents = DataCenterVecEnv(1, "fleet", **options), DataCenterAECEnv("fleet", **options)
    rng = np.random.default_rng(0)
    single.reset(seed=5)
    vector.reset(seed=[4, 5])
    sb3.seed(5)
    sb3.reset()
    agents.reset(seed=5)
    for _ in range(2):
        over = False
        while not over:
            mask, action = single.action_masks(), rng.integers(4)
            others = vector.action_masks()[1], *sb3.env_method("action_masks")
            assert all((each == mask).all() for each in (*others, agents.last()[4]["action_mask"]))
            features, reward, _, over, _ = single.step(action)
            in_vector, in_sb3 = vector.step(np.array([0, action])), sb3.step(np.array([action]))
            agents.step(action)
            paid = in_vector[1][1], in_sb3[1][0], sum(agents.rewards.values())
            assert paid == pytest.approx([reward] * 3, rel=1e-6, abs=1e-9)
            assert (in_vector[3][1], in_sb3[2][0]) == (over, over)
            shown = in_vector[0][1], in_sb3[3][0].get("terminal_observation", in_sb3[0][0])
            assert all((each == features).all() for each in shown)
            assert over or (agents.last()[0] == features).all()
        single.reset()
        vector.step(np.array([0, 0]))
        agents.reset()


def test_the_fleets_features_are_near_1():
    env = gymnasium.make("dcsim:Fleet-v0", overrides={"warmup": "12h"}).unwrapped
    env.reset(seed=0)
    features = np.array([env.step(step % 4)[0] for step in range(8000)])
    largest = np.abs(features).max(axis=0)
    assert largest.max() < 6
    assert largest[largest > 0].min() > 0.05
