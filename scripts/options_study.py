"""Print the tables of docs/options.md: the automatic split, and the controller and its baselines.

python scripts/options_study.py [--full]
"""

import argparse
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import chain, product
from typing import Any

import gymnasium
import numpy as np
from scipy.optimize import linear_sum_assignment

from agents.decomposition import find_split
from agents.options import Automaton, Discovery, Settings, SmdpAgent, discover
from dcsim.envs.gridworlds import Gridworld
from dcsim.study.statistics import estimate

SEEDS, TUNING_SEEDS = range(5), (100, 101)
OPTIMAL, STREAK = 0.99, 3  # the share of the way from random to best, at so many checks in a row
FIRST_CHECK, CHECK_GROWTH, MAX_STEPS = 20, 1.1, 1_000_000
DISCOUNTS, EPSILONS = (0.7, 0.95), (0.01, 0.2)
TEAM = 4
FLAT, OPTIONS, CONTROLLER, REPLAY = METHODS = (
    "Flat Q-learning",
    "Options, no controller",
    "Controller",
    "Flat, replaying discovery",
)


@dataclass(frozen=True, eq=False)
class Task:
    label: str
    name: str
    clusters: int
    arguments: dict[str, Any] = field(default_factory=dict)

    def make(self) -> gymnasium.Env:
        return gymnasium.make(self.name, disable_env_checker=True, **self.arguments)

    @cached_property
    def judge(self) -> "Judge":
        return Judge(self.make())


class Judge:
    """The exact return of a policy, from a deterministic environment's tables. No agent sees it."""

    def __init__(self, env: Any) -> None:
        world = env.unwrapped
        if isinstance(world, Gridworld):
            self.observations, self.starts = list(world.observations), world.starts
            self.horizon, successors = world.horizon, world.successors
            rewards, ends = world.rewards[successors], world.terminal[successors]
        else:
            self.observations, self.starts = list(world.P), world.initial_state_distrib
            self.horizon = env.spec.max_episode_steps
            table = np.array([[outcome for (outcome,) in row.values()] for row in world.P.values()])
            successors, rewards, ends = table[..., 1].astype(int), table[..., 2], table[..., 3]
        over = len(successors)  # one more state, in which an ended episode stays for no reward
        self.rewards = np.pad(rewards, ((0, 1), (0, 0)))
        successors = np.where(ends, over, successors)
        self.successors = np.pad(successors, ((0, 1), (0, 0)), constant_values=over)
        best = random = np.zeros(over + 1)
        for _ in range(self.horizon):
            best = (self.rewards + best[self.successors]).max(axis=1)
            random = (self.rewards + random[self.successors]).mean(axis=1)
        self.threshold = self.starts @ (random + OPTIMAL * (best - random))[:-1]

    def is_optimal(self, agent: SmdpAgent) -> bool:
        moves = np.arange(len(self.rewards)), [*map(agent.act, self.observations), 0]
        rewards, successors = self.rewards[moves], self.successors[moves]
        values = np.zeros(len(rewards))
        for bit in reversed(f"{self.horizon:b}"):  # strides of 1, 2, 4... steps make the horizon
            if bit == "1":
                values = rewards + values[successors]
            rewards, successors = rewards + rewards[successors], successors[successors]
        return self.starts @ values[:-1] >= self.threshold


def grids(small: int, large: int) -> list[Task]:
    return [
        Task(f"Four rooms, {small}", "dcsim:FourRooms-v0", 4, {"size": small}),
        Task(f"Four rooms, {large}", "dcsim:FourRooms-v0", 4, {"size": large}),
        Task(f"Maze, {large}", "dcsim:RoomMaze-v0", 2, {"size": large}),
    ]


QUICK, FULL = grids(7, 11), [*grids(11, 35), Task("Taxi", "Taxi-v4", 16)]


@cache
def discovered(task: Task, walkers: int, seed: int) -> Discovery:
    envs = [task.make() for _ in range(walkers)]
    return discover(envs, task.clusters, np.random.default_rng(seed))


def checks(
    task: Task, method: str, settings: Settings, seed: int, walkers: int = 1, member: int = 0
) -> Iterator[tuple[float, bool]]:
    """Train one agent. Yield its steps, with its share of discovery, and whether it is optimal."""
    env, rng = task.make(), np.random.default_rng([seed, 1, member])
    agent, spent, steps = SmdpAgent(env, settings, rng), 0.0, 0
    if method != FLAT:
        found = discovered(task, walkers, seed)
        spent = found.steps / walkers
        if method == REPLAY:
            agent.replay(found.graph)
        else:
            offer = found.startable if method == OPTIONS else Automaton(found).useful
            agent = SmdpAgent(env, settings, rng, offer)
    while spent + steps <= MAX_STEPS:
        yield spent + steps, task.judge.is_optimal(agent)
        more = max(FIRST_CHECK, int((spent + steps) * (CHECK_GROWTH - 1)))
        agent.train(more)
        steps += more


def verdicts(run: Iterator[tuple[float, bool]]) -> Iterator[float | None]:
    """Yield None for each check until a streak is complete, then the steps at its start."""
    streak: list[float] = []
    for steps, optimal in run:
        streak = [*streak, steps] if optimal else []
        if len(streak) == STREAK:
            yield streak[0]
            return
        yield None


def steps_to_optimal(run: Iterator[tuple[float, bool]]) -> float:
    *_, steps = verdicts(run)
    return np.inf if steps is None else steps


@cache
def tune(task: Task, method: str) -> Settings:
    """Race one grid of settings. The first to be optimal on all the tuning seeds wins."""
    rewards = task.judge.rewards
    grid = [
        Settings(discount, 1.0, epsilon, float(initial))  # no task here has noise to average out
        for discount, epsilon, initial in product(
            DISCOUNTS, EPSILONS, sorted({rewards.min(), 0, rewards.max()})
        )
    ]
    running = {
        (settings, seed): verdicts(checks(task, method, settings, seed))
        for settings, seed in product(grid, TUNING_SEEDS)
    }
    finished = set()
    while running:
        for (settings, seed), run in list(running.items()):
            if (verdict := next(run, np.inf)) is not None:
                del running[settings, seed]
                if verdict < np.inf:
                    finished.add((settings, seed))
            if all((settings, seed) in finished for seed in TUNING_SEEDS):
                return settings
    return grid[-1]


def summary(values: list[float], form: str = ",.0f") -> str:
    if failed := np.isinf(values).sum():
        return f"{failed} of {len(values)} over {MAX_STEPS:,}"
    result = estimate(np.array([values]), np.zeros(len(values), int))
    return f"{result.mean:{form}} ± {result.high - result.mean:{form}}"


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    for cells in chain([header, ["---"] * len(header)], rows):
        print("|", " | ".join(cells), "|", flush=True)
    print()


def split_row(task: Task) -> list[str]:
    world: Any = task.make().unwrapped
    steps, shares = 2 * world.successors.size, []
    for seed in SEEDS:
        split = find_split(task.make(), task.clusters, steps, np.random.default_rng(seed))
        overlap = np.zeros((task.clusters, task.clusters))
        np.add.at(overlap, ([*map(split, world.observations)], world.rooms), 1)
        shares.append(100 * overlap[linear_sum_assignment(-overlap)].sum() / overlap.sum())
    return [task.label, f"{steps:,}", summary(shares, ".1f"), f"{min(shares):.1f}"]


def steps_row(task: Task) -> list[str]:
    def per_agent(method: str, seed: int, walkers: int) -> float:
        runs = (checks(task, method, tune(task, method), seed, walkers, i) for i in range(walkers))
        return sum(map(steps_to_optimal, runs)) / walkers

    columns = [*product(METHODS, [1]), (CONTROLLER, TEAM)]
    cells = [[per_agent(method, seed, walkers) for seed in SEEDS] for method, walkers in columns]
    return [task.label, *map(summary, cells)]


def settings_row(task: Task) -> list[str]:
    tuned = [tune(task, method) for method in METHODS]
    return [task.label, *(f"{s.discount}, {s.epsilon}, {s.initial_reward:.0f}" for s in tuned)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="add large grids and Taxi")
    chosen = FULL if parser.parse_args().full else QUICK

    header = ["Layout", "Steps", "Cells in the right room, %", "Worst seed, %"]
    print_table(header, [split_row(task) for task in chosen if "size" in task.arguments])
    header = ["Steps to optimal", *METHODS, f"Controller, each of {TEAM} agents"]
    print_table(header, map(steps_row, chosen))
    print_table(["Discount, ε, initial reward", *METHODS], map(settings_row, chosen))


if __name__ == "__main__":
    main()
