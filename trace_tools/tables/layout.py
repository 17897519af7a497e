"""What is known of a published table, and how a file is seen to be one."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from trace_tools.tables.rows import Rows
from trace_tools.tables.shape import Shape, words

Content = Literal["usage", "jobs", "inventory", "signal"]


@dataclass(frozen=True)
class Join:
    """A row takes the `roles` from the row of the same `key` in another table."""

    table: "Layout"
    roles: tuple[str, ...]
    required: bool


@dataclass(frozen=True, eq=False)
class Layout:
    """One table of one trace. Names are matched in lower case, without spaces and marks.

    With a header it is known by `telltale`, a pattern over its sorted names. Without one it is
    known by `kinds`, a pattern over `Shape.kinds`, and by whatever else `fits` asks.
    """

    source: str  # who published it, as in "Alibaba's 2018"
    table: str
    format: str = ""  # what --format calls it
    holds: Content | None = None  # None for a table that is only ever named
    fields: str = ""  # its columns' names in order, which stand in for a header
    telltale: str | None = None
    kinds: str | None = None
    fits: Callable[[Shape], bool] = lambda shape: True
    files: str | None = None  # a pattern for its files' names, if these are not like `table`
    # role → patterns for its column's name, the best first. A+B is two columns.
    columns: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)  # by role; `time` is for all moments
    suffixes: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # by role
    date_order: str | None = None
    step_s: int | None = None  # between rows that have no times
    spare_names: int = 0  # at the header's end, over no column
    rule: Callable[[Rows], None] | None = None  # changes values, and leaves rows out
    in_order: bool = False  # whether the rule needs the earlier blocks
    zero_cpu: bool = False  # whether a job that asks for 0 cores ran all the same
    join: Join | None = None
    mark: str | None = None  # what the stored file says of itself
    note: str | None = None  # what a user should know of the result

    @property
    def name(self) -> str:
        return f"{self.source} {self.table} table"

    @property
    def plain_fields(self) -> list[str]:
        return ["".join(words(name)) for name in self.fields.split(",")]

    def names_file(self, stem: str) -> bool:
        pattern = self.files or re.escape(self.table)
        return bool(re.fullmatch(rf"(?i)(?:{pattern})(_\d+)?", stem))

    def recognises(self, shape: Shape) -> bool:
        if not shape.header:
            return self._index_columns(shape) is not None
        return bool(
            self.telltale and re.search(self.telltale, " ".join(sorted(shape.plain_header)))
        )

    def named(self, shape: Shape) -> Shape:
        """Return the shape with this layout's names, where it has none of its own."""
        if shape.header:
            spare = len(shape.header) - shape.width == self.spare_names
            return replace(shape, header=shape.header[: shape.width]) if spare else shape
        shift = self._index_columns(shape)
        if shift is None:  # the user named the layout, and columns were added or dropped
            shift = int(shape.cells(0)[:3] in (["0", "1", "2"], ["1", "2", "3"]))
        names = [""] * shift + self.fields.split(",") + [""] * shape.width
        return replace(shape, header=tuple(names[: shape.width]))

    def find(self, shape: Shape, role: str) -> tuple[int, ...]:
        """Return the role's columns, as far as the table has them."""
        names = ["".join(words(name)) for name in shape.names]

        def best(patterns: str) -> list[int]:
            fitting = (
                c for p in patterns.split() for c, n in enumerate(names) if re.fullmatch(p, n)
            )
            return list(fitting)[:1]

        return tuple(c for part in self.columns.get(role, "").split("+") for c in best(part))

    def _index_columns(self, shape: Shape) -> int | None:
        """Return the number of index columns before the layout's own, or None if it doesn't fit."""
        for shift in (0, 1) if self.kinds else ():
            if re.fullmatch(f"(?:{self.kinds})-*", shape.kinds[shift:]):
                index = shape.cells(0) if shift else []
                counts_rows = all(map(str.isdigit, index)) and len(set(index)) == len(index)
                rows = [row[shift:] for row in shape.rows]
                if counts_rows and self.fits(replace(shape, width=shape.width - shift, rows=rows)):
                    return shift
        return None


def cells_like(column: int, pattern: str) -> Callable[[Shape], bool]:
    """Return a test that nearly all of a column's cells have this form."""

    def fits(shape: Shape) -> bool:
        cells = shape.cells(column)
        return sum(bool(re.fullmatch(pattern, cell)) for cell in cells) >= 0.9 * len(cells)

    return fits


def on_grid(grid: int) -> Callable[[Shape], bool]:
    """Return a test for a column of times on the grid, then one of ids that are no measurements."""

    def fits(shape: Shape) -> bool:
        times, ids = shape.cells(0), shape.cells(1)
        regular = sum(int(time) % grid == 0 for time in times if re.fullmatch("[0-9]{1,19}", time))
        shared_times = len(set(times)) < len(times) or len(set(ids)) == 1
        numbered = shared_times and sum(map(str.isdigit, ids)) >= 0.9 * len(ids)
        return regular >= 0.9 * len(times) and (numbered or shape.kinds[1] == "t")

    return fits
