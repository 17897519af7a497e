"""What it took a learner to reach a stated quality."""

from statistics import median
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dcsim.model.scenario import Scenario
from dcsim.model.simulator import Simulator
from dcsim.policies.catalogue import load_policy
from dcsim.study import tables
from dcsim.study.contest import Entry
from dcsim.study.search import mean_reward, validation_batch


def yardsticks(scenario: Scenario, reference: str, seeds: int) -> list[tuple[float, float]]:
    """Return what `local` and the reference earn on each training seed's validation episodes."""
    pairs = []
    for seed in range(scenario.config.seed, scenario.config.seed + seeds):
        simulator = Simulator(scenario.with_config(seed=seed))
        batch = validation_batch(simulator, scenario.config.learning.validation_episodes)
        low, high = (mean_reward(batch, load_policy(p, scenario)) for p in ("local", reference))
        pairs.append((low, high))
    return pairs


def _curves(
    entry: Entry, sticks: list[tuple[float, float]], first_seed: int
) -> list[dict[str, np.ndarray]]:
    """Return each seed's learning curve. `quality` is 0 at `local` and 1 at the reference."""
    result = []
    for seed, (fit, (low, high)) in enumerate(zip(entry.fits, sticks, strict=True), first_seed):
        stored = pq.read_table(pa.BufferReader(fit.arrays[tables.LEARNING].tobytes()))
        curve = {
            name: stored[name].to_numpy() for name in ("episode", "stage", "validation_reward")
        }
        seconds, rows = stored["seconds"].to_numpy(), stored.num_rows
        quality = (curve["validation_reward"] - low) / (high - low if high > low else np.nan)
        labels = {"policy": np.full(rows, entry.name), "seed": np.full(rows, seed)}
        result.append(
            labels | curve | {"elapsed_s": seconds.cumsum() - seconds, "quality": quality}
        )
    return result


def add_learning_costs(
    rows: list[dict[str, Any]],
    learners: list[Entry],
    sticks: list[tuple[float, float]],
    goal: float,
    first_seed: int,
) -> list[dict[str, np.ndarray]]:
    """Add `learning` to the learners' rows, and return every seed's curve."""
    by_name = {entry.name: (entry, _curves(entry, sticks, first_seed)) for entry in learners}
    for row in rows:
        row["learning"] = _cost(*by_name[row["name"]], goal) if row["name"] in by_name else None
    return [curve for _, curves in by_name.values() for curve in curves]


def _cost(entry: Entry, seed_curves: list[dict[str, np.ndarray]], goal: float) -> dict[str, Any]:
    """Take medians over the seeds that reached the quality, and means of the whole runs' costs."""
    reached = [
        (int(curve["episode"][rows[0]]), float(curve["elapsed_s"][rows[0]]))
        for curve in seed_curves
        if len(rows := np.flatnonzero(curve["quality"] >= goal))
    ]
    runs = [fit.values for fit in entry.fits]
    return {
        "seeds_at_quality": len(reached),
        "episodes_to_quality": median(e for e, _ in reached) if reached else None,
        "seconds_to_quality": median(s for _, s in reached) if reached else None,
        "episodes": runs[0]["episodes"],
        "seconds": float(np.mean([run["seconds"] for run in runs])),
        "bytes_sent": {
            kind: round(np.mean([run["bytes_sent"].get(kind, 0) for run in runs]))
            for kind in runs[0]["bytes_sent"]
        },
    }
