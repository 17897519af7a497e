"""The job table: recorded tasks in order of arrival, and the Parquet file that holds them."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from trace_tools.arrays import text_to_arrow, to_arrow, to_numpy, whole
from trace_tools.errors import TraceError
from trace_tools.formats import JOBS, damaged

DTYPES = {
    "arrival_s": "<i8",
    "duration_s": "<f8",
    "cores": "<f8",
    "instances": "<i8",
    "priority": "<f8",
    "site": "<i4",
}
Columns = Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class JobTable:
    """One entry a task, sorted by arrival. A task is `instances` copies that run side by side.

    `site` may also be given as each task's name. A task whose site is unknown has the name "".
    """

    arrival_s: np.ndarray  # int64[tasks], on the table's own clock
    duration_s: np.ndarray  # float64[tasks], >= 0
    cores: np.ndarray  # float64[tasks], for each instance, > 0
    instances: np.ndarray  # int64[tasks], >= 1
    priority: np.ndarray | None = None  # float64[tasks], >= 0
    site: np.ndarray | None = None  # int32[tasks], positions in `site_names`
    site_names: tuple[str, ...] = ()  # sorted, and each used

    def __post_init__(self) -> None:
        site, names = (None, ()) if self.site is None else _canonical(self.site, self.site_names)
        object.__setattr__(self, "site", site)
        object.__setattr__(self, "site_names", names)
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
        """The arrays by name, without `priority` and `site` where there are none."""
        return {name: values for name in DTYPES if (values := getattr(self, name)) is not None}

    @cached_property
    def digest(self) -> str:
        """A hash of every task's values."""
        content = hashlib.sha256(f"{len(self)}\n".encode())
        for values in self.columns.values():
            content.update(values.data)
        if self.site_names:
            content.update(json.dumps(self.site_names).encode())
        return content.hexdigest()

    @staticmethod
    def open(path: str | PathLike[str]) -> "JobTable":
        """Read a whole job table."""
        file, _ = JOBS.open(Path(path))
        try:
            names = [name for name in DTYPES if name in file.schema_arrow.names]
            numbers = {n: to_numpy(whole(file.read([n])[n])) for n in names if n != "site"}
            if "site" not in names:
                return JobTable(**numbers, site_names=())
            site = whole(file.read(["site"])["site"].dictionary_encode())
            site_names = tuple(site.dictionary.to_pylist())
            return JobTable(**numbers, site=to_numpy(site.indices), site_names=site_names)
        except (pa.ArrowException, OSError, TypeError, TraceError) as error:
            raise damaged(Path(path), error) from error

    def write(self, path: str | PathLike[str]) -> None:
        write_parts(Path(path), [self])


def _canonical(site: np.ndarray, names: Sequence[str]) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return codes and names in the one form that equal tables share."""
    codes = np.asarray(site)
    if codes.dtype.kind in "UO" and codes.ndim == 1:
        seen: dict[str, int] = {}
        codes = np.array([seen.setdefault(name, len(seen)) for name in site], np.int32)
        names = list(seen)
    fits = codes.dtype.kind in "iu" and codes.ndim == 1 and all(isinstance(n, str) for n in names)
    if not fits or np.any((codes < 0) | (codes >= len(names))):
        raise TraceError("a job table needs in site one name a task, or one position in site_names")
    used = np.zeros(len(names), dtype=bool)
    used[codes] = True
    kept = sorted({str(names[code]) for code in np.flatnonzero(used).tolist()})
    places = {name: place for place, name in enumerate(kept)}
    return np.array([places.get(name, 0) for name in names], np.int32)[codes], tuple(kept)


def _to_table(part: JobTable) -> pa.Table:
    columns = {name: to_arrow(values) for name, values in part.columns.items()}
    if part.site is not None:
        names = text_to_arrow(list(part.site_names))
        columns["site"] = pa.DictionaryArray.from_arrays(columns["site"], names)
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def write_parts(path: Path, parts: Iterable[JobTable]) -> None:
    """Write one job table from parts that follow each other in time, holding one in memory."""
    tables = map(_to_table, parts)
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
        writer.add_key_value_metadata(JOBS.stamp(2 if "site" in first.column_names else 1))
