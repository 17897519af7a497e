"""`Batch-v0`, in which the agent picks the job that starts."""

import gymnasium
import numpy as np
import pytest

import dcsim
from dcsim.model.simulator import Simulator
from dcsim.scenario.arrivals import Episode
from dcsim.scenario.streams import Purpose
from trace_tools.job_table import JobTable

DAY_S = 86400
GPUS = {"count": 3, "cores": 48, "memory_gib": 256, "gpus": 4}
CLASSES = [
    {"share": 4, "cores": 8, "memory_gib": 30, "gpus": 0.4, "duration": "20m", "spread": 1},
    {"share": 1, "cores": 12, "memory_gib": 90, "gpus": 2, "pieces": 2, "duration": "40m"},
]
CASES = {
    "pool": {"episode": "4d", "arrivals.load": 0.9},
    "warm-up": {"episode": "2d", "warmup": "1d", "arrivals.slack": "3h", "tick": "1m"}
    | {"service.late_penalty": 2, "arrivals.load": 1},
    "evictions": {"episode": "6h", "background.source": "trace", "sites.inventory": [GPUS]}
    | {"arrivals.classes": CLASSES, "outages": [{"site": 0, "start": "2h", "duration": "10m"}]},
}


def make(overrides, split="test", **options):
    return gymnasium.make("dcsim:Batch-v0", overrides=overrides, split=split, **options).unwrapped


def head_only(mask):
    return 0 if mask[0] else len(mask) - 1


def first_that_fits(mask):
    return mask.argmax()


def play(env, agent):
    """Return an episode's rewards and its totals."""
    env.reset(seed=0)
    rewards, over = [], False
    while not over:
        mask = env.action_masks()
        assert mask[:-1].any()
        _, reward, _, over, info = env.step(agent(mask))
        rewards.append(reward)
    return np.array(rewards), info["totals"]


def write_table(path, arrival_s, duration_s, cores, **more):
    JobTable(arrival_s, duration_s, cores, np.ones(len(cores)), **more).write(path / "jobs.parquet")
    return {"arrivals.table": str(path / "jobs.parquet"), "sites.cores": 4}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    ("order", "agent"), [("fcfs", head_only), ("sjf:backfill=any", first_that_fits)]
)
def test_an_agent_that_imitates_an_order_starts_every_job_when_that_does(case, order, agent):
    env = make(CASES[case] | {"service.order": order}, visible_jobs=200)
    rewards, totals = play(env, agent)
    batch = Simulator(env.scenario).start([Episode(0, Purpose.TEST, 0)])
    batch.run(dcsim.load_policy(order, env.scenario))
    world = env._choices.batch.world
    ours = world.jobs[world.states["first_job"].item() : world.states["end_job"].item()]
    for field in ("start", "machine", "evictions"):
        np.testing.assert_array_equal(ours[field], batch.own_jobs[field])
    result = dcsim.simulate(env.scenario, order, episodes=1)
    assert totals == {key: result[key] for key in totals}
    assert rewards.sum() == pytest.approx(result["reward"])
    assert rewards.max() <= 0 < totals["wait_p95_s"]
    assert (totals["evictions"] > 0) == (case == "evictions")


def test_a_worked_example(tmp_path):
    table = write_table(
        tmp_path, [0, 0, 1800], [3600, 7200, 600], [3, 2, 1], estimate_s=[7200, 7200, 900]
    )
    env = make(table | {"trace.evaluate": "whole"}, visible_jobs=2)
    env.reset(seed=0)
    assert (env.jobs.cores.tolist(), env.action_masks().tolist()) == ([3, 2], [True] * 3)

    features, reward, *_ = env.step(0)  # the second job waits half an hour, until the third comes
    assert (reward, env.action_masks().tolist()) == (-0.5, [False, True, True])
    assert env.jobs.waited_s.tolist() == [1800, 0]
    in_days = np.log1p([7200, 1800, 900, (2 * 7200 + 900) / 4]) / np.log1p(DAY_S)
    hour = np.pi / 24
    site = [1 / 4, 0, 0, np.log10(3) / 3, in_days[3], np.sin(hour), np.cos(hour), 0, 0, 0.75, 0.75]
    second = [0, 2 / 4, 0, 0, in_days[0], in_days[1], 0, 0.5]
    third = [1, 1 / 4, 0, 0, in_days[2], 0, 0, 0.5]
    np.testing.assert_allclose(features, site + second + third, atol=1e-6)

    assert env.step(0)[1] == -1  # it does not fit, so both wait until the first ends
    assert env.action_masks().tolist() == [True, True, False]
    assert env.step(2)[1] == 0  # there is nothing to wait for, so the second starts
    assert env.jobs.cores.tolist() == [1]
    _, reward, terminated, truncated, info = env.step(0)
    assert (reward, terminated, truncated, info["totals"]["reward"]) == (0, False, True, -1.5)


@pytest.mark.parametrize("case", CASES)
def test_an_agent_that_always_waits_gets_to_the_end_and_pays_for_it(case):
    env = make(CASES[case], visible_jobs=3)
    rewards, totals = play(env, lambda mask: 3)
    assert totals["jobs"]["local"] == totals["jobs"]["arrived"]
    assert rewards.sum() == pytest.approx(totals["reward"])
    assert totals["reward"] < 2 * play(env, first_that_fits)[1]["reward"]


def test_training_episodes_are_cut_from_a_tables_training_days(tmp_path):
    arrival_s = np.arange(0, 20 * DAY_S, 3000)
    table = write_table(
        tmp_path, arrival_s, 4000.0 + np.arange(len(arrival_s)), arrival_s % 7 % 4 + 1
    )
    env, episodes = make(table | {"episode": "2d", "warmup": "0s"}, split="train"), []
    env.reset(seed=0)
    for _ in range(env.scenario.parts(Purpose.TRAIN)):
        numbers, over = [], False
        while not over:
            numbers.append(env.jobs.estimate_s[0] - 4000)
            over = env.step(head_only(env.action_masks()))[3]
        episodes.append(arrival_s[np.unique(numbers)])
        env.reset()
    seen = np.sort(np.concatenate(episodes))
    assert len(episodes) > 3
    assert seen.tolist() == arrival_s[: len(seen)].tolist()
    assert seen[-1] < env.scenario.test_s[0] < arrival_s[-1]

    held_out = make(table | {"trace.evaluate": "test"})
    result = dcsim.simulate(held_out.scenario, "fcfs")
    assert play(held_out, head_only)[0].sum() == pytest.approx(result["reward"])
    assert 0 < result["jobs"]["arrived"] < len(arrival_s) / 2


def test_a_users_reward_takes_the_place_of_the_waiting(tmp_path):
    (tmp_path / "mine.py").write_text("def reward(job):\n    return -(job.wait_h**2)\n")
    env = make(CASES["pool"] | {"problem.reward": f"{tmp_path}/mine.py:reward"})
    rewards, totals = play(env, head_only)
    assert rewards.sum() == pytest.approx(
        dcsim.simulate(env.scenario, "fcfs", episodes=1)["reward"]
    )
    assert rewards.sum() < -((totals["wait_max_s"] / 3600) ** 2)


def test_jobs_that_end_in_one_tick_all_count_among_the_cores_given_back(tmp_path):
    ones = np.ones(4, int)
    JobTable(0 * ones, 600.0 * ones, 2.0 * ones, ones).write(tmp_path / "jobs.parquet")
    env = make({"arrivals.table": tmp_path / "jobs.parquet", "sites.cores": 10})
    env.reset(seed=0)
    for _ in range(3):
        features, *_ = env.step(0)
    assert features[10] == pytest.approx(0.6)
