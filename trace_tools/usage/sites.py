"""The site of each machine, from a column that repeats it in the machine's rows."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trace_tools.arrays import text_to_arrow, to_arrow
from trace_tools.errors import TraceError
from trace_tools.machine import Machine
from trace_tools.tables.options import NONE

CURE = f"or pass --columns site={NONE} to import no sites"


def placements(ids: pa.Array, machine: np.ndarray, names: pa.Array, site: np.ndarray) -> pa.Array:
    """Return each distinct pair of `ids[machine[i]]` and `names[site[i]]`, as two lines of text."""
    pairs = np.unique(machine.astype(np.int64) * len(names) + site)
    machine, site = np.divmod(pairs, len(names))
    halves = ids.take(to_arrow(machine)), names.take(to_arrow(site))
    return pc.binary_join_element_wise(*halves, text_to_arrow(["\n"])[0])


class Sites:
    """Every machine has exactly one site, or none has any. An empty cell says nothing."""

    def __init__(self) -> None:
        self._seen = text_to_arrow([])
        self._sites: dict[str, str] = {}

    def add(self, pairs: pa.Array) -> None:
        """Take note of a block's `placements`."""
        new = pairs.filter(pc.invert(pc.is_in(pairs, self._seen)))
        self._seen = pa.concat_arrays([self._seen, new])
        for pair in new.to_pylist():
            machine_id, site = pair.split("\n")
            if site and (first := self._sites.setdefault(machine_id, site)) != site:
                raise TraceError(
                    f"machine {machine_id!r} is at two sites, {first!r} and {site!r}: correct "
                    f"the site, give two machines different ids, {CURE}"
                )

    def place(self, machine: Machine) -> Machine:
        if not self._sites:
            return machine
        if machine.machine_id not in self._sites:
            raise TraceError(
                f"machine {machine.machine_id!r} has no site, but others do: fill it in, {CURE}"
            )
        return replace(machine, site=self._sites[machine.machine_id])
