"""Metrics as Parquet."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dcsim.model.accounting import PRIORITIES, TALLY
from dcsim.model.records import OUTCOMES
from dcsim.study.evaluation import Evaluation
from dcsim.study.folder import FORMAT_VERSION

Columns = Mapping[str, Any]

SWEEP, BLOCKS = "sweep.parquet", "blocks.parquet"
EPISODES, LEARNING, LOAD = "episodes.parquet", "learning.parquet", "load.parquet"


def as_table(columns: Columns) -> pa.Table:
    return pa.table(dict(columns), metadata={"dcsim_format_version": str(FORMAT_VERSION)})


def write_table(path: Path, columns: Columns) -> None:
    pq.write_table(as_table(columns), path)


def with_site_names(columns: Columns, names: Sequence[str]) -> Columns:
    """Add a column of names beside each that holds sites by number."""
    named = {}
    for key, column in columns.items():
        named[key] = column
        if key in ("site", "destination"):
            named[f"{key}_name"] = pa.array(names).take(pa.array(column))
    return named


def write_evaluation(folder: Path, evaluation: Evaluation) -> None:
    tables = {EPISODES: episode_columns(evaluation.tallies), LOAD: evaluation.load.columns()}
    if evaluation.blocks is not None:
        tables[BLOCKS] = episode_columns(evaluation.blocks, "block")
    for name, columns in tables.items():
        write_table(folder / name, with_site_names(columns, evaluation.scenario.config.site_names))


def episode_columns(tallies: np.ndarray, key: str = "episode") -> dict[str, np.ndarray]:
    """Return a row for each episode and site."""
    episode, site = np.indices(tallies.shape).reshape(2, -1)
    rows = tallies.ravel()
    amounts = {name: rows[name] for name in TALLY.names or () if name not in ("jobs", "digest")}
    jobs = {
        f"{outcome}_{priority}": rows["jobs"][:, i, j].astype(np.int64)
        for j, outcome in enumerate(OUTCOMES)
        for i, priority in enumerate(PRIORITIES)
    }
    return {key: episode, "site": site} | amounts | jobs
