"""A block of a table's rows by role, in the roles' own units, and which of them can't be used."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from trace_tools.tables.fields import Text, missing


@dataclass
class Rows:
    """A row that has several `faults` counts under the first.

    `expected` and `carried` are shared by all blocks: the faults that are no sign of a misreading,
    and what a rule keeps from one block for the next.
    """

    count: int
    lines: np.ndarray  # of the rows in their block, from 0
    cells: dict[str, pa.Array]
    expected: set[str]
    carried: dict[str, np.ndarray]
    numbers: dict[str, np.ndarray] = field(default_factory=dict)
    texts: dict[str, Text] = field(default_factory=dict)
    keys: dict[str, np.ndarray] = field(default_factory=dict)  # hashes of ids, or 0 for none
    faults: dict[str, np.ndarray] = field(default_factory=dict)

    def __contains__(self, role: str) -> bool:
        return role in self.numbers

    def __getitem__(self, role: str) -> np.ndarray:
        return self.numbers[role]

    def __setitem__(self, role: str, values: np.ndarray) -> None:
        self.numbers[role] = values
        self.cells.pop(role, None)  # which no longer tell an empty value from an unreadable one

    def get(self, role: str, default: float = np.nan) -> np.ndarray:
        """Return a role's numbers, with the default where the table has none."""
        if role not in self:
            return np.full(self.count, default)
        return np.where(self.empty(role), default, self[role])

    def empty(self, role: str) -> np.ndarray:
        """Tell which rows say nothing in this role, rather than something unreadable."""
        unknown = np.isnan(self[role])
        return (
            unknown & missing(self.cells[role]) if role in self.cells and unknown.any() else unknown
        )

    def reject(self, reason: str, rows: np.ndarray) -> None:
        if rows.any():
            self.faults[reason] = rows | self.faults.get(reason, False)

    def leave_out(self, reason: str, rows: np.ndarray) -> None:
        """Reject rows of a kind that a table read rightly can be full of."""
        self.expected.add(reason)
        self.reject(reason, rows)

    @property
    def good(self) -> np.ndarray | slice:
        """An index of the rows without a fault."""
        if not self.faults:
            return slice(None)
        return np.flatnonzero(~np.logical_or.reduce(list(self.faults.values())))
