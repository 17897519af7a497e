"""Training runs as learning curves, and the definition of convergence."""

import hashlib
import json
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from dcsim.resources import usable_cores
from dcsim.runtime.backends.inline import run_sites
from dcsim.runtime.events import Event, RoundDone
from dcsim.scenario.config_file import read_any
from dcsim.scenario.grid import Grid
from dcsim.scenario.loading import resolve
from dcsim.study.tasks import task_of
from dcsim.study.tasks.task import Task

IN_A_ROW = 3  # evaluations at the task's goal: a run has converged at the first of them


@dataclass(frozen=True)
class Run:
    preset: str
    changes: dict[str, Any]
    agent: str
    seed: int
    whole: bool = False  # whether to go on after converging
    trace: str | None = None


class ConvergedError(Exception):
    """Ends a run of which only the time to converge is wanted."""


def _task(run: Run) -> Task:
    config = read_any(run.preset, run.changes | {"seed": run.seed})
    return task_of(config if isinstance(config, Grid) else resolve(config, run.trace))


def _train(run: Run) -> dict[str, Any]:
    """A run that never converges counts with its whole budget."""
    task = _task(run)
    low, high = (task.validation_reward(task.parse(end)) for end in (task.floor, task.reference))
    curve: dict[str, Any] = {"episode": [], "quality": [], "loss": [], "seconds": [0.0]}
    result = {"converged": False, "episodes": task.scenario.config.learning.episodes}

    def listen(event: Event) -> None:
        if not isinstance(event, RoundDone):
            return
        row = event.record
        curve["episode"].append(row.episode)
        curve["quality"].append((row.validation_reward - low) / (high - low))
        curve["loss"].append(row.loss)
        curve["seconds"].append(curve["seconds"][-1] + row.seconds)
        recent = curve["quality"][-IN_A_ROW:]
        if not result["converged"] and len(recent) == IN_A_ROW and min(recent) >= task.goal:
            seconds = curve["seconds"][-IN_A_ROW - 1]
            result.update(converged=True, episodes=curve["episode"][-IN_A_ROW], seconds=seconds)
            if not run.whole:
                raise ConvergedError

    with suppress(ConvergedError):
        run_sites(task.plan(task.parse(run.agent), episodes=0), listen)
    return {"seconds": curve["seconds"][-1], "curve": curve} | result


@cache
def _warm_up(preset: str) -> None:
    """Load or compile everything, so that no run's seconds include that."""
    brief = {"learning.episodes": 2, "learning.stage1_episodes": 1}
    _train(Run(preset, brief, "ssd", 0))


def _train_warm(run: Run) -> dict[str, Any]:
    _warm_up(run.preset)
    return _train(run)


class Laboratory:
    """Does runs on all cores, and keeps each in a folder so that none is done twice."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.pool = folder, ProcessPoolExecutor(usable_cores())
        folder.mkdir(parents=True, exist_ok=True)

    def results(self, runs: list[Run]) -> list[dict[str, Any]]:
        files = [
            self.folder / f"{hashlib.sha256(repr(r).encode()).hexdigest()[:20]}.json" for r in runs
        ]
        missing = {file: run for file, run in zip(files, runs, strict=True) if not file.exists()}
        for file, result in zip(missing, self.pool.map(_train_warm, missing.values()), strict=True):
            file.write_text(json.dumps(result))
        return [json.loads(file.read_text()) for file in files]

    def best(self, candidates: list[list[Run]]) -> int:
        """Return the candidate that converges first; a tie goes to the better final policy."""
        results = iter(self.results([run for runs in candidates for run in runs]))
        groups = [[next(results) for _ in runs] for runs in candidates]
        scores = [
            (
                np.mean([r["episodes"] for r in group]),
                -np.mean([r["curve"]["quality"][-1] for r in group]),
            )
            for group in groups
        ]
        return scores.index(min(scores))
