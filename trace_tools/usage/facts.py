"""The site and the cores of each machine, from columns that repeat them in the machine's rows."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trace_tools.arrays import text_to_arrow, to_arrow
from trace_tools.errors import TraceError
from trace_tools.machine import Machine
from trace_tools.tables.numerals import MISSING, parse_numbers
from trace_tools.tables.options import NONE

MAX_CORES = 4_096
SITE_CURE = f"or pass --columns site={NONE} to import no sites"
CORES_CURE = f"or pass --columns cores={NONE} to import no core counts"


def distinct_pairs(
    ids: pa.Array, machine: np.ndarray, texts: pa.Array, text: np.ndarray
) -> pa.Array:
    """Return each distinct pair of `ids[machine[i]]` and `texts[text[i]]`, as two lines of text."""
    one = np.full(len(ids), -1, text.dtype)
    one[machine] = text
    # Nearly always a machine has one text, so only the other rows need sorting.
    (present,), (others,) = np.nonzero(one >= 0), np.nonzero(one[machine] != text)
    machine, text = np.append(present, machine[others]), np.append(one[present], text[others])
    machine, text = np.divmod(np.unique(machine * len(texts) + text), len(texts))
    halves = ids.take(to_arrow(machine)), texts.take(to_arrow(text))
    return pc.binary_join_element_wise(*halves, text_to_arrow(["\n"])[0])


class Facts:
    """Every machine has exactly one site, or none has any, and so with the number of cores.

    An empty cell says nothing, and neither do 0 cores.
    """

    def __init__(self) -> None:
        self._seen = dict.fromkeys(("site", "cores"), text_to_arrow([]))
        self._sites: dict[str, str] = {}
        self._cores: dict[str, float] = {}

    def add(self, pairs: Mapping[str, pa.Array], decimal: str) -> None:
        """Take note of a block's `distinct_pairs` for each role."""
        for machine_id, site in self._new(pairs, "site"):
            if site and (first := self._sites.setdefault(machine_id, site)) != site:
                raise TraceError(
                    f"machine {machine_id!r} is at two sites, {first!r} and {site!r}: correct "
                    f"the site, pass --columns machine=SITE+MACHINE with those columns' names if "
                    f"these are two machines, {SITE_CURE}"
                )
        for machine_id, cell in self._new(pairs, "cores"):
            if cell.lower() not in MISSING and (cores := _number(cell, decimal)) != 0:
                self._add_cores(machine_id, cell, cores)

    def attach(self, machine: Machine) -> Machine:
        if not self._sites and not self._cores:
            return machine
        machine_id = machine.machine_id
        for known, what, cure in (
            (self._sites, "site", SITE_CURE),
            (self._cores, "number of cores", CORES_CURE),
        ):
            if known and machine_id not in known:
                raise TraceError(
                    f"machine {machine_id!r} has no {what}, but others do: fill it in, {cure}"
                )
        site, cores = self._sites.get(machine_id, ""), self._cores.get(machine_id)
        return replace(machine, site=site, cores=cores)

    def _new(self, pairs: Mapping[str, pa.Array], role: str) -> Iterator[list[str]]:
        if role in pairs:
            new = pairs[role].filter(pc.invert(pc.is_in(pairs[role], self._seen[role])))
            self._seen[role] = pa.concat_arrays([self._seen[role], new])
            yield from (pair.split("\n") for pair in new.to_pylist())

    def _add_cores(self, machine_id: str, cell: str, cores: float) -> None:
        if not 1 <= cores <= MAX_CORES:
            raise TraceError(
                f"machine {machine_id!r} has {cell[:40]!r} as its cores, which is no number from "
                f"1 to {MAX_CORES:,}: correct it, {CORES_CURE}"
            )
        if (first := self._cores.setdefault(machine_id, cores)) != cores:
            fewer, more = sorted((first, cores))
            raise TraceError(
                f"machine {machine_id!r} has two numbers of cores, {fewer:g} and {more:g}: "
                f"correct them, give two machines different ids, {CORES_CURE}"
            )


@lru_cache(maxsize=MAX_CORES)
def _number(cell: str, decimal: str) -> float:
    """Digits alone skip Arrow's conversion, which imports pandas."""
    return float(cell if cell.isdecimal() else parse_numbers(text_to_arrow([cell]), decimal)[0])
