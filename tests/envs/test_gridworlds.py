import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from dcsim.envs.gridworlds import FourRooms, RoomMaze, TwoGoals

UP, RIGHT, DOWN, LEFT = range(4)


def play(env, actions):
    env.reset(seed=0)
    return [env.step(action) for action in actions]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["RoomMaze", "TwoGoals", "FourRooms"])
def test_check_env(name):
    check_env(gymnasium.make(f"dcsim:{name}-v0", size=9, render_mode="rgb_array").unwrapped)


def test_the_mazes_rewards_by_hand():
    moves = [RIGHT, RIGHT, DOWN, RIGHT]  # into the wall at x = 2, then through its gate at y = 1
    sub_goal, single = (play(RoomMaze(5, reward), moves) for reward in ("sub-goal", "single-goal"))
    assert [step[0].tolist() for step in sub_goal] == [[1, 0], [1, 0], [1, 1], [2, 1]]
    to_gate, to_goal = np.sqrt([2, 2, 1]), np.sqrt([25, 25, 18, 13])
    assert [step[1] for step in single] == pytest.approx(np.sqrt(32) - to_goal)
    assert [step[1] for step in sub_goal] == pytest.approx([*(np.sqrt(5) - to_gate), single[3][1]])


def test_only_the_time_limit_ends_the_maze_and_the_goal_ends_four_rooms():
    steps = play(RoomMaze(5), [DOWN] + [RIGHT] * 4 + [DOWN] * 35)
    assert steps[-1][0].tolist() == [4, 4]
    assert [step[2:4] for step in steps] == [(False, False)] * 39 + [(False, True)]
    steps = play(FourRooms(5), [DOWN] + [RIGHT] * 3 + [DOWN] * 3 + [RIGHT])
    assert [step[2] for step in steps] == [False] * 7 + [True]
    assert FourRooms(5).optimal_return() == -8


def test_two_goals_assigns_the_far_goal_with_its_epsilon():
    env = TwoGoals(epsilon=0.2)
    starts = np.array([env.reset(seed=seed)[0] for seed in range(2000)])
    assert np.mean(starts[:, 2] != (starts[:, 0] >= 8)) == pytest.approx(0.2, abs=0.03)
    assert all(env.reset(seed=seed, options={"room": 1})[0][0] >= 8 for seed in range(20))


@pytest.mark.parametrize("env", [RoomMaze(7), TwoGoals(6, 0.3), FourRooms(5)])
def test_exact_returns_agree_with_walking(env):
    rng = np.random.default_rng(0)
    table = rng.integers(4, size=len(env.rewards))
    exact = {
        env.random_return(): lambda: rng.integers(4),
        env.expected_return(table): lambda: table[env.state],
    }
    for expected, act in exact.items():
        returns = np.zeros(400)
        for episode in range(400):
            env.reset(seed=episode)
            while True:
                _, reward, *ended, _ = env.step(act())
                returns[episode] += reward
                if any(ended):
                    break
        assert returns.mean() == pytest.approx(expected, abs=4 * returns.std() / 20 + 1e-6)
        assert returns.mean() < env.optimal_return()
