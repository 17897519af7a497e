"""The job table: recorded tasks in order of arrival, and the Parquet file that holds them."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from trace_tools.arrays import to_arrow, to_numpy, whole
from trace_tools.errors import TraceError
from trace_tools.formats import JOBS, damaged

DTYPES = {
    "arrival_s": "<i8",
    "duration_s": "<f8",
    "cores": "<f8",
    "instances": "<i8",
    "priority": "<f8",
}
Columns = Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class JobTable:
    """One entry a task, sorted by arrival. A task is `instances` copies that run side by side."""

    arrival_s: np.ndarray  # int64[tasks], on the table's own clock
    duration_s: np.ndarray  # float64[tasks], >= 0
    cores: np.ndarray  # float64[tasks], for each instance, > 0
    instances: np.ndarray  # int64[tasks], >= 1
    priority: np.ndarray | None = None  # float64[tasks], >= 0

    def __post_init__(self) -> None:
        for name, values in self.columns.items():
            with np.errstate(invalid="ignore"):
                typed = np.ascontiguousarray(values, DTYPES[name])
            exact = typed is values or np.array_equal(typed, values)
            if typed.shape != (len(self),) or not exact or not np.isfinite(typed).all():
                kind = "whole" if typed.dtype.kind == "i" else "finite"
                raise TraceError(f"a job table needs one {kind} number a task in {name}")
            object.__setattr__(self, name, typed)
        for need, met in {
            "at least one task": len(self) > 0,
            "its tasks sorted by arrival_s": np.all(self.arrival_s[1:] >= self.arrival_s[:-1]),
            "duration_s of 0 or more": np.all(self.duration_s >= 0),
            "cores above 0": np.all(self.cores > 0),
            "instances of 1 or more": np.all(self.instances >= 1),
            "priority of 0 or more": self.priority is None or np.all(self.priority >= 0),
        }.items():
            if not met:
                raise TraceError(f"a job table needs {need}")

    def __len__(self) -> int:
        return len(self.arrival_s)

    @property
    def columns(self) -> Columns:
        """The arrays by name, without `priority` where there is none."""
        return {name: values for name in DTYPES if (values := getattr(self, name)) is not None}

    @cached_property
    def digest(self) -> str:
        """A hash of every task's values."""
        content = hashlib.sha256(f"{len(self)}\n".encode())
        for values in self.columns.values():
            content.update(values.data)
        return content.hexdigest()

    @staticmethod
    def open(path: str | PathLike[str]) -> "JobTable":
        """Read a whole job table."""
        file, _ = JOBS.open(Path(path))
        try:
            names = [name for name in DTYPES if name in file.schema_arrow.names]
            return JobTable(**{name: to_numpy(whole(file.read([name])[name])) for name in names})
        except (pa.ArrowException, OSError, TypeError, TraceError) as error:
            raise damaged(Path(path), error) from error

    def write(self, path: str | PathLike[str]) -> None:
        write_parts(Path(path), [self])


def write_parts(path: Path, parts: Iterable[JobTable]) -> None:
    """Write one job table from parts that follow each other in time, holding one in memory."""
    tables = (
        pa.Table.from_arrays(list(map(to_arrow, part.columns.values())), list(part.columns))
        for part in parts
    )
    first = next(tables)
    with pq.ParquetWriter(
        path,
        first.schema,
        store_schema=False,
        use_dictionary=first.column_names[1:],
        column_encoding={"arrival_s": "DELTA_BINARY_PACKED"},
        write_statistics=["arrival_s"],
        write_page_checksum=True,
    ) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
        writer.add_key_value_metadata(JOBS.stamp)
