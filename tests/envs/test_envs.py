import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import api_test, seed_test

import dcsim
from dcsim.envs.aec import DataCenterAECEnv

IDS = ["dcsim:Thesis-v0", "dcsim:Regions-v0"]
SHORT = {"warmup": "0s", "episode": "30m"}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", IDS)
def test_check_env(name):
    check_env(gymnasium.make(name).unwrapped)


@pytest.mark.parametrize("name", IDS)
def test_stable_baselines_trains_on_it(name):
    from stable_baselines3 import DQN

    model = DQN("MlpPolicy", gymnasium.make(name, overrides=SHORT), learning_starts=50, seed=0)
    before = model.policy.parameters_to_vector()
    model.learn(400)
    assert len(model.ep_info_buffer) >= 2
    assert not np.array_equal(before, model.policy.parameters_to_vector())


@pytest.mark.parametrize("name", IDS)
def test_the_vector_environment_plays_the_episodes_of_the_single_one(name):
    def policy(features):
        return (features[..., 0] * 1000).astype(int) % 2

    vector = gymnasium.make_vec(name, 3, overrides=SHORT)
    features, running, returns = vector.reset(seed=5)[0], np.zeros(3), []
    while len(returns) < 12:
        features, rewards, terminated, truncated, _ = vector.step(policy(features))
        assert features in vector.observation_space
        assert not terminated.any()
        running += rewards
        returns += running[truncated].tolist()
        running[truncated] = 0

    single, expected = gymnasium.make(name, overrides=SHORT), []
    for episode in range(15):
        features, info = single.reset(seed=5, options={"episode": episode})
        while not info:
            features, _, _, _, info = single.step(policy(features))
        expected.append(info["totals"]["reward"])
    assert len(set(np.round(returns, 3))) == len(returns)
    assert set(np.round(returns, 3)) <= set(np.round(expected, 3))


def test_an_illegal_action_is_refused():
    env = gymnasium.make("dcsim:Thesis-v0").unwrapped
    env.reset(seed=0)
    with pytest.raises(dcsim.UserError, match="from 0 to 1"):
        env.step(2)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("config", ["thesis", "regions"])
def test_pettingzoo_api(config):
    api_test(DataCenterAECEnv(config, overrides=SHORT), num_cycles=300)
    seed_test(lambda: DataCenterAECEnv(config, overrides=SHORT), num_cycles=50)


def test_each_agent_earns_its_sites_reward():
    env = DataCenterAECEnv(split="test", overrides={"episode": "2h"})
    env.reset(seed=0)
    earned = dict.fromkeys(env.agents, 0)
    for agent in env.agent_iter():
        _, reward, _, truncated, _ = env.last()
        earned[agent] += reward
        env.step(None if truncated else 0)
    sites = dcsim.simulate(env.scenario, "local", episodes=1)["sites"]
    assert list(earned.values()) == pytest.approx([site["reward"] for site in sites])
