"""Results on gridworlds, where every policy's return is exact and only seeds vary."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from dcsim.envs import gridworlds
from dcsim.errors import UserError
from dcsim.model.grid import Grid
from dcsim.study.folder import read_record, reading
from dcsim.study.statistics import Estimate, estimate

OPTIMAL = 0.99  # of the way from a random policy's return to the optimum
LEARNERS = ("ssd", "independent", "dqn", "unified")
DEFAULT_POLICIES = ("dqn", "ssd", "independent", "random", "optimal")


@lru_cache(maxsize=1)
def yardstick(grid: Grid) -> tuple[float, float]:
    world = gridworlds.build(grid)
    return world.random_return(), world.optimal_return()


def quality(grid: Grid, reward: float) -> float:
    random, optimum = yardstick(grid)
    return (reward - random) / (optimum - random)


def known_reward(grid: Grid, name: str) -> float:
    """Return what a policy that needs no training earns."""
    if name in ("random", "optimal"):
        return yardstick(grid)[name == "optimal"]
    if not Path(name).is_dir():
        known = ", ".join([*LEARNERS, "random", "optimal"])
        raise UserError(f"{name!r} is no policy for a gridworld and no folder. Policies: {known}")
    record = read_record(Path(name))
    with reading(Path(name)):
        if record["kind"] != "train":
            raise UserError(f"{name} is no trained run: a study's are in its folder runs")
        trained_on, this = record["scenario"].get("grid", {}), grid.grid.model_dump(mode="json")
        world_keys = this.keys() - {"split", "discovery_steps", "walkers"}
        if differing := [key for key in sorted(world_keys) if trained_on.get(key) != this[key]]:
            raise UserError(f"{name} was trained for another scenario: grid.{differing[0]} differs")
        return float(record["result"]["reward"])


def _over_seeds(values: np.ndarray) -> Estimate:
    if len(values) == 1:
        return Estimate(*[float(values[0])] * 3)
    return estimate(values[None], np.zeros(len(values)))


def standing(
    grid: Grid, name: str, rewards: Sequence[float], baseline: Sequence[float]
) -> dict[str, Any]:
    reward, difference = _over_seeds(np.array(rewards)), _over_seeds(np.subtract(rewards, baseline))
    return {
        "name": name,
        "reward": reward.mean,
        "ci": reward.interval,
        "vs_baseline": difference.mean,
        "vs_baseline_ci": difference.interval,
        "detectable": not difference.low <= 0 <= difference.high,
        "gap_closed": quality(grid, reward.mean),
        "by_day": [],
        "seeds": len(rewards),
        "interval_covers": f"{len(rewards)} seeds" if len(rewards) > 1 else "exact",
        "reward_by_seed": list(rewards),
        "learning": None,
    }
