"""How one column's cells become values."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trace_tools.arrays import to_numpy
from trace_tools.errors import TraceError
from trace_tools.tables import dates, numerals
from trace_tools.tables.shape import Shape

# Cells repeat, so text is read as a dictionary and each distinct cell is parsed once.
TEXT = pa.dictionary(pa.int32(), pa.string())


@dataclass(frozen=True)
class NumberField:
    """A `plain` column is left to Arrow's own conversion for as long as that succeeds."""

    column: int
    decimal: str
    plain: bool

    @property
    def types(self) -> dict[int, pa.DataType]:
        return {self.column: pa.float64() if self.plain else TEXT}

    def read(self, cells: dict[int, pa.Array]) -> np.ndarray:
        own = cells[self.column]
        if own.type != TEXT:
            return to_numpy(own)
        return numerals.parse_numbers(own.dictionary, self.decimal)[to_numpy(own.indices)]

    def sample(self, shape: Shape) -> np.ndarray:
        """Return the value in each of the shape's sample rows."""
        cells = [row[self.column] for row in shape.rows]
        if self.plain:
            return np.array([float(c) if c and numerals.is_plain(c) else np.nan for c in cells])
        return numerals.parse_numbers(pa.array(cells), self.decimal)


@dataclass(frozen=True)
class DateField:
    """Dates in one column, or a day in one and its time of day in `clock`."""

    column: int
    order: str
    clock: int | None = None

    @property
    def types(self) -> dict[int, pa.DataType]:
        return {column: TEXT for column in (self.column, self.clock) if column is not None}

    def read(self, cells: dict[int, pa.Array]) -> np.ndarray:
        own = cells[self.column]
        if self.clock is not None:
            halves = (half.dictionary_decode() for half in (own, cells[self.clock]))
            own = pc.binary_join_element_wise(*halves, " ").dictionary_encode()
        return dates.parse_dates(own.dictionary, self.order)[to_numpy(own.indices)]


@dataclass(frozen=True)
class ElapsedField:
    """Lengths of time written as `1:02:03`, or with days as `2-01:02:03`."""

    column: int

    @property
    def types(self) -> dict[int, pa.DataType]:
        return {self.column: TEXT}

    def read(self, cells: dict[int, pa.Array]) -> np.ndarray:
        own = cells[self.column]
        return dates.parse_elapsed(own.dictionary)[to_numpy(own.indices)]


def distinct_names(own: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Return a TEXT column's distinct cells without their padding, and each row's position."""
    return pc.utf8_trim(own.dictionary, ' \t"\u00a0\ufeff'), to_numpy(own.indices)


def missing(own: pa.Array) -> np.ndarray:
    """Tell the cells that hold nothing from those that hold something unreadable."""
    if own.type != TEXT:
        return np.isnan(to_numpy(own))
    text = pc.utf8_lower(pc.utf8_trim_whitespace(own.dictionary))
    empty = pc.is_in(text, pa.array(numerals.MISSING)).to_numpy(zero_copy_only=False)
    return empty[to_numpy(own.indices)]


def number_field(shape: Shape, column: int, decimal: str | None) -> NumberField:
    """Plan to read numbers, taking the decimal mark from the table unless it is given."""
    cells = list(filter(numerals.is_numeral, shape.cells(column)))
    every_cell = (cell for row in shape.rows for cell in row)
    doubtful = next(filter(numerals.is_ambiguous, cells), None)
    if doubtful and "." in doubtful and shape.separator == ",":
        decimal = decimal or numerals.decimal_mark(cells) or "."
    decimal = decimal or numerals.decimal_mark(cells) or numerals.decimal_mark(every_cell)
    if doubtful and not decimal:
        raise TraceError(
            f"{shape.name}: in {shape.label(column)}, the mark in {doubtful!r} could be decimal "
            "or group thousands: pass --decimal point or --decimal comma"
        )
    # Under a decimal comma Arrow would take 1.234 for a fraction.
    plain = decimal != "," and all(map(numerals.is_plain, cells))
    return NumberField(column, decimal or ".", plain)


def date_field(shape: Shape, column: int, order: str | None, clock: int | None) -> DateField:
    """Plan to read dates, taking the order of their parts from the table unless it is given."""
    cells = list(filter(dates.is_date, shape.cells(column)))
    order = order or dates.date_order(cells)
    if order is None:
        raise TraceError(
            f"{shape.name}: in {shape.label(column)}, dates such as {cells[0]!r} don't show "
            "which part is the day and which the month: pass --date-order dmy, mdy or ymd"
        )
    return DateField(column, order, clock)
