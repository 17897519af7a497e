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


class Merger:
    """Only the arrivals stay in memory, at four bytes a task. Ties keep the order of the input.

    The result has each field in which any run has a value.
    """

    def __init__(self, scratch: IO[bytes]) -> None:
        self._scratch = scratch
        self._fields: set[str] = set()
        self._runs: list[tuple[int, np.dtype, np.ndarray]] = []  # (offset, record, arrivals)

    def add(self, tasks: np.ndarray) -> None:
        """Take records sorted by arrival."""
        for name in set(tasks.dtype.names or ()) - self._fields:
            if name not in OPTIONAL_NUMBERS or not np.isnan(tasks[name]).all():
                self._fields.add(name)
        self._runs.append((self._scratch.tell(), tasks.dtype, tasks["arrival_s"].astype(np.uint32)))
        self._scratch.write(tasks.view(np.uint8).data)

    def parts(self) -> Iterator[Part]:
        return map_ahead(self._merge, self._spans())

    def _spans(self) -> Iterator[list[np.ndarray]]:
        """Yield what each run holds of one span of time after another."""
        arrival_s = np.concatenate([own for _, _, own in self._runs])
        arrival_s.sort()
        starts_s = np.unique(arrival_s[::PART_TASKS])
        del arrival_s
        offsets = [
            offset + record.itemsize * np.append(np.searchsorted(own, starts_s), len(own))
            for offset, record, own in self._runs
        ]
        records = [record for _, record, _ in self._runs]
        for starts, ends in pairwise(np.transpose(offsets).tolist()):
            yield list(map(self._read, records, starts, ends))

    def _read(self, record: np.dtype, start: int, end: int) -> np.ndarray:
        self._scratch.seek(start)
        return np.frombuffer(self._scratch.read(end - start), record)

    def _merge(self, chunks: list[np.ndarray]) -> Part:
        columns = {name: np.concatenate([_field(c, name) for c in chunks]) for name in self._fields}
        order, ids, unlike = arrival_order(columns["arrival_s"]), np.zeros(0, np.uint64), 0
        if ID in columns:
            ids = columns.pop(ID)
            named = ids != 0
            ids = mixed(ids) + columns["site"].astype(np.uint64) if "site" in columns else ids
            repeated, unlike = _repeated(columns, ids, named)
            order, ids = order[~repeated[order]], ids[named & ~repeated]
        repeats = len(columns["arrival_s"]) - len(order)
        return Part({name: values[order] for name, values in columns.items()}, ids, repeats, unlike)


def _field(tasks: np.ndarray, name: str) -> np.ndarray:
    if name in MAY_BE_UNKNOWN:
        return tasks[name] if name in (tasks.dtype.names or ()) else np.full(len(tasks), np.nan)
    if name not in (tasks.dtype.names or ()):
        return np.zeros(len(tasks), DTYPES.get(name, "<u8"))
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
