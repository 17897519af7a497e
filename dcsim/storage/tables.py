"""Metrics as Parquet."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dcsim.learners.protocol import RoundRecord
from dcsim.model.accounting import PRIORITIES, TALLY
from dcsim.model.layout import load_edges
from dcsim.model.metrics import Metric, wait_counts
from dcsim.model.records import OUTCOMES
from dcsim.scenario.scenario import Scenario
from dcsim.scenario.streams import Purpose
from dcsim.storage.record import FORMAT_VERSION

Columns = Mapping[str, Any]

SWEEP, BLOCKS = "sweep.parquet", "blocks.parquet"
WAITS, SCHEDULE, DEMAND = "waits.parquet", "schedule.parquet", "demand.parquet"
EPISODES, LEARNING, LOAD = "episodes.parquet", "learning.parquet", "load.parquet"
CURVE = (
    *("episode", "stage", "validation_reward", "episodes", "epsilon", "reward", "loss"),
    *("decisions", "updates", "seconds"),
)


def as_table(columns: Columns) -> pa.Table:
    return pa.table(dict(columns), metadata={"dcsim_format_version": str(FORMAT_VERSION)})


def write(path: Path, pieces: Sequence[Columns], site_names: Sequence[str] = ()) -> None:
    """Write the pieces' rows as one table, if there are any."""
    if pieces:
        named = (as_table(with_site_names(piece, site_names)) for piece in pieces)
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.concat_tables(named), path)


def write_bytes(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def labelled(columns: Columns, **labels: object) -> Columns:
    rows = len(next(iter(columns.values())))
    return {name: pa.repeat(label, rows) for name, label in labels.items()} | dict(columns)


def with_site_names(columns: Columns, names: Sequence[str]) -> Columns:
    """Add a column of names beside each that holds sites by number."""
    named = {}
    for key, column in columns.items():
        named[key] = column
        if key in ("site", "destination"):
            named[f"{key}_name"] = pa.array(names).take(pa.array(column))
    return named


def episode_columns(
    tallies: np.ndarray, metrics: Sequence[Metric], key: str = "episode"
) -> dict[str, np.ndarray]:
    """Return a row for each episode and site."""
    episode, site = np.indices(tallies.shape).reshape(2, -1)
    rows = tallies.ravel()
    amounts = {name: rows[name] for name in TALLY.names or () if name not in ("jobs", "digest")}
    amounts |= {m.name: m.part(rows[:, None]) for m in metrics if m.is_amount}
    ratios = {}
    for metric in metrics:
        if metric.needs and metric.whole:
            whole = metric.whole(rows[:, None])
            ratios[metric.name] = metric.part(rows[:, None]) / np.where(whole, whole, np.nan)
    jobs = {
        f"{outcome}_{priority}": rows["jobs"][:, i, j].astype(np.int64)
        for j, outcome in enumerate(OUTCOMES)
        for i, priority in enumerate(PRIORITIES)
    }
    return {key: episode, "site": site} | amounts | ratios | jobs


def wait_columns(tallies: np.ndarray) -> Columns:
    """Return a row for each site and each wait that its jobs had, in all episodes together."""
    pieces = []
    for site, own in enumerate(tallies.T):
        waits_s, (jobs,) = wait_counts(own[None])
        pieces.append([np.full(len(jobs), site), waits_s, jobs.astype(np.int64)])
    return dict(zip(("site", "wait_s", "jobs"), np.hstack(pieces), strict=True))


def round_columns(rounds: Sequence[RoundRecord]) -> Columns:
    return {name: [getattr(each, name) for each in rounds] for name in CURVE}


def load_columns(scenario: Scenario, load: np.ndarray) -> Columns:
    """Take the means of a `LoadCurve` to shares of each site's machines."""
    config, timing = scenario.config, scenario.timing(Purpose.TEST)
    starts_s = np.array([scenario.start_s(Purpose.TEST, n) for n in range(load.shape[1])])
    order, edges = np.argsort(starts_s), load_edges(timing.log_rows, scenario.parts(Purpose.TEST))
    episode, site, point = np.indices(load.shape[1:]).reshape(3, -1)
    cores = np.array([machines.total_cores for machines in scenario.fleet])[site]
    more = {}
    if len(load) > 2 and config.has_resources:
        for name, key, values in (("memory", "memory_gib", load[2]), ("gpu", "gpus", load[3])):
            sizes = np.array([machines.column(key).sum() for machines in scenario.fleet])
            if sizes.any():
                more[f"{name}_share"] = values[order].ravel() / np.maximum(sizes, 1e-9)[site]
        more |= {"waiting": load[4, order].ravel()} if config.queues else {}
    return {
        "site": site,
        "time_s": starts_s[order][episode] + edges[point] * timing.log_step * config.tick_s,
        "background_share": load[0, order].ravel() / cores,
        "held_share": load[1, order].ravel() / cores,
        **more,
    }
