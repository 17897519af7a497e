"""`Packing-v0`, in which the agent picks the machine."""

import gymnasium
import numpy as np
import pytest

import dcsim

TWO = [{"cores": 8, "memory_gib": 32, "gpus": 1}, {"cores": 16, "memory_gib": 64, "gpus": 2}]
GANGS = [
    {"share": 1, "cores": 30, "memory_gib": 100, "gpus": 2, "pieces": 6},
    {"share": 4, "cores": 4, "memory_gib": 20, "gpus": 0.3},
]


def make(overrides):
    return gymnasium.make("dcsim:Packing-v0", overrides=overrides, split="test").unwrapped


def first_fit(env):
    return env.action_masks().argmax()


def best_fit(env):
    machines = env.machines
    free = machines.free_cores / 128 + machines.free_gpus / 8
    return np.where(env.action_masks(), free.round(9), np.inf).argmin()


def never_fits(env):
    return env.action_masks().argmin()


@pytest.mark.parametrize(
    ("policy", "agent", "overrides"),
    [
        ("first-fit", first_fit, {}),
        ("first-fit", never_fits, {}),
        ("first-fit", first_fit, {"arrivals.classes": GANGS}),
        ("best-fit", best_fit, {}),
    ],
)
def test_an_agent_that_imitates_a_placement_gets_its_result(policy, agent, overrides):
    env, rewards, over = make({"service.ties": "first"} | overrides), [], False
    env.reset(seed=0)
    while not over:
        gpus = env.job.gpus * env.job.pieces
        _, reward, over, truncated, info = env.step(agent(env))
        assert (reward, truncated) == (pytest.approx(gpus), False)
        rewards.append(reward)
    result = dcsim.simulate(env.scenario, policy, episodes=1)
    assert info["totals"] == {key: result[key] for key in info["totals"]}
    assert sum(rewards) == pytest.approx(result["reward"])
    assert len(rewards) == result["jobs"]["local"] < result["jobs"]["arrived"]


def test_a_worked_example():
    job = {"share": 1, "cores": 4, "memory_gib": 8, "gpus": 0.6}
    env = make({"sites.inventory": TWO, "arrivals.classes": [job]})
    env.reset(seed=0)
    features, reward, *_ = env.step(1)
    assert reward == pytest.approx(0.6)
    small, large = [1, 0.5, 0.5, 0.5, 0.5, 0], [1, 0.75, 0.875, 0.7, 0.5, 0.4]
    np.testing.assert_allclose(features, [0.25, 0.125, 0.3, 0, *small, *large], atol=1e-6)
    env.step(1)
    assert env.action_masks().tolist() == [True, False]  # 0.8 are free there, but on two cards
    *_, terminated, _, info = env.step(1)
    assert terminated
    assert info["totals"]["gpu_allocated"] == pytest.approx(0.6)


def test_jobs_that_leave_again_are_placed_beside_the_services():
    job = {"share": 1, "cores": 3, "gpus": 0.5, "duration": "10m"}
    overrides = {"arrivals.stay": False, "arrivals.classes": [job], "background.source": "trace"}
    env = make(
        overrides | {"sites.inventory": TWO, "tick": "1m", "episode": "6h", "service.ties": "first"}
    )
    env.reset(seed=0)
    total, over = 0, False
    while not over:
        _, reward, terminated, over, info = env.step(first_fit(env))
        total += reward
    result = dcsim.simulate(env.scenario, "first-fit", episodes=1)
    assert (total, terminated) == (pytest.approx(result["reward"]), False)
    assert info["totals"]["jobs"] == result["jobs"]
    assert min(result["jobs"]["lost"], result["jobs"]["local"]) > 10
