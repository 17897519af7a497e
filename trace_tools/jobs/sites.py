"""One numbering of the sites, for all blocks and tables of an import."""

import numpy as np

from trace_tools.errors import TraceError
from trace_tools.jobs.reading import Tasks
from trace_tools.tables.numerals import MISSING
from trace_tools.tables.options import NONE

MAX_SITES = 10_000
NO_SITE = set(MISSING) - {"na"}  # which can be North America


class SiteCodes:
    """Code 0 is the name "", of the tasks whose site is unknown."""

    def __init__(self) -> None:
        self._codes = {"": 0}

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each code, or nothing if no task has a site."""
        return tuple(self._codes) if len(self._codes) > 1 else ()

    def renumber(self, tasks: Tasks, table: str) -> np.ndarray:
        """Return the records, with these codes in place of their block's own."""
        own, codes = tasks.records["site"], np.zeros(len(tasks.site_names), np.int32)
        for used in np.flatnonzero(np.bincount(own)).tolist():
            if (name := tasks.site_names[used]).lower() not in NO_SITE:
                codes[used] = self._codes.setdefault(name, len(self._codes))
        if len(self._codes) > MAX_SITES + 1:
            raise TraceError(
                f"{table} names more than {MAX_SITES:,} sites, such as {self.names[-1][:40]!r}: "
                f"pass --columns site=NAME with the right column, or site={NONE} for none"
            )
        tasks.records["site"] = codes[own]
        return tasks.records
