"""What the environments show beside features and rewards."""

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers.vector import DictInfoToList

import dcsim
from dcsim.envs.aec import DataCenterAECEnv

CROWDED = {"warmup": "1h", "episode": "2h", "sites.machines": 2, "arrivals.load": 2}
METERED = CROWDED | {
    "links.cost": 0.25,
    "service.overload_penalty": 3,
    "energy": {"price": [0.1, 0.4], "price_weight": 20, "idle_w": 100, "peak_w": 400},
}


def play(env, seed=0):
    """Yield each step of an episode of random actions, with the job that it decided on."""
    (features, _), over, rng = env.reset(seed=seed), False, np.random.default_rng(0)
    while not over:
        obs, action = env.observation, rng.integers(env.action_space.n)
        mask, shown = env.action_masks(), features
        features, reward, _, over, info = env.step(action)
        yield obs, shown, mask, action, reward, info


def single(name="Regions", **options):
    return gymnasium.make(f"dcsim:{name}-v0", **options).unwrapped


@pytest.mark.parametrize(
    ("name", "overrides"), [("Thesis", {"episode": "30m"}), ("Regions", METERED)]
)
def test_the_public_features_are_the_environments(name, overrides):
    features = dcsim.Features(dcsim.load_scenario(name.lower(), overrides=overrides))
    pairs = [
        (features(obs)[0], shown) for obs, shown, *_ in play(single(name, overrides=overrides))
    ]
    ours, theirs = np.array(pairs).swapaxes(0, 1)
    assert len(np.unique(ours, axis=0)) > 50
    np.testing.assert_array_equal(ours, theirs, strict=True)


def test_the_mask_says_whether_a_job_kept_at_home_is_served():
    env, seen = single(overrides=CROWDED, reward_parts=True), set()
    env.reset(seed=0)
    over = False
    while not over:
        mask = env.action_masks()
        *_, over, info = env.step(0)
        assert (mask.dtype, mask.shape, mask[-1]) == (bool, (5,), True)
        assert mask[0] == (info["reward_parts"]["jobs"] > 1e-9)
        seen.add(mask[0])
    assert seen == {False, True}


def test_no_action_is_masked_where_jobs_are_instant():
    env = gymnasium.make("dcsim:Thesis-v0")
    env.reset(seed=0)
    assert env.get_wrapper_attr("action_masks")().tolist() == [True, True]


def test_the_vector_and_pettingzoo_show_what_the_single_environment_does():
    vector = gymnasium.make_vec("dcsim:Regions-v0", 2, overrides=METERED, reward_parts=True)
    listed, agents = DictInfoToList(vector), DataCenterAECEnv(overrides=METERED)
    listed.reset(seed=[1, 0])
    agents.reset(seed=0)
    for _, shown, mask, action, _, info in play(single(overrides=METERED, reward_parts=True)):
        features, *_, agents_info = agents.last()
        np.testing.assert_array_equal(features, shown)
        np.testing.assert_array_equal(agents_info["action_mask"], mask.astype("i1"), strict=True)
        np.testing.assert_array_equal(vector.action_masks()[1], mask, strict=True)
        agents.step(action)
        assert listed.step(np.array([0, action]))[4][1]["reward_parts"] == info["reward_parts"]
    restarting = listed.step(np.array([0, 0]))[4][1]
    assert set(restarting["reward_parts"].values()) == {0}


def test_the_parts_add_up_to_each_reward_and_to_the_episodes_metrics():
    steps = list(play(single(overrides=METERED, split="test", reward_parts=True)))
    for *_, reward, info in steps:
        assert sum(info["reward_parts"].values()) == pytest.approx(reward, abs=1e-12)
    totals = steps[-1][-1]["totals"]
    parts = [info["reward_parts"] for *_, info in steps]
    assert min(totals["link_cost"], totals["overload"]) > 0
    assert sum(part["link_cost"] for part in parts) == pytest.approx(-totals["link_cost"])
    assert sum(part["overload_penalty"] for part in parts) == pytest.approx(-3 * totals["overload"])


def test_a_local_job_earns_its_priority_and_pays_for_its_energy():
    env, over, served = single(overrides=METERED, reward_parts=True), False, 0
    env.reset(seed=0)
    while not over:
        job = env.observation
        *_, over, info = env.step(0)
        parts, work = info["reward_parts"], job.work[0] if job.fits[0, 0] else 0
        assert parts["jobs"] == pytest.approx(work * job.priority[0], rel=1e-5, abs=1e-9)
        assert parts["energy_charge"] == pytest.approx(-work * 20 * job.price[0, 0], rel=1e-5)
        assert parts["link_cost"] == 0
        served += parts["energy_charge"] < 0
    assert served > 10
