"""The job table: recorded tasks in order of arrival, and the Parquet file that holds them."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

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
    "memory_gib": "<f8",
    "gpus": "<f8",
    "gpu_models": "<i4",
    "estimate_s": "<f8",
    "deadline_s": "<f8",
    "gang": "?",
}
NAMED = {"site": "site_names", "gpu_models": "gpu_model_names"}  # columns of positions in names
MAY_BE_UNKNOWN = ("estimate_s", "deadline_s")
MARKS = ("requests_only", "task_spans")
VERSION_2_COLUMNS = {"arrival_s", "duration_s", "cores", "instances", "priority", "site"}
Columns = Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class JobTable:
    """One entry a task, sorted by arrival. A task is `instances` copies that run side by side.

    Cores, memory and GPUs are those of one instance. A column that the input lacks is None.
    `site` and `gpu_models` may also be given as each task's text, which is "" for none.
    """

    arrival_s: np.ndarray  # int64[tasks], on the table's own clock
    duration_s: np.ndarray  # float64[tasks], >= 0
    cores: np.ndarray  # float64[tasks], >= 0; 0 for a task that asks for none, or only for GPUs
    instances: np.ndarray  # int64[tasks], >= 1
    priority: np.ndarray | None = None  # float64[tasks], >= 0
    site: np.ndarray | None = None  # int32[tasks], positions in `site_names`
    site_names: tuple[str, ...] = ()  # sorted, and each used
    memory_gib: np.ndarray | None = None  # float64[tasks], >= 0
    gpus: np.ndarray | None = None  # float64[tasks]: 0, a share of one card, or whole cards
    gpu_models: np.ndarray | None = None  # int32[tasks], positions in `gpu_model_names`
    gpu_model_names: tuple[str, ...] = ()  # each the allowed models joined by |, or "" for any
    estimate_s: np.ndarray | None = None  # float64[tasks], > 0; NaN where a task has none
    deadline_s: np.ndarray | None = None  # float64[tasks], on the table's clock; NaN likewise
    gang: np.ndarray | None = None  # bool[tasks]: whether all instances must start at once
    requests_only: bool = False  # no times were read: every arrival and duration is 0
    task_spans: bool = False  # a duration spans a task's waits and waves, so it overstates work

    def __post_init__(self) -> None:
        for column, names_field in NAMED.items():
            codes, names = getattr(self, column), getattr(self, names_field)
            codes, names = (None, ()) if codes is None else _canonical(column, codes, names)
            object.__setattr__(self, column, codes)
            object.__setattr__(self, names_field, names)
        for name, values in self.columns.items():
            with np.errstate(invalid="ignore"):
                typed = np.ascontiguousarray(values, DTYPES[name])
            exact = typed is values or np.array_equal(typed, values, equal_nan=True)
            finite = ~np.isinf(typed) if name in MAY_BE_UNKNOWN else np.isfinite(typed)
            if typed.shape != (len(self),) or not exact or not finite.all():
                kind = "finite" if typed.dtype.kind == "f" else "whole"
                raise TraceError(f"a job table needs one {kind} number a task in {name}")
            object.__setattr__(self, name, typed)
        gpus = np.zeros(1) if self.gpus is None else self.gpus
        for need, met in {
            "at least one task": len(self) > 0,
            "its tasks sorted by arrival_s": np.all(self.arrival_s[1:] >= self.arrival_s[:-1]),
            "duration_s of 0 or more": np.all(self.duration_s >= 0),
            "cores of 0 or more": np.all(self.cores >= 0),
            "instances of 1 or more": np.all(self.instances >= 1),
            "priority of 0 or more": self.priority is None or np.all(self.priority >= 0),
            "memory_gib of 0 or more": self.memory_gib is None or np.all(self.memory_gib >= 0),
            "gpus that are a share of one card, or whole cards": np.all(gpus_fit(gpus)),
            "estimate_s above 0": self.estimate_s is None or not np.any(self.estimate_s <= 0),
        }.items():
            if not met:
                raise TraceError(f"a job table needs {need}")

    def __len__(self) -> int:
        return len(self.arrival_s)

    @property
    def columns(self) -> Columns:
        """The arrays that the table has, by name."""
        return {name: values for name in DTYPES if (values := getattr(self, name)) is not None}

    @property
    def marks(self) -> list[str]:
        return [mark for mark in MARKS if getattr(self, mark)]

    @property
    def version(self) -> int:
        """The lowest version of the format that holds this table."""
        if self.marks or self.columns.keys() - VERSION_2_COLUMNS or not self.cores.all():
            return 3
        return 1 if self.site is None else 2

    @cached_property
    def digest(self) -> str:
        """A hash of every task's values."""
        content = hashlib.sha256(f"{len(self)}\n".encode())
        for values in self.columns.values():
            content.update(values.data)
        if self.site_names:
            content.update(json.dumps(self.site_names).encode())
        if self.version > 2:
            content.update(json.dumps([*self.columns, self.gpu_model_names, self.marks]).encode())
        return content.hexdigest()

    @staticmethod
    def open(path: str | PathLike[str]) -> "JobTable":
        """Read a whole job table."""
        file, stored = JOBS.open(Path(path))
        parts: dict[str, Any] = {mark: stored.get(mark) == "true" for mark in MARKS}
        try:
            for name in DTYPES.keys() & file.schema_arrow.names:
                column = file.read([name])[name]
                if name in NAMED:
                    texts = whole(column.dictionary_encode())
                    parts[name] = to_numpy(texts.indices)
                    parts[NAMED[name]] = tuple(texts.dictionary.to_pylist())
                else:
                    parts[name] = to_numpy(whole(column))
            return JobTable(**parts)
        except (pa.ArrowException, OSError, TypeError, TraceError) as error:
            raise damaged(Path(path), error) from error

    def write(self, path: str | PathLike[str]) -> None:
        write_parts(Path(path), [self])


def gpus_fit(gpus: np.ndarray) -> np.ndarray:
    """Tell which requests are none, a share of one card, or whole cards."""
    return (gpus >= 0) & ((gpus < 1) | (gpus == np.rint(gpus)))


def _canonical(
    column: str, values: np.ndarray, names: Sequence[str]
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return codes and names in the one form that equal tables share."""
    codes = np.asarray(values)
    if codes.dtype.kind in "UO" and codes.ndim == 1:
        seen: dict[str, int] = {}
        codes = np.array([seen.setdefault(name, len(seen)) for name in values], np.int32)
        names = list(seen)
    fits = codes.dtype.kind in "iu" and codes.ndim == 1 and all(isinstance(n, str) for n in names)
    if not fits or np.any((codes < 0) | (codes >= len(names))):
        raise TraceError(
            f"a job table needs in {column} one name a task, or one position in {NAMED[column]}"
        )
    used = np.zeros(len(names), dtype=bool)
    used[codes] = True
    kept = sorted({str(names[code]) for code in np.flatnonzero(used).tolist()})
    places = {name: place for place, name in enumerate(kept)}
    return np.array([places.get(name, 0) for name in names], np.int32)[codes], tuple(kept)


def _to_table(part: JobTable) -> pa.Table:
    columns = {name: to_arrow(values) for name, values in part.columns.items()}
    for column in NAMED.keys() & columns.keys():
        names = text_to_arrow(list(getattr(part, NAMED[column])))
        columns[column] = pa.DictionaryArray.from_arrays(columns[column], names)
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def write_parts(path: Path, parts: Iterable[JobTable]) -> None:
    """Write one job table from parts that follow each other in time, holding one in memory."""
    parts = iter(parts)
    first_part = next(parts)
    first = _to_table(first_part)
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
        version = first_part.version
        for part in parts:
            writer.write_table(_to_table(part))
            version = max(version, part.version)
        marks = dict.fromkeys(first_part.marks, "true")
        writer.add_key_value_metadata(JOBS.stamp(version) | marks)
