"""How one column's cells become numbers or names."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trace_tools.arrays import text_to_arrow, to_arrow, to_numpy
from trace_tools.errors import TraceError
from trace_tools.tables import dates, numerals
from trace_tools.tables.shape import Shape

# Cells repeat, so text is read as a dictionary and each distinct cell is parsed once.
TEXT = pa.dictionary(pa.int32(), pa.string())
Cells = dict[int, pa.Array]


@dataclass(frozen=True)
class NumberField:
    """A `plain` column is left to Arrow's own conversion for as long as that succeeds.

    Bare numbers are multiplied by `scale`. A cell with a suffix, or like 1:02:03, has its own unit.
    A `whole` column comes as int32, which is faster, in each block that holds nothing else.
    """

    column: int
    decimal: str
    plain: bool
    scale: Fraction = Fraction(1)
    suffixes: Mapping[str, float] = field(default_factory=dict)
    elapsed: bool = False
    whole: bool = False

    @property
    def types(self) -> dict[int, pa.DataType]:
        return {self.column: pa.int32() if self.whole else pa.float64() if self.plain else TEXT}

    def read(self, cells: Cells) -> np.ndarray:
        own = cells[self.column]
        if own.type != TEXT:
            return scaled(to_numpy(own), self.scale)
        return self.parse(own.dictionary)[to_numpy(own.indices)]

    def as_whole(self, shape: Shape) -> "NumberField":
        """Return the field as `whole`, if its sample allows."""
        cells = {row[self.column] for row in shape.rows}
        fits = self.scale == 1 and all(cell.isdecimal() and int(cell) < 2**31 for cell in cells)
        return replace(self, whole=self.plain and fits)

    def parse(self, texts: pa.Array) -> np.ndarray:
        values = scaled(numerals.parse_numbers(texts, self.decimal), self.scale)
        if self.suffixes:
            values = np.fmax(values, numerals.parse_suffixed(texts, self.decimal, self.suffixes))
        return np.fmax(values, dates.parse_elapsed(texts)) if self.elapsed else values

    def sample(self, shape: Shape) -> np.ndarray:
        """Return the value in each of the shape's sample rows."""
        cells = [row[self.column] for row in shape.rows]
        if not self.plain:
            return self.parse(text_to_arrow(cells))
        known = {cell: float(cell) for cell in set(cells) if cell and numerals.is_plain(cell)}
        return scaled(np.array([known.get(cell, np.nan) for cell in cells]), self.scale)


@dataclass(frozen=True)
class Text:
    """Row `i` holds `names[codes[i]]`."""

    names: pa.Array
    codes: np.ndarray

    @staticmethod
    def of(column: pa.Array) -> "Text":
        names = pc.utf8_trim(column.dictionary, ' \t"\u00a0\ufeff')
        return Text(names, to_numpy(column.indices))

    @staticmethod
    def same(name: str, rows: int) -> "Text":
        return Text(text_to_arrow([name]), np.zeros(rows, np.int32))

    def matching(self, pattern: str) -> np.ndarray:
        return to_numpy(pc.match_substring_regex(self.names, pattern))[self.codes]

    def joined(self, other: "Text") -> "Text":
        """Return `own/other` for each row."""
        pairs = self.codes.astype(np.int64) * len(other.names) + other.codes
        pairs, codes = np.unique(pairs, return_inverse=True)
        own, others = map(to_arrow, np.divmod(pairs, max(1, len(other.names))))
        halves = self.names.take(own), other.names.take(others)
        return Text(pc.binary_join_element_wise(*halves, text_to_arrow(["/"])[0]), codes)

    @cached_property
    def hashes(self) -> np.ndarray:
        """A uint64 for each row, which follows from its text alone, and is 0 for none."""
        _, offsets, data = self.names.buffers()
        bounds = np.frombuffer(offsets, np.int32, len(self.names) + 1)
        letters = np.frombuffer(data or b"", np.uint8, bounds[-1])
        places = np.arange(len(letters)) - np.repeat(bounds[:-1], np.diff(bounds))
        sums = np.append(np.uint64(0), mixed(places.astype(np.uint64) << 8 | letters).cumsum())
        return np.diff(sums[bounds])[self.codes]


@dataclass(frozen=True)
class TextField:
    """The names in one column, or in several joined by slashes. With none, every row has `name`."""

    columns: tuple[int, ...]
    name: str = ""

    @property
    def types(self) -> dict[int, pa.DataType]:
        return dict.fromkeys(self.columns, TEXT)

    def read(self, cells: Cells) -> Text:
        if not self.columns:
            return Text.same(self.name, len(next(iter(cells.values()))))
        text, *others = (Text.of(cells[column]) for column in self.columns)
        for other in others:
            text = text.joined(other)
        return text


@np.errstate(over="ignore")
def scaled(values: np.ndarray, scale: Fraction) -> np.ndarray:
    """Multiply without the error of a float such as 0.01."""
    values = values if scale.numerator == 1 else values * scale.numerator
    return values if scale.denominator == 1 else values / scale.denominator


def mixed(keys: np.ndarray) -> np.ndarray:
    """Scramble uint64 keys, as the last step of SplitMix64 does."""
    keys = (keys ^ keys >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ keys >> 27) * np.uint64(0x94D049BB133111EB)
    return keys ^ keys >> 31


def key_of(cells: Cells, columns: tuple[int, ...]) -> np.ndarray:
    """Return a hash of each row's cells in these columns, or 0 where the first is empty."""
    first, *others = (Text.of(cells[column]).hashes for column in columns)
    key = first
    for other in others:
        key = mixed(key) + other
    return np.where(first == 0, first, key)


def missing(own: pa.Array) -> np.ndarray:
    """Tell the cells that hold nothing from those that hold something unreadable."""
    if own.type != TEXT:
        return np.isnan(to_numpy(own))
    text = pc.utf8_lower(pc.utf8_trim_whitespace(own.dictionary))
    return to_numpy(pc.is_in(text, text_to_arrow(list(numerals.MISSING))))[to_numpy(own.indices)]


def number_field(shape: Shape, column: int, decimal: str | None) -> NumberField:
    """Plan to read numbers, taking the decimal mark from the table unless it is given."""
    distinct = dict.fromkeys(shape.cells(column))
    cells = list(filter(numerals.is_numeral, distinct))
    doubtful = next(filter(numerals.is_ambiguous, cells), None)
    if doubtful and "." in doubtful and shape.separator == ",":
        decimal = decimal or numerals.decimal_mark(cells) or "."
    decimal = decimal or numerals.decimal_mark(cells) or shape.decimal_mark
    if doubtful and not decimal:
        raise TraceError(
            f"{shape.name}: in {shape.label(column)}, the mark in {doubtful!r} could be decimal "
            "or group thousands: pass --decimal point or --decimal comma"
        )
    # Under a decimal comma Arrow would take 1.234 for a fraction.
    plain = decimal != "," and all(map(numerals.is_plain, distinct))
    return NumberField(column, decimal or ".", plain)
