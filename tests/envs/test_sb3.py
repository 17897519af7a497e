"""Training with Stable-Baselines3, and its models as policies."""

import gymnasium
import numpy as np
import pytest
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import VecNormalize

from agents.threads import one_thread
from dcsim import Features, UserError, load_policy, load_scenario, simulate
from dcsim.envs.sb3 import DataCenterVecEnv

SHORT = {"warmup": "5m", "episode": "15m", "sites.machines": 2, "arrivals.load": 2}
SETS = [f"--set={key}={value}" for key, value in SHORT.items()]


def single(**options):
    return gymnasium.make("dcsim:Regions-v0", overrides=SHORT, **options).unwrapped


def trained(env, seed=0, policy="MlpPolicy"):
    small = {"n_steps": 64, "n_epochs": 1, "policy_kwargs": {"net_arch": [8]}}
    with one_thread():
        return PPO(policy, env, seed=seed, **small).learn(512)


def earnings(model, episodes, masked=False):
    """Return what a model earns in each test episode of the Gymnasium environment."""
    env, rewards, actions = single(split="test"), np.zeros(episodes), set()
    for episode in range(episodes):
        features, over = env.reset(seed=0, options={"episode": episode})[0], False
        while not over:
            masks = {"action_masks": env.action_masks()} if masked else {}
            action = model.policy.predict(features, deterministic=True, **masks)[0]
            features, reward, _, over, _ = env.step(action)
            rewards[episode] += reward
            actions.add(int(action))
    assert len(actions) > 1
    return rewards


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    agents = {
        folder / f"{name}.zip": trained(DataCenterVecEnv(4, overrides=SHORT), seed)
        for seed, name in enumerate("abc")
    }
    for file, model in agents.items():
        model.save(file)
    return agents


def test_each_copy_plays_as_a_single_environment_and_restarts_in_the_same_step():
    vector = DataCenterVecEnv(2, overrides=SHORT, reward_parts=True)
    copies = [single(reward_parts=True) for _ in range(2)]
    vector.seed(3)
    vector.set_options({"episode": 5})
    features, episodes, paid = vector.reset(), iter(range(5, 100)), [[], []]
    shown = [env.reset(seed=3, options={"episode": next(episodes)})[0] for env in copies]
    for actions in np.random.default_rng(0).integers(5, size=(400, 2)):
        np.testing.assert_array_equal(features, shown)
        masks = [env.action_masks() for env in copies]
        np.testing.assert_array_equal(vector.env_method("action_masks"), masks)
        np.testing.assert_array_equal(vector.env_method("action_masks", indices=1), masks[1:])
        features, rewards, ended, infos = vector.step(actions)
        for i, env in enumerate(copies):
            shown[i], reward, _, over, info = env.step(actions[i])
            paid[i].append(reward)
            assert (rewards[i], ended[i]) == (np.float32(reward), over)
            if over:
                np.testing.assert_array_equal(infos[i].pop("terminal_observation"), shown[i])
                episode = infos[i].pop("episode")
                assert (episode["r"], episode["l"]) == (pytest.approx(sum(paid[i])), len(paid[i]))
                shown[i], paid[i] = env.reset(options={"episode": next(episodes)})[0], []
            assert infos[i] == info | {"TimeLimit.truncated": over}
    assert next(episodes) > 9
    assert vector.has_attr("action_masks")


def test_misuse_of_the_vector_is_refused():
    vector = DataCenterVecEnv(2, overrides=SHORT)
    with pytest.raises(UserError, match="call reset"):
        vector.step(np.zeros(2, int))
    vector.reset()
    with pytest.raises(UserError, match="from 0 to 4"):
        vector.step(np.array([0, 5]))
    vector.set_options([{"episode": 1}, {"episode": 7}])
    with pytest.raises(UserError, match="same options"):
        vector.reset()


@pytest.mark.filterwarnings("error")
def test_stable_baselines_reads_the_episodes_statistics(models):
    model, vector = next(iter(models.values())), DataCenterVecEnv(3, split="test", overrides=SHORT)
    vector.seed(0)
    rewards, _ = evaluate_policy(model, vector, 3, return_episode_rewards=True)
    assert sorted(rewards) == pytest.approx(sorted(earnings(model, 3)))
    assert model.ep_info_buffer


def test_three_agents_are_one_row_and_earn_what_they_do_in_the_environment(dcsim, models):
    policies = [word for file in models for word in ("-p", f"ppo=sb3:{file}")]
    result = dcsim.json("compare", "regions", *SETS, *policies, "--episodes", 8, "--workers", 1)
    (row,) = result["policies"]
    assert (row["name"], row["seeds"]) == ("ppo", 3)
    expected = [earnings(model, 8).mean() for model in models.values()]
    assert len(set(expected)) == 3
    assert row["reward_by_seed"] == pytest.approx(expected, rel=1e-12)
    assert row["reward"] == pytest.approx(np.mean(expected))


class Masked(ActorCriticPolicy):
    """Takes masks as sb3-contrib's policy does, and picks the first action that they allow."""

    def predict(self, observation, deterministic, action_masks=None):
        return action_masks.argmax(axis=-1), None


@pytest.mark.parametrize("masked", [False, True], ids=["dqn", "masked"])
def test_other_kinds_of_model_earn_what_they_do_in_the_environment(tmp_path, masked):
    env = DataCenterVecEnv(1, overrides=SHORT)
    model = PPO(Masked, env) if masked else DQN("MlpPolicy", env, buffer_size=1, seed=0)
    model.save(tmp_path / "model.zip")
    result = simulate(env.scenario, f"sb3:{tmp_path / 'model.zip'}", episodes=2)
    assert result["reward"] == pytest.approx(earnings(model, 2, masked).mean(), rel=1e-12)


def test_a_model_that_would_act_on_other_features_is_refused(models, tmp_path):
    with pytest.raises(UserError, match=r"shape \(34,\) with 5 actions.* 27 features and 4"):
        load_policy(f"sb3:{next(iter(models))}", load_scenario("regions", None, {"sites.count": 3}))
    env, file = DataCenterVecEnv(4, overrides=SHORT), tmp_path / "model.zip"
    trained(VecNormalize(env, norm_obs=False)).save(file)
    load_policy(f"sb3:{file}", env.scenario)
    trained(VecNormalize(env)).save(file)
    with pytest.raises(UserError, match="norm_obs=False"):
        load_policy(f"sb3:{file}", env.scenario)
    file.write_text("no model")
    with pytest.raises(UserError, match="no file from a model's `save`"):
        load_policy(f"sb3:{file}", env.scenario)


def test_a_model_keeps_its_scale_in_another_scenario(models):
    policy, slower = f"sb3:{next(iter(models))}", SHORT | {"links.delay": "10m"}
    scale = Features(load_scenario("regions", None, SHORT)).scale
    plain = load_scenario("regions", None, slower)
    pinned = load_scenario("regions", None, slower | {"problem.feature_scale": scale})
    assert not np.array_equal(Features(plain).scale, scale)
    assert simulate(plain, policy)["digest"] == simulate(pinned, policy)["digest"]


def test_a_model_of_own_features_is_refused_on_others(tmp_path):
    code, file = tmp_path / "own.py", tmp_path / "model.zip"
    code.write_text("def room(obs): return obs.room\ndef free(obs): return obs.free")
    room, free = (SHORT | {"problem.features": f"{code}:{name}"} for name in ("room", "free"))
    env = DataCenterVecEnv(4, overrides=room)
    trained(env).save(file)
    load_policy(f"sb3:{file}", env.scenario)
    with pytest.raises(UserError, match="other features"):
        load_policy(f"sb3:{file}", load_scenario("regions", None, free))
    trained(VecNormalize(env)).save(file)
    with pytest.raises(UserError, match="through VecNormalize"):
        load_policy(f"sb3:{file}", env.scenario)
