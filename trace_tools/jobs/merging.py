"""Sorted runs of tasks wait in a scratch file, and come back merged in order of arrival."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import IO

import numpy as np

from trace_tools.job_table import JobTable
from trace_tools.threads import map_ahead

PART_TASKS = 250_000


def arrival_order(arrival_s: np.ndarray) -> np.ndarray:
    """A stable argsort by whole seconds below 2³², several times as fast as numpy's own."""
    keys = arrival_s.astype(np.uint64) << 32 | np.arange(len(arrival_s), dtype=np.uint64)
    keys.sort()
    return keys.astype(np.uint32).astype(np.intp)


class Merger:
    """Only the arrivals stay in memory, at four bytes a task. Ties keep the order of the input."""

    def __init__(self, scratch: IO[bytes]) -> None:
        self._scratch = scratch
        self._record = np.dtype([])
        self._runs: list[tuple[int, np.ndarray]] = []  # (offset in the file, arrivals)

    def add(self, tasks: np.ndarray) -> None:
        """Take records sorted by arrival, with the same fields each time."""
        self._record = tasks.dtype
        self._runs.append((self._scratch.tell(), tasks["arrival_s"].astype(np.uint32)))
        self._scratch.write(tasks.view(np.uint8).data)

    def parts(self, site_names: tuple[str, ...]) -> Iterator[JobTable]:
        """Without `site_names`, the parts have no sites."""
        return map_ahead(partial(self._merge, site_names), self._spans())

    def _spans(self) -> Iterator[list[bytes]]:
        """Yield what each run holds of one span of time after another."""
        arrival_s = np.concatenate([own for _, own in self._runs])
        arrival_s.sort()
        starts_s = np.unique(arrival_s[::PART_TASKS])
        del arrival_s
        offsets = [
            offset + self._record.itemsize * np.append(np.searchsorted(own, starts_s), len(own))
            for offset, own in self._runs
        ]
        for starts, ends in pairwise(np.transpose(offsets).tolist()):
            yield list(map(self._read, starts, ends))

    def _read(self, start: int, end: int) -> bytes:
        self._scratch.seek(start)
        return self._scratch.read(end - start)

    def _merge(self, site_names: tuple[str, ...], chunks: list[bytes]) -> JobTable:
        tasks = np.frombuffer(b"".join(chunks), self._record)
        order = arrival_order(tasks["arrival_s"])
        names = [name for name in self._record.names or () if name != "site" or site_names]
        return JobTable(**{name: tasks[name][order] for name in names}, site_names=site_names)
