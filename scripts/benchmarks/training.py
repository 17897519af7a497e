"""Training on `thesis` beside Stable-Baselines3 and SBX, each with both cores. Needs `bench`."""

import json
import sys
import tempfile
from functools import cache
from pathlib import Path

import dcsim
from scripts.benchmarks.measuring import DCSIM, Cost, header, row, run
from scripts.benchmarks.peer_dqn import TEST_EPISODES

PEERS = {"sbx": "SBX", "stable_baselines3": "Stable-Baselines3"}
OURS = {"dqn": "inline", "ssd": "processes"}
EQUAL_EPISODES = 600
BUDGETS, RATES, GOAL = (300, 600, 900, 1200), (5e-3, 1.5e-2), 0.8


def held_out_reward(policy: str) -> float:
    return dcsim.simulate(dcsim.load_scenario("thesis"), policy, episodes=TEST_EPISODES)["reward"]


@cache
def trained(learner: str, episodes: int, rate: float) -> tuple[Cost, float, float]:
    """Return a whole process's cost, the seconds of training alone, and the gap closed."""
    with tempfile.TemporaryDirectory() as folder:
        if learner in PEERS:
            script, result = "scripts.benchmarks.peer_dqn", Path(folder, "result.json")
            cost = run(sys.executable, "-m", script, learner, episodes, rate, 0, result)
            seconds, reward = json.loads(result.read_text()).values()
        else:
            runtime = OURS[learner]
            options = f"--agent {learner} --episodes {episodes} --set learning.rate={rate}".split()
            cost = run(DCSIM, "train", "thesis", *options, "--runtime", runtime, "-o", folder)
            split = json.loads(Path(folder, "run.json").read_text())["result"]["process_seconds"]
            seconds = sum(split.values()) / (1 if runtime == "inline" else 3)
            reward = held_out_reward(folder)
    local, optimal = map(held_out_reward, ("local", "optimal"))
    return cost, seconds, (reward - local) / (optimal - local)


def name(learner: str) -> str:
    return f"{PEERS[learner]} DQN" if learner in PEERS else f"dcsim `{learner}`, {OURS[learner]}"


def main() -> None:
    for learner in OURS:
        trained(learner, 2, RATES[0])  # compile
    header(f"{EQUAL_EPISODES} episodes", "Training", "Whole process", "Peak memory", "Gap closed")
    for learner in (*OURS, *PEERS):
        cost, seconds, gap = trained(learner, EQUAL_EPISODES, RATES[0])
        row(
            name(learner),
            f"{seconds:.1f} s",
            f"{cost.wall_s:.1f} s",
            f"{cost.peak_mb:,.0f} MB",
            f"{gap:.0%}",
        )

    header(f"To close {GOAL:.0%} of the gap", "Whole process", "Episodes", "Rate", "Gap closed")
    for learner in (*OURS, *PEERS):
        for episodes, rate in ((episodes, rate) for episodes in BUDGETS for rate in RATES):
            cost, _, gap = trained(learner, episodes, rate)
            if gap >= GOAL:
                break
        row(name(learner), f"{cost.wall_s:.1f} s", episodes, rate, f"{gap:.0%}")
