import gymnasium
import numpy as np
import pytest

import dcsim as api
from agents.decomposability import decomposability
from dcsim.runtime.grids import gym_task
from dcsim.runtime.plan import Limits
from tests.worlds import BRIEF_LEARNING, scenario

BRIEF = {"learning": BRIEF_LEARNING, "grid.size": 6}


def test_ssd_and_dqn_are_optimal_on_a_small_maze(dcsim, tmp_path):
    small = {"grid.size": 9, "learning": {"episodes": 250, "stage1_episodes": 50, "anneal": True}}
    policies = ["dqn", "ssd", "random", "optimal"]
    result = api.compare(api.load_gridworld("maze", small), policies, seeds=2, out=tmp_path)
    rows = {row["name"]: row for row in result["policies"]}
    assert (rows["random"]["gap_closed"], rows["optimal"]["gap_closed"]) == (0, 1)
    assert min(rows[name]["gap_closed"] for name in ("ssd", "dqn")) >= 0.99
    assert "gridworld" in (tmp_path / "report.html").read_text()
    run = tmp_path / "runs" / "ssd-0"
    assert "grid.size differs" in dcsim.error("compare", "maze", "-p", run)
    assert "on a gridworld" in dcsim.error("simulate", "thesis", "-p", run)


def test_a_walker_for_each_subspace_gives_one_digest_as_processes_and_inline(tmp_path):
    grid = api.load_gridworld("two-goals", BRIEF | {"grid.walkers": "each", "grid.epsilon": 0.5})
    inline, processes = (
        api.train(grid, "ssd", tmp_path / name, runtime=name, report=False)
        for name in ("inline", "processes")
    )
    assert inline["digest"] == processes["digest"]
    assert inline["decisions"] == 2 * 8 * 12
    assert min(processes["bytes_sent"][kind] for kind in ("transitions", "weights", "q_values")) > 0


@pytest.mark.parametrize("preset", ["maze", "single-goal"])
@pytest.mark.parametrize("agent", ["ssd", "unified"])
def test_a_walkers_run_resumes_exactly(agent, preset, tmp_path, monkeypatch):
    def stop_in_the_last_round(done, total):
        if done == total:
            raise KeyboardInterrupt

    monkeypatch.setattr("dcsim.runtime.plan.PROGRESS_EVERY_S", 0)
    grid, limits = api.load_gridworld(preset, BRIEF), Limits(checkpoint_every_s=0)
    with pytest.raises(KeyboardInterrupt):
        api.train(grid, agent, tmp_path / "run", limits=limits, progress=stop_in_the_last_round)
    assert list(tmp_path.glob("run/.checkpoints/site0-3-*"))
    whole = api.train(grid, agent, tmp_path / "whole", report=False)
    assert api.resume(tmp_path / "run")[1]["digest"] == whole["digest"]


def test_the_automatic_split_can_replace_the_hand_made_one(tmp_path):
    grid = api.load_gridworld("four-rooms", BRIEF | {"grid.size": 9, "grid.split": "auto"})
    task = gym_task(grid, "ssd")
    corners = np.array([(0, 0), (8, 0), (0, 8), (7, 7)], np.float32)
    assert sorted(map(task.subspace, corners)) == [0, 1, 2, 3]
    assert api.train(grid, "ssd", tmp_path, report=False)["decomposability"] > 0.9


def test_ssd_learns_a_gymnasium_environment_that_is_not_ours():
    env = gymnasium.make("FrozenLake-v1", is_slippery=False, desc=["SFF", "FHF", "FFG"])
    trained = api.train_gymnasium(
        env, lambda cell: cell >= 3, 2, episodes=300, standardise=False, updates_per_episode=10
    )
    cell, _ = env.reset(seed=0)
    for _ in range(4):
        cell, reward, *_ = env.step(trained.policy(cell))
    assert reward == trained.curve["validation_reward"].iloc[-1] == 1


@pytest.mark.parametrize(
    ("transitions", "crossings", "factor"),
    [([50, 50], [0, 0], 1), ([50, 50], [10, 10], 0.6), ([90, 10], [9, 9], 0), ([5, 5], [5, 5], 0)],
)
def test_the_decomposability_factor_by_hand(transitions, crossings, factor):
    assert decomposability(np.array(transitions), np.array(crossings)) == pytest.approx(
        factor, abs=1e-9
    )


def test_the_thesis_scenario_shows_the_factor_that_its_switching_implies(tmp_path):
    result = api.train(scenario("thesis", learning=BRIEF_LEARNING), "ssd", tmp_path, report=False)
    assert result["decomposability"] == pytest.approx(1 - 0.2 / 0.5, abs=0.06)
