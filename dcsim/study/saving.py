"""Which tables each kind of run leaves in its folder."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dcsim.learners.table import Untrained
from dcsim.policies.weights import WEIGHTS_FILE
from dcsim.storage import tables
from dcsim.study.capacity.demand import RESOURCES, Demand
from dcsim.study.compare import Compared
from dcsim.study.evaluation import Evaluation
from dcsim.study.results import Sweep, magnitude
from dcsim.study.tasks.task import Task


def run_name(label: str, seed: int) -> str:
    """Return where in its study's folder a trained seed goes."""
    safe = re.sub(r"[^\w.=,+-]", "_", label)
    return f"runs/{safe}-{seed}"


def save_evaluation(folder: Path, task: Task, run: Evaluation) -> None:
    if run.load is None:  # no episode was played
        return
    written: dict[str, tables.Columns] = {
        tables.EPISODES: tables.episode_columns(run.tallies, task.metrics)
    }
    written[tables.LOAD] = tables.load_columns(task.scenario, run.load)
    if task.scenario.config.queues:
        written[tables.WAITS] = tables.wait_columns(run.tallies)
    if run.blocks is not None:
        written[tables.BLOCKS] = tables.episode_columns(run.blocks, task.metrics, "block")
    for name, columns in written.items():
        tables.write(folder / name, [columns], task.scenario.config.site_names)


def save_training(folder: Path, task: Task, policy: Untrained, run: Evaluation) -> None:
    assert run.training
    tables.write_bytes(folder / WEIGHTS_FILE, task.weights_file(policy, run))
    tables.write(folder / tables.LEARNING, [tables.round_columns(run.training.rounds)])
    save_evaluation(folder, task, run)


def save_comparison(folder: Path, task: Task, compared: Compared) -> None:
    """Write every seed's episodes, waits and learning curve, and each first seed's load."""
    tables.write(folder / tables.LEARNING, compared.curves)
    episodes, waits, loads, config = [], [], [], task.scenario.config
    for entry in compared.entries:
        if (first := entry.evaluations[0].load) is None:
            continue
        for seed, run in enumerate(entry.evaluations, config.seed):
            columns = tables.episode_columns(run.tallies, task.metrics)
            episodes.append(tables.labelled(columns, policy=entry.label, seed=seed))
            if config.queues:
                own = tables.wait_columns(run.tallies)
                waits.append(tables.labelled(own, policy=entry.label, seed=seed))
        load = tables.load_columns(task.scenario, first)
        loads.append(tables.labelled(load, policy=entry.label))
    for name, pieces in ((tables.EPISODES, episodes), (tables.WAITS, waits), (tables.LOAD, loads)):
        tables.write(folder / name, pieces, compared.result.site_names or ())


def save_sweep(folder: Path, sweep: Sweep) -> None:
    """Write a row for each combination and policy. A duration is also given in seconds."""
    rows, columns = sweep.points, dict[str, Sequence[object] | np.ndarray]()
    for key in sweep.vary:
        values = [row.point[key] for row in rows]
        numbers = all(isinstance(value, int | float) for value in values)
        columns[key] = np.array(values) if numbers else list(map(str, values))
        if not numbers and None not in (sizes := list(map(magnitude, values))):
            columns[f"{key}_s"] = sizes
    columns["policy"] = [row.name for row in rows]
    for name in rows[0].metrics:
        own = [row.metrics[name] for row in rows]
        gain = "vs_baseline" if name == "reward" else f"{name}_vs_baseline"
        columns[name] = [each.mean for each in own]
        columns[gain] = [each.vs_baseline for each in own]
        columns[f"{name}_low"], columns[f"{name}_high"] = np.transpose([each.ci for each in own])
        columns[f"{gain}_low"], columns[f"{gain}_high"] = np.transpose(
            [e.vs_baseline_ci for e in own]
        )
    for name in ("detectable", "machines", "interval_covers"):
        columns[name] = [getattr(row, name) for row in rows]
    tables.write(folder / tables.SWEEP, [columns])


def save_demand(folder: Path, demand: Demand) -> None:
    """Write a row for each step and site."""
    step, site = np.indices(demand.service_curve.shape).reshape(2, -1)
    columns = {"time_s": demand.times_s[step], "site": site}
    columns["service_cores"] = demand.service_curve.ravel()
    for name, curve in zip(RESOURCES, demand.job_curves, strict=True):
        columns[f"job_{name}"] = curve.ravel()
    tables.write(folder / tables.DEMAND, [columns], demand.config.site_names)
