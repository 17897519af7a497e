"""Series and job tables as pandas frames."""

import tempfile
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trace_tools.durations import parse_duration
from trace_tools.job_table import NAMED, JobTable
from trace_tools.resample import resample
from trace_tools.selection import choose
from trace_tools.series import Series
from trace_tools.usage.importer import import_usage
from trace_tools.usage.options import ReadOptions

File = str | PathLike[str]


def read_usage(*files: File, step: str = "5m", **options: Any) -> pd.DataFrame:
    """Import raw tables as `dcsim trace import` does. `attrs["import"]` accounts for the rows."""
    with tempfile.TemporaryDirectory() as folder:
        path, reading = Path(folder) / "series.parquet", ReadOptions(**options)
        paths = list(map(Path, files))
        report = import_usage(paths, path, step_s=parse_duration(step), options=reading)
        frame = read_series(path)
    frame.attrs["import"] = report
    return frame


def read_series(file: File, machines: Sequence[str] | None = None) -> pd.DataFrame:
    """Return `machine_id`, `time_s`, `cpu_pct`, and any `cores` and `memory_pct`, for each bin."""
    series = Series.open(file, memory=True)
    ids = list(dict.fromkeys(machines or series.machine_ids))
    loaded = list(series.load(ids))
    codes = np.repeat(np.arange(len(ids)), [len(machine.time_s) for machine in loaded])
    frame = pd.DataFrame(
        {
            "machine_id": pd.Categorical.from_codes(codes, ids),
            "time_s": np.concatenate([machine.time_s for machine in loaded]),
            "cpu_pct": np.concatenate([machine.cpu_pct for machine in loaded]),
        }
    )
    if series.cores:
        frame["cores"] = np.array([machine.cores for machine in loaded])[codes]
    if memory := [one.memory_pct for one in loaded if one.memory_pct is not None]:
        frame["memory_pct"] = np.concatenate(memory)
    return frame


def read_grid(
    file: File, machines: int | Sequence[str] = 10, tick: str = "5m", busiest: str | None = None
) -> pd.DataFrame:
    """Return CPU with a row for each tick and a column for each machine, as a scenario gets it.

    The span is the longest run of whole days without a long hole, or the `busiest` of that length.
    """
    series, tick_s = Series.open(file), parse_duration(tick)
    count, ids = (machines, ()) if isinstance(machines, int) else (0, machines)
    length_s = parse_duration(busiest) if busiest else None
    choice = choose(series, machines=count, ids=ids, length_s=length_s)
    grid = resample(series, choice.machine_ids, choice.start_s, choice.end_s, tick_s)
    index = pd.RangeIndex(choice.start_s, choice.end_s, tick_s, name="time_s")
    frame = pd.DataFrame(grid.cpu_pct, index, list(choice.machine_ids))
    frame.attrs["filled_share"] = grid.filled_share
    return frame


def read_machines(file: File) -> pd.DataFrame:
    """Return a row for each machine of a series, without reading its bins."""
    series = Series.open(file)
    rows = {
        p.machine_id: (
            p.mean_cpu_pct,
            p.stretches[0][0],
            p.stretches[-1][1],
            p.covered_s,
            len(p.stretches) - 1,
        )
        for p in series.profiles.values()
    }
    columns = ["mean_cpu_pct", "start_s", "end_s", "covered_s", "long_holes"]
    frame = pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("machine_id")
    if series.cores:
        frame["cores"] = pd.Series(series.cores)
    return frame


def read_jobs(file: File) -> pd.DataFrame:
    """Return a row for each task of a job table."""
    table = JobTable.open(file)
    frame = pd.DataFrame(dict(table.columns))
    for column in NAMED.keys() & table.columns.keys():
        frame[column] = pd.Categorical.from_codes(frame[column], getattr(table, NAMED[column]))
    return frame
