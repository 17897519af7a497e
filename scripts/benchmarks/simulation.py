"""Decisions a second on one core, through Python and Gymnasium, beside the same model in SimPy."""

import sys
import tempfile
from pathlib import Path
from time import perf_counter
from typing import Any

import gymnasium
import numpy as np

import dcsim
from dcsim.model.simulator import Simulator
from dcsim.scenario.streams import Purpose
from scripts.benchmarks import simpy_model
from scripts.benchmarks.measuring import header, row, run
from trace_tools.job_table import JobTable

USERS_POLICY = """
import numpy as np
class Mine:
    def act(self, obs):
        return np.where(obs.fits[:, 0], 0, obs.room.argmax(axis=1))
def route(job, sites):
    best = 0
    for number in range(len(sites)):
        if sites[number].room > sites[best].room:
            best = number
    return 0 if job.cores <= sites[0].room else best
"""
LARGE_COPIES = """
import sys, dcsim, gymnasium, numpy as np
copies = int(sys.argv[1])
env = gymnasium.make_vec("Regions-v0", copies, overrides={"sites.machines": [1000] * 4})
env.reset(seed=0)
for _ in range(1000):
    env.step(np.zeros(copies, int))
"""


def simulated(
    policy: str, episodes: int, overrides: dict[str, Any], times: int = 3
) -> tuple[float, float]:
    """Return the best rate of some whole calls of `simulate`, and the reward."""
    scenario = dcsim.load_scenario("regions", overrides=overrides)
    runs = [dcsim.simulate(scenario, policy, episodes=episodes) for _ in range(times)]
    return max(run["decisions"] / run["seconds"] for run in runs), runs[0]["reward"]


def in_simpy(episodes: int, length: str) -> tuple[float, float]:
    scenario = dcsim.load_scenario("regions", overrides={"episode": length})
    config, spare = scenario.config, Simulator(scenario).background(Purpose.TEST).spare
    edges, best = np.cumsum(config.machine_counts)[:-1], 0.0
    days = [
        [site.tolist() for site in np.split(np.roll(spare, -1440 * day, axis=0), edges, axis=1)]
        for day in range(2)
    ]
    for _ in range(2):
        started = perf_counter()
        played = [simpy_model.play(days[n % 2], config.ticks, n) for n in range(episodes)]
        best = max(best, sum(decisions for _, decisions in played) / (perf_counter() - started))
    return best, float(np.mean([reward for reward, _ in played]))


def stepped(name: str, copies: int, steps: int) -> float:
    env = gymnasium.make_vec(f"dcsim:{name}", copies) if copies else gymnasium.make(f"dcsim:{name}")
    env.reset(seed=0)
    actions: list[Any] = [np.full(copies, a) for a in (0, 1)] if copies else [0, 1]
    env.step(actions[0])
    started = perf_counter()
    for step in range(steps):
        truncated = env.step(actions[step % 2])[3]
        if not copies and truncated:
            env.reset()
    return steps * max(copies, 1) / (perf_counter() - started)


def heavy_table(path: Path, tasks: int = 2_000_000) -> str:
    rng = np.random.default_rng(0)
    arrivals, instances = (
        np.sort(rng.integers(0, 8 * 86_400, tasks)),
        rng.zipf(2, tasks).clip(1, 10**4),
    )
    JobTable(arrivals, rng.lognormal(4, 1.5, tasks), np.ones(tasks), instances).write(path)
    return str(path)


def main() -> None:
    header("`overflow` on `regions`", "dcsim", "SimPy", "Ratio", "Their rewards")
    cases = {"1,000 episodes of a day": (1000, 40, "1d"), "One episode of 100 days": (1, 1, "100d")}
    for case, (episodes, peers_episodes, length) in cases.items():
        rate, reward = simulated("overflow", episodes, {"episode": length})
        peers_rate, peers_reward = in_simpy(peers_episodes, length)
        if abs(peers_reward / reward - 1) > 0.015:
            raise SystemExit(f"the two models disagree: {reward:,.0f} and {peers_reward:,.0f}")
        rewards = f"{reward:,.0f} and {peers_reward:,.0f}"
        row(case, f"{rate:,.0f}", f"{peers_rate:,.0f}", f"{rate / peers_rate:.0f} ×", rewards)

    header("Other inputs and interfaces", "Decisions a second")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "mine.py").write_text(USERS_POLICY)
        table = {
            "arrivals.table": heavy_table(Path(folder, "jobs.parquet")),
            "sites.machines": [40] * 4,
        }
        others: dict[str, tuple[str, int, dict[str, Any]]] = {
            "`reserve`, 1,000 episodes": ("reserve", 1000, {}),
            "`reserve`, one episode of a day": ("reserve", 1, {}),
            "`reserve`, 64 sites": ("reserve", 20, {"sites.count": 64}),
            "`reserve`, 4,000 machines": ("reserve", 1, {"sites.machines": [1000] * 4}),
            "`reserve`, replaying 2 M tasks on 160 machines": ("reserve", 2, table),
            "A user's Python policy, 256 episodes": (f"{folder}/mine.py:Mine", 256, {}),
            "A user's Python policy, one episode": (f"{folder}/mine.py:Mine", 1, {}),
            "`overflow`, 1,000 episodes": ("overflow", 1000, {}),
            "A user's compiled function, 1,000 episodes": (f"{folder}/mine.py:route", 1000, {}),
            "The same, one episode of 100 days": (
                f"{folder}/mine.py:route",
                1,
                {"episode": "100d"},
            ),
        }
        for case, arguments in others.items():
            row(case, f"{simulated(*arguments, times=2)[0]:,.0f}")
    for name in ("Thesis-v0", "Regions-v0"):
        row(
            f"`{name}`, resets included", f"{max(stepped(name, 0, 100_000) for _ in range(2)):,.0f}"
        )
        row(f"`{name}`, 64 vectorised", f"{stepped(name, 64, 10_000):,.0f}")

    header("`Regions-v0` with 4,000 machines", "Peak memory")
    for copies in (2, 64):
        cost = run(sys.executable, "-c", LARGE_COPIES, copies)
        row(f"{copies} vectorised", f"{cost.peak_mb:,.0f} MB")
