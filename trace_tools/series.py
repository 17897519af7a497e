"""A set of per-machine CPU series on one clock, wherever it is kept."""

import difflib
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path

import numpy as np

from trace_tools.errors import TraceError
from trace_tools.machine import Machine, Profile


class Series(ABC):
    """Machines' CPU in bins of `step_s` seconds. Only `load` reads the bins."""

    step_s: int
    source: str
    machine_ids: tuple[str, ...]
    normalised = False  # whether the CPU was rescaled, so that it is no share of a machine

    @staticmethod
    def open(path: str | PathLike[str], memory: bool = False) -> "Series":
        """Open a series file. With `memory`, loaded machines have any `memory_pct` too."""
        from trace_tools.series_file import SeriesFile  # the built-in trace needs no pyarrow

        return SeriesFile(Path(path), memory)

    @property
    @abstractmethod
    def digest(self) -> str:
        """A hash of the step and of every machine's id, CPU bins, site and cores."""

    @property
    @abstractmethod
    def profiles(self) -> Mapping[str, Profile]:
        """Each machine's profile, in the order of `machine_ids`."""

    @property
    def sites(self) -> Mapping[str, str]:
        """Every machine's site by its id, or nothing if the trace names no sites."""
        return {}

    @property
    def cores(self) -> Mapping[str, float]:
        """Every machine's number of cores by its id, or nothing if the trace gives none."""
        return {}

    @abstractmethod
    def _read(self, machine_ids: Sequence[str]) -> Iterator[Machine]: ...

    def load(self, machine_ids: Sequence[str]) -> Iterator[Machine]:
        """Read these machines, one at a time and in this order."""
        self.check_ids(machine_ids)
        return self._read(machine_ids)

    def stretches(self, machine_id: str) -> list[tuple[int, int]]:
        """Return the (start, end) of each part of a machine's series between long holes."""
        return self.profiles[machine_id].stretches

    def check_ids(self, machine_ids: Iterable[str]) -> None:
        known = set(self.machine_ids)
        for machine_id in machine_ids:
            if machine_id not in known:
                (nearest,) = difflib.get_close_matches(machine_id, known, n=1, cutoff=0)
                raise TraceError(
                    f"the trace has no machine {machine_id!r}; the nearest is {nearest!r}"
                )


class ContentHash:
    """Builds a series' digest from its machines, given in order."""

    def __init__(self, step_s: int) -> None:
        self._hash = hashlib.sha256(f"{step_s}\n".encode())

    def add(self, machine: Machine) -> None:
        self._hash.update(f"{len(machine.time_s)} {machine.machine_id}\n".encode())
        if machine.site:
            self._hash.update(f"{machine.site}\n".encode())
        if machine.cores is not None:
            self._hash.update(f"\0{float(machine.cores)} cores\n".encode())
        self._hash.update(np.ascontiguousarray(machine.time_s, "<i8").data)
        self._hash.update(np.ascontiguousarray(machine.cpu_pct, "<f4").data)

    def digest(self) -> str:
        return self._hash.hexdigest()
