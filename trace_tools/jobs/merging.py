"""Sorted runs of tasks wait in a scratch file, and come back merged in order of arrival."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import IO

import numpy as np

from trace_tools.job_table import DTYPES, MAY_BE_UNKNOWN
from trace_tools.tables.fields import mixed
from trace_tools.threads import map_ahead

PART_TASKS = 250_000
SAMPLES_A_PART = 1_000  # of the arrivals, to find where parts start
ID = "id"  # the field with a hash of a task's id, or 0 for none
OPTIONAL_NUMBERS = ("memory_gib", "gpus", *MAY_BE_UNKNOWN)  # NaN where a row says nothing
Columns = dict[str, np.ndarray]


def arrival_order(arrival_s: np.ndarray) -> np.ndarray:
    """A stable argsort by whole seconds below 2³², several times as fast as numpy's own."""
    keys = arrival_s.astype(np.uint64) << 32 | np.arange(len(arrival_s), dtype=np.uint64)
    keys.sort()
    return keys.astype(np.uint32).astype(np.intp)


@dataclass(frozen=True)
class Part:
    """The tasks of one span, less `repeats`. `unlike` of those differ in length or size."""

    columns: Columns
    ids: np.ndarray  # of the tasks that have one, mixed with their sites
    repeats: int = 0
    unlike: int = 0


@dataclass(frozen=True)
class _Run:
    arrival_s: np.ndarray  # uint32, rising
    stored: dict[str, tuple[int, np.dtype]]  # each other column's place in the scratch file


class Merger:
    """Only the arrivals stay in memory, at four bytes a task. Ties keep the order of the input.

    The result has each field in which any run has a value.
    """

    def __init__(self, scratch: IO[bytes]) -> None:
        self._scratch = scratch
        self._fields: set[str] = set()
        self._runs: list[_Run] = []

    def add(self, tasks: Columns) -> None:
        """Take tasks sorted by arrival."""
        run = _Run(tasks["arrival_s"].astype(np.uint32), {})
        for name, values in tasks.items():
            if name not in OPTIONAL_NUMBERS or not np.isnan(values).all():
                self._fields.add(name)
            if name != "arrival_s":
                run.stored[name] = self._scratch.tell(), values.dtype
                self._scratch.write(values.data)
        self._runs.append(run)

    def parts(self) -> Iterator[Part]:
        return map_ahead(self._merge, self._spans())

    def _spans(self) -> Iterator[list[Columns]]:
        """Yield what each run holds of one span of time after another."""
        every = max(1, PART_TASKS // SAMPLES_A_PART)
        sample_s = np.sort(np.concatenate([run.arrival_s[::every] for run in self._runs]))
        starts_s = np.unique(sample_s[:: PART_TASKS // every])
        rows = [
            np.append(np.searchsorted(run.arrival_s, starts_s), len(run.arrival_s))
            for run in self._runs
        ]
        for starts, ends in pairwise(np.transpose(rows).tolist()):
            yield list(map(self._read, self._runs, starts, ends))

    def _read(self, run: _Run, start: int, end: int) -> Columns:
        columns = {"arrival_s": run.arrival_s[start:end].astype(np.int64)}
        for name, (offset, kind) in run.stored.items():
            self._scratch.seek(offset + start * kind.itemsize)
            columns[name] = np.frombuffer(self._scratch.read((end - start) * kind.itemsize), kind)
        return columns

    def _merge(self, chunks: list[Columns]) -> Part:
        columns = {name: np.concatenate([_field(c, name) for c in chunks]) for name in self._fields}
        order, ids, unlike = arrival_order(columns["arrival_s"]), np.zeros(0, np.uint64), 0
        if ID in columns:
            ids = columns.pop(ID)
            named = ids != 0
            ids = mixed(ids) + columns["site"].astype(np.uint64) if "site" in columns else ids
            repeated, unlike = _repeated(columns, ids, named)
            if repeated.any():
                order = order[~repeated[order]]
            ids = ids[named & ~repeated]
        repeats = len(columns["arrival_s"]) - len(order)
        return Part(
            {name: values.take(order) for name, values in columns.items()}, ids, repeats, unlike
        )


def _field(tasks: Columns, name: str) -> np.ndarray:
    count = len(tasks["arrival_s"])
    if name in MAY_BE_UNKNOWN:
        return tasks[name] if name in tasks else np.full(count, np.nan)
    if name not in tasks:
        return np.zeros(count, DTYPES.get(name, "<u8"))
    return np.nan_to_num(tasks[name]) if name in OPTIONAL_NUMBERS else tasks[name]


def _repeated(columns: Columns, ids: np.ndarray, named: np.ndarray) -> tuple[np.ndarray, int]:
    """Mark all but the longest of the tasks with one id and arrival, and count the unlike ones.

    Logs reuse ids, and an export of a job that still runs has only its time so far.
    """
    keys = mixed(ids) + columns["arrival_s"].view(np.uint64)
    repeated, rising = np.zeros(len(keys), bool), np.sort(keys[named])
    if not np.any(rising[1:] == rising[:-1]):
        return repeated, 0
    order = np.lexsort((-columns["duration_s"], keys))
    later, earlier = order[1:], order[:-1]
    repeated[later] = (keys[later] == keys[earlier]) & named[later]
    differs = [columns[name][later] != columns[name][earlier] for name in ("duration_s", "cores")]
    return repeated, int(np.count_nonzero(repeated[later] & np.logical_or(*differs)))
