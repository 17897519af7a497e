"""Playing held-out episodes under one policy."""

from contextlib import ExitStack
from pathlib import Path
from time import perf_counter
from typing import Any

from dcsim.model.scenario import Scenario
from dcsim.policies.catalogue import load_policy
from dcsim.study import tables
from dcsim.study.evaluation import Progress, evaluate, no_progress
from dcsim.study.folder import results_folder, write_record

EPISODES = 20


def simulate(
    scenario: Scenario,
    policy: str,
    *,
    episodes: int = EPISODES,
    runtime: str = "inline",
    out: str | Path | None = None,
    force: bool = False,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Run a policy and return what `dcsim simulate --json` prints. `out` stores the metrics."""
    started = perf_counter()
    load_policy(policy, scenario.config)  # refuse a bad one before any process starts
    with ExitStack() as stack:
        folder = stack.enter_context(results_folder(Path(out), force)) if out else None
        evaluation = evaluate(scenario, policy, episodes, runtime, progress)
        result = {"policy": policy, **evaluation.summary(), "seconds": perf_counter() - started}
        if folder:
            episode_rows = tables.episode_columns(evaluation.tallies)
            tables.write_table(folder / "episodes.parquet", episode_rows)
            write_record(folder, "simulate", scenario, result)
    return result
