"""Reading a table block by block on several threads, with every row accounted for."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from trace_tools.arrays import text_to_arrow, to_arrow, to_numpy, whole
from trace_tools.errors import TraceError
from trace_tools.tables.fields import TEXT, Cells
from trace_tools.tables.shape import Shape
from trace_tools.threads import map_ahead

MALFORMED = "wrong number of fields or an open quote"
PART_BYTES = 1 << 20
SAMPLE_CHARS = 200

T = TypeVar("T")
# Takes a block's columns, and each row's line in the block, from 0. Gives what it made of the good
# rows, and reason → mask of bad rows.
Convert = Callable[[Cells, np.ndarray], tuple[T, Mapping[str, np.ndarray]]]


@dataclass
class Skipped:
    """The rows skipped for one reason, and the first of them. Line 0 is an unknown line."""

    rows: int
    table: str = ""
    line: int = 0
    text: str = ""


@dataclass
class Tally:
    """What became of the rows. Lines above the data, and lines with no cell filled, are none."""

    used: int = 0
    skipped: dict[str, Skipped] = field(default_factory=dict)

    @property
    def read(self) -> int:
        return self.used + sum(skipped.rows for skipped in self.skipped.values())

    @property
    def reasons(self) -> str:
        counts = (f"{lost.rows:,} × {why}" for why, lost in self.skipped.items())
        return ", ".join(counts) or "no rows"

    def add(self, other: "Tally", lines_before: int = 0) -> None:
        self.used += other.used
        for reason, new in other.skipped.items():
            first = Skipped(0, new.table, new.line + lines_before, new.text)
            self.skipped.setdefault(reason, first).rows += new.rows

    def check_mostly_readable(self, name: str, excused: Collection[str]) -> None:
        """Where a table itself says that it has no value, it was read correctly: `excused`."""
        bad = {why: lost for why, lost in self.skipped.items() if why not in excused}
        count = sum(lost.rows for lost in bad.values())
        if 2 * count > self.read:
            reason, worst = max(bad.items(), key=lambda item: item[1].rows)
            raise TraceError(
                f"{name}: {count:,} of {self.read:,} rows can't be used, most for this reason: "
                f"{reason}, as in line {worst.line:,}: {worst.text!r}. Check the file, and which "
                "columns and units are read"
            )


@dataclass(frozen=True)
class _Part(Generic[T]):
    result: T
    tally: Tally
    lines: int


def read_table(
    shape: Shape,
    blocks: Iterable[bytes],
    types: Mapping[int, pa.DataType],
    convert: Convert[T],
    tally: Tally,
    rows_a_line: int = 1,
    in_order: bool = False,
) -> Iterator[T]:
    """Yield `convert`'s result for each block, in order, and count the rows in `tally`.

    Columns come in the given types, but all as TEXT in a block where one doesn't convert.
    With several `rows_a_line`, `convert`'s masks go through all lines once for each.
    Blocks are converted side by side, unless `convert` needs them `in_order`.
    """
    lines = shape.top_lines
    read_block = partial(_read_block, shape, types, convert, rows_a_line)
    data = _after_top(blocks, shape.top_lines)
    for part in map(read_block, data) if in_order else map_ahead(read_block, data):
        tally.add(part.tally, lines)
        lines += part.lines
        yield part.result


def _after_top(blocks: Iterable[bytes], top_lines: int) -> Iterator[bytes]:
    top = re.compile(rb"(?:\xef\xbb\xbf)?(?:[^\r\n]*(?:\r\n?|\n)){%d}" % top_lines)
    for number, block in enumerate(blocks):
        if number == 0 and (match := top.match(block)):
            block = block[match.end() :]
        if block:
            yield block


def _read_block(
    shape: Shape,
    types: Mapping[int, pa.DataType],
    convert: Convert[T],
    rows_a_line: int,
    block: bytes,
) -> _Part[T]:
    lines = _Lines(block, shape.separator)
    try:
        cells = _parse(shape, block, types)
        count = len(next(iter(cells.values())))
        if b'"' in block and (count != lines.count or lines.last.count(b'"') % 2):
            raise pa.ArrowInvalid("a quote runs over the end of its line")
        parsed, bad_lines = np.arange(count), {}
    except pa.ArrowInvalid:
        well_formed = lines.match(_row_pattern(shape))
        cells = _parse_some(shape, lines.joined(well_formed), types)
        count, parsed = len(well_formed), np.flatnonzero(well_formed)
        bad_lines = {MALFORMED: np.flatnonzero(~well_formed).repeat(rows_a_line)}

    result, faults = convert(cells, parsed)
    if not faults and not bad_lines:
        return _Part(result, Tally(used=count * rows_a_line), count)
    unclaimed = np.ones(len(parsed) * rows_a_line, dtype=bool)
    for reason, mask in faults.items():
        bad_lines[reason] = parsed.take(np.flatnonzero(mask & unclaimed) % max(1, len(parsed)))
        unclaimed &= ~mask
    tally = Tally(used=int(np.count_nonzero(unclaimed)))
    for reason, numbers in bad_lines.items():
        if len(numbers := lines.filled(numbers)):
            first = int(numbers.min())
            text = lines.shown(first)[:SAMPLE_CHARS]
            tally.skipped[reason] = Skipped(len(numbers), shape.name, first + 1, text)
    return _Part(result, tally, count)


def _parse(shape: Shape, data: bytes | pa.Buffer, types: Mapping[int, pa.DataType]) -> Cells:
    """Parse a row from every line, the empty ones too, so that rows keep their line numbers."""
    with suppress(pa.ArrowInvalid):  # Arrow is faster with one spelling of null, and in small parts
        return _parse_as(shape, data, types, [""], PART_BYTES)
    types = {c: pa.float64() if kind == pa.int32() else kind for c, kind in types.items()}
    return _parse_as(shape, data, types, None, len(data) + 1)


def _parse_as(
    shape: Shape,
    data: bytes | pa.Buffer,
    types: Mapping[int, pa.DataType],
    nulls: list[str] | None,
    part_bytes: int,
) -> Cells:
    table = csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(
            column_names=list(map(str, range(shape.width))),
            use_threads=False,
            block_size=part_bytes,
        ),
        csv.ParseOptions(delimiter=shape.separator, ignore_empty_lines=False),
        csv.ConvertOptions(
            column_types={str(column): kind for column, kind in types.items()},
            include_columns=list(map(str, types)),
            null_values=nulls,
        ),
        pa.system_memory_pool(),  # Arrow's own hands its pages back after every block
    )
    return {column: whole(table[str(column)]) for column in types}


def _parse_some(shape: Shape, data: pa.Buffer, types: Mapping[int, pa.DataType]) -> Cells:
    if not len(data):
        return {column: pa.array([], TEXT) for column in types}
    return _parse(shape, data, dict.fromkeys(types, TEXT))


def _row_pattern(shape: Shape) -> str:
    separator = rf"\x{ord(shape.separator):02x}"
    cell = f'(?:"(?:[^"]|"")*"|[^"{separator}][^{separator}]*|)'
    # RE2 repeats a group 1,000 times at most.
    thousands, rest = divmod(shape.width - 1, 1_000)
    more = "".join(f"(?:{separator}{cell}){{{count}}}" for count in [1_000] * thousands + [rest])
    return f"^{cell}{more}$"


class _Lines:
    """A block's lines, which are split only if something is wrong with one."""

    def __init__(self, block: bytes, separator: str) -> None:
        self._block, self._separator = block, separator

    @property
    def count(self) -> int:
        block = self._block
        returns = block.count(b"\r") - block.count(b"\r\n") if b"\r" in block else 0
        return block.count(b"\n") + returns + (not block.endswith((b"\n", b"\r")))

    @property
    def last(self) -> bytes:
        return self._block[self._block.rfind(b"\n", 0, -1) + 1 :]

    @cached_property
    def _content(self) -> bytes:
        block = self._block
        return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block

    @cached_property
    def _raw(self) -> pa.Array:
        """Each line's bytes with its end, not copied, for a look at a few of them."""
        content = self._content
        ends = np.flatnonzero(np.frombuffer(content, np.uint8) == ord("\n")) + 1
        bounds = np.concatenate([[0], ends, [len(content)]]).astype(np.int32)
        buffers = [None, pa.py_buffer(bounds), pa.py_buffer(content)]
        return pa.Array.from_buffers(pa.binary(), len(bounds) - 1, buffers)

    def shown(self, number: int) -> str:
        line: bytes = self._raw[number].as_py()
        return line.decode(errors="backslashreplace").removesuffix("\n")

    @cached_property
    def text(self) -> pa.Array:
        decoded = self._content.decode(errors="backslashreplace").removesuffix("\n")
        return pc.split_pattern(text_to_arrow([decoded]), "\n").values

    def match(self, pattern: str) -> np.ndarray:
        return pc.match_substring_regex(self.text, pattern).to_numpy(zero_copy_only=False)

    def joined(self, keep: np.ndarray) -> pa.Buffer:
        kept = self.text.filter(keep)
        return pc.binary_join(pa.ListArray.from_arrays([0, len(kept)], kept), "\n")[0].as_buffer()

    def filled(self, numbers: np.ndarray) -> np.ndarray:
        """Return those of the lines that hold more than separators and space."""
        if not len(numbers):
            return numbers
        distinct, places = np.unique(numbers, return_inverse=True)
        own = self._raw.take(to_arrow(distinct)).view(pa.string())
        rest = pc.ascii_trim(own, f' \t\n"\x1a{self._separator}')
        return numbers[to_numpy(pc.binary_length(rest))[places] > 0]
