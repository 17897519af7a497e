"""Policies side by side, on the same held-out episodes."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dcsim.errors import UserError
from dcsim.model import accounting
from dcsim.model.scenario import Scenario
from dcsim.policies.catalogue import AGENTS, load_policy
from dcsim.runtime.plan import Plan
from dcsim.study.evaluation import Evaluation, Progress, evaluate, no_progress
from dcsim.study.folder import results_folder, write_record
from dcsim.study.pool import side_by_side
from dcsim.study.statistics import estimate
from dcsim.study.training import train

EPISODES = 200
SEEDS = 5
DEFAULT_POLICIES = ("local", "remote", "random", "overflow", "optimal", *AGENTS)


@dataclass(frozen=True)
class Part:
    """One policy, or one training seed of a learner."""

    scenario: Scenario
    policy: str
    seed: int
    episodes: int


def run_part(part: Part) -> Evaluation:
    if part.policy not in AGENTS:
        return evaluate(Plan(scenario=part.scenario, policy=part.policy, episodes=part.episodes))
    with tempfile.TemporaryDirectory() as folder:
        train(part.scenario.with_config(seed=part.seed), part.policy, folder)
        return evaluate(Plan(scenario=part.scenario, policy=folder, episodes=part.episodes))


def compare(
    scenario: Scenario,
    policies: Sequence[str] = (),
    *,
    episodes: int = EPISODES,
    seeds: int = SEEDS,
    baseline: str = "local",
    workers: int = 1,
    out: str | Path | None = None,
    force: bool = False,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Train the learners among `policies`, and return what `dcsim compare --json` prints."""
    if episodes < 2:
        raise UserError("an interval needs at least 2 episodes")
    policies = policies or DEFAULT_POLICIES
    names = list(dict.fromkeys([*policies, baseline, "local", "optimal"]))
    for name in names:
        if name not in AGENTS:
            load_policy(name, scenario)
    parts = [
        Part(scenario, name, scenario.config.seed + seed, episodes)
        for name in names
        for seed in range(seeds if name in AGENTS else 1)
    ]
    with ExitStack() as stack:
        folder = stack.enter_context(results_folder(Path(out), force)) if out else None
        trains = any(name in AGENTS for name in names)
        done: dict[int, Evaluation] = {}
        for index, evaluation in side_by_side(run_part, parts, workers if trains else 1, trains):
            done[index] = evaluation
            progress(len(done), len(parts))
        tallies = {
            name: np.stack([done[i].tallies for i, part in enumerate(parts) if part.policy == name])
            for name in names
        }
        rewards = {name: tallies[name]["reward"].sum(axis=2) for name in names}
        strata = np.zeros(episodes)
        floor, bound = rewards["local"].mean(), rewards["optimal"].mean()
        rows = []
        for name in policies:
            reward = estimate(rewards[name], strata)
            difference = estimate(rewards[name] - rewards[baseline], strata)
            totals = accounting.totals(np.concatenate(tallies[name]))
            rows.append(
                {
                    "name": name,
                    "reward": reward.mean,
                    "ci": reward.interval,
                    "vs_baseline": difference.mean,
                    "vs_baseline_ci": difference.interval,
                    "gap_closed": (reward.mean - floor) / (bound - floor)
                    if bound > floor
                    else None,
                    "served_share": totals["served_share"],
                    "offloaded_share": totals["offloaded_share"],
                }
            )
        result = {
            "policies": rows,
            "bound": float(bound),
            "baseline": baseline,
            "episodes": episodes,
            "filled_share": done[0].filled_share,
        }
        if folder:
            write_record(folder, "compare", scenario, result)
    return result
