"""How one column's cells become numbers or names."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trace_tools.arrays import text_to_arrow, to_arrow, to_numpy
from trace_tools.errors import TraceError
from trace_tools.tables import dates, numerals
from trace_tools.tables.shape import Shape

# Cells repeat, so text is read as a dictionary and each distinct cell is parsed once.
TEXT = pa.dictionary(pa.int32(), pa.string())
KEY = pa.binary()  # for ids, which seldom repeat and are only hashed
MAX_KEY_BYTES = 4_096
WORD_MASKS = np.array([2 ** (8 * size) - 1 for size in range(9)], np.uint64)
Cells = dict[int, pa.Array]
OPERATORS: dict[str, np.ufunc] = {"+": np.add, "*": np.multiply, "/": np.divide}


@dataclass(frozen=True)
class NumberField:
    """A `plain` column is left to Arrow's own conversion for as long as that succeeds.

    Bare numbers are multiplied by `scale`. A cell with a suffix, or like 1:02:03, has its own unit.
    A `whole` column comes as int32, which is faster, in each block that holds nothing else.
    Each of `terms` is one of the `OPERATORS` and another column, applied from left to right.
    """

    column: int
    decimal: str
    plain: bool
    scale: Fraction = Fraction(1)
    suffixes: Mapping[str, float] = field(default_factory=dict)
    elapsed: bool = False
    wrapping: str | None = None
    whole: bool = False
    terms: tuple[tuple[str, "NumberField"], ...] = ()

    @property
    def types(self) -> dict[int, pa.DataType]:
        own = pa.int32() if self.whole else pa.float64() if self.plain else TEXT
        return {self.column: own} | {term.column: TEXT for _, term in self.terms}

    def read(self, cells: Cells) -> np.ndarray:
        own = cells[self.column]
        if own.type == TEXT:
            values = self.parse(own.dictionary)[to_numpy(own.indices)]
        else:
            values = scaled(to_numpy(own), self.scale)
        for operator, term in self.terms:
            with np.errstate(all="ignore"):
                values = OPERATORS[operator](values, term.read(cells))
        return values

    def as_whole(self, shape: Shape) -> "NumberField":
        """Return the field as `whole`, if its sample allows."""
        cells = {row[self.column] for row in shape.rows}
        fits = self.scale.numerator == 1 and all(
            re.fullmatch("[0-9]{1,9}|1[0-9]{9}", c) for c in cells
        )
        return replace(self, whole=self.plain and fits)

    def parse(self, texts: pa.Array) -> np.ndarray:
        if self.wrapping:
            texts = pc.replace_substring_regex(texts, self.wrapping, "")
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
    keys = keys ^ keys >> 30
    keys *= np.uint64(0xBF58476D1CE4E5B9)
    keys ^= keys >> 27
    keys *= np.uint64(0x94D049BB133111EB)
    keys ^= keys >> 31
    return keys


def hashes(cells: pa.Array) -> np.ndarray:
    """Return a uint64 for each cell, which follows from its text alone, and is 0 for none.

    Eight bytes are read at a time. A shorter text is its own hash.
    """
    if cells.type == TEXT:
        return hashes(cells.dictionary)[to_numpy(cells.indices)]
    content = bytes(cells.buffers()[2] or b"")
    if any(mark in content for mark in b' \t"'):
        cells = pc.ascii_trim(cells.view(pa.string()), ' \t"')
        content = bytes(cells.buffers()[2] or b"")
    bounds = np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1)
    words = np.ndarray(len(content) + 1, "<u8", content + bytes(8), strides=1)
    starts, sizes = bounds[:-1], np.diff(bounds)
    keys = words[starts] & WORD_MASKS.take(sizes, mode="clip")
    rows, done = np.flatnonzero(sizes > 8), 8
    while len(rows) and done < MAX_KEY_BYTES:
        left = sizes[rows] - done
        word = words[starts[rows] + done] & WORD_MASKS.take(left, mode="clip")
        keys[rows] = mixed(keys[rows]) + word
        rows, done = rows[left > 8], done + 8
    return keys


def key_of(cells: Cells, columns: tuple[int, ...]) -> np.ndarray:
    """Return a hash of each row's cells in these columns, or 0 where the first is empty."""
    first, *others = (hashes(cells[column]) for column in columns)
    key = first
    for other in others:
        key = mixed(key) + other
    return key if first.all() else np.where(first == 0, first, key)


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
