"""The shape of a table, worked out from its first block: separator, header and sample rows."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from trace_tools.errors import TraceError
from trace_tools.tables.dates import is_clock, is_date
from trace_tools.tables.numerals import MISSING, decimal_mark, is_numeral

SEPARATORS = ("\t", ";", "|", ",", " ")
TOP_LINES = 200
SPREAD_LINES = 300
SHORT_LINE_BYTES = 500
HEAD_BYTES = 300_000  # beyond these, sample lines are found without splitting all
MAX_LINE_CHARS = 1_000_000


@dataclass(frozen=True)
class Shape:
    """Data starts after `top_lines` lines. `rows` is a sample of it, each of `width` cells."""

    name: str
    separator: str
    width: int
    header: tuple[str, ...] | None
    top_lines: int
    rows: list[list[str]]

    def cells(self, column: int) -> list[str]:
        """Return the column's sample cells that hold something."""
        return self._columns[column]

    @cached_property
    def _columns(self) -> list[list[str]]:
        columns = zip(*self.rows, strict=True) if self.rows else [()] * self.width
        return [[cell for cell in own if cell.lower() not in MISSING] for own in columns]

    @cached_property
    def decimal_mark(self) -> str | None:
        """The mark that most of the table's numbers use, if any of them tells."""
        return decimal_mark(cell for own in self._columns for cell in own)

    @cached_property
    def kinds(self) -> str:
        """A letter for each column, by most of its cells: number, date, text, or - for empty."""
        counts = (Counter(map(_kind, self.cells(column))) for column in range(self.width))
        return "".join(max("ndt", key=count.__getitem__) if count else "-" for count in counts)

    @property
    def header_fits(self) -> bool:
        if self.header is None:
            return False
        unnamed_data = self.kinds[len(self.header) :].strip("-")
        return not unnamed_data and not any(self.header[self.width :])

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Each column's name, or an empty string."""
        names = self.header[: self.width] if self.header and self.header_fits else ()
        return (*names, *[""] * (self.width - len(names)))

    @property
    def plain_header(self) -> list[str]:
        """The header's names in lower case, without spaces and marks."""
        return ["".join(words(name)) for name in self.header or ()]

    def headed(self, names: Sequence[str]) -> "Shape":
        """Return the shape under the names that a user gave."""
        named = replace(self, header=tuple(names))
        if not named.header_fits:
            raise TraceError(
                f"--fields has {len(names)} names, but the rows of {self.name} have {self.width} "
                "fields: give one name for each"
            )
        return named

    def label(self, column: int) -> str:
        name = self.names[column]
        return f"column {column + 1} ({name!r})" if name else f"column {column + 1}"

    def spelt(self, column: int) -> str:
        """Return how `--columns` can name the column."""
        name = self.names[column]
        usable = name and self.names.count(name) == 1 and not re.search(r"[=,+*/]|^[@\d]", name)
        return name if usable else str(column + 1)

    def find(self, wanted: str) -> int:
        """Return the column that a user means by a name, or by a number from 1."""
        if wanted in self.names and self.names.count(wanted) == 1:
            return self.names.index(wanted)
        matches = [i for i, name in enumerate(self.names) if name and words(name) == words(wanted)]
        if len(matches) == 1:
            return matches[0]
        if re.fullmatch("[0-9]{1,6}", wanted) and 1 <= int(wanted) <= self.width:
            return int(wanted) - 1
        names = ", ".join(repr(name) for name in self.names if name)
        raise TraceError(
            f"{self.name} has {'more than one' if matches else 'no'} column {wanted!r}: "
            f"give a number from 1 to {self.width}" + (f", or one of {names}" if names else "")
        )


@lru_cache(maxsize=10_000)
def words(name: str) -> tuple[str, ...]:
    """Split a column's name into lower-case words, as in `CpuUsage [%]`: cpu, usage, %."""
    name = unicodedata.normalize("NFKC", name).replace("μ", "µ")
    name = re.sub("[KMGT]iB|[kMG]Wh?(?![a-zH])|kB", lambda unit: f" {unit[0].lower()}", name)
    return tuple(re.findall(r"[^\W_]+|%", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def sniff(name: str, block: bytes, header_words: re.Pattern[str]) -> Shape:
    """Find a table's shape. Of the lines above the data, the header has most `header_words`."""
    if b"\0" in block[:1_000]:
        raise TraceError(
            f"{name} is not UTF-8 text: save a workbook or UTF-16 as CSV in UTF-8, and give an "
            "archive or Parquet as a file whose name ends in .gz, .tar, .zip or .parquet"
        )
    sample, top = _sample_lines(block)
    texts = [line[:MAX_LINE_CHARS].decode("utf-8-sig", errors="replace") for line in sample]
    if not any(map(str.strip, texts)):
        raise TraceError(f"{name} is empty")

    separator, width, rows = _split(texts)
    full = [number for number, row in enumerate(rows) if _is_data(row) and len(row) == width]
    if not full:
        raise TraceError(f"{name} has no rows of data: it starts with {texts[0][:80]!r}")
    # A title can be padded to the table's width and hold a number, but it fills fewer cells.
    filled = sorted(sum(map(bool, rows[number])) for number in full)[len(full) // 2]
    first = next(number for number in full if sum(map(bool, rows[number])) >= min(filled, 3))
    at = _header_line(rows[: min(first + 10, top)], first, width, header_words)

    if _heads_numbered_columns(rows[first : first + 2], header_words):
        at = first
    header = None if at is None else tuple(rows[at])
    title_lines = next(number for number, row in enumerate(rows) if _is_data(row))
    if at is None and _numbers_the_columns(rows[full[0] : full[0] + 2]):
        at = full[0]
    top_lines = min(title_lines, top) if at is None else at + 1
    data = [rows[number] for number in full if number >= top_lines]
    if not data:
        raise TraceError(f"{name} has a header and no rows of data")
    return Shape(name, separator, width, header, top_lines, data)


def _sample_lines(block: bytes) -> tuple[list[bytes], int]:
    """Return the first lines with others from all over the block, and how many the first are."""
    head_end = block.find(b"\n", HEAD_BYTES) + 1 or len(block)
    lines = block[:head_end].splitlines()
    # A table with thousands of columns is judged on fewer lines.
    fewer = min(20, 1 + head_end // max(1, len(lines)) // SHORT_LINE_BYTES)
    top, spread = TOP_LINES // fewer, SPREAD_LINES // fewer
    if head_end == len(block) or len(lines) < top + spread:
        lines += block[head_end:].splitlines()
        return lines[:top] + lines[top:][:: -max(1, (len(lines) - top) // spread)][::-1], top
    first = sum(map(len, lines[:top])) + 2 * top
    places = range(len(block) - 1, first, -((len(block) - first) // spread))
    starts = sorted({block.rfind(b"\n", 0, place) + 1 for place in places})
    rest = [block[at : block.find(b"\n", at) + 1 or None].rstrip(b"\r\n") for at in starts]
    return lines[:top] + rest, top


def _split(lines: list[str]) -> tuple[str, int, list[list[str]]]:
    """Return the separator that gives the most lines one width, that width, and the cells."""
    splits = []
    used = [mark for mark in SEPARATORS[1:] if any(mark in line for line in lines)]
    for separator in (SEPARATORS[0], *used):  # the first also stands for a single column
        rows = [
            split_line(line, separator) if separator in line else [line.strip()] for line in lines
        ]
        widths = Counter(len(row) for row in rows if len(row) > 1 and _is_data(row))
        width, agreeing = widths.most_common(1)[0] if widths else (1, 0)
        # With a comma and a tab between cells, a split at tabs leaves the commas behind.
        leftovers = sum(row[-2].endswith((",", ";")) for row in rows if len(row) > 1)
        if separator == "|":  # bars also join a list in one cell of a row with commas
            leftovers += sum(
                row[0].count(",") > 2 or ',"' in row[0] for row in rows if len(row) > 1
            )
        splits.append((agreeing - leftovers, separator, width, rows))
    most = max(split[0] for split in splits)
    # Commas and spaces also occur inside cells, so they must win clearly.
    return next(split[1:] for split in splits if split[0] >= 0.8 * most)


def split_line(line: str, separator: str) -> list[str]:
    try:
        cells = (
            next(csv.reader([line], delimiter=separator)) if '"' in line else line.split(separator)
        )
    except csv.Error:  # a cell of over 128 KB, so not this separator
        cells = [line]
    return [cell.strip().strip('"') for cell in cells]


@lru_cache(maxsize=10_000)
def _kind(cell: str) -> str:
    return "d" if is_date(cell) else "n" if is_numeral(cell) else "t"


def _is_data(row: list[str]) -> bool:
    return any(_kind(cell) != "t" or is_clock(cell) for cell in row)


def _header_line(
    rows: list[list[str]], first: int, width: int, header_words: re.Pattern[str]
) -> int | None:
    """Find the header: above the first line of data, or soon after it if it has known names."""

    def known(row: list[str]) -> int:
        return sum(any(map(header_words.fullmatch, words(cell))) for cell in row)

    def merit(number: int) -> tuple[int, int]:
        return known(rows[number]), sum(map(bool, rows[number]))

    named = [n for n, row in enumerate(rows) if not _is_data(row) and merit(n)[1] > 0]
    half_width = width / 2
    above = [n for n in named if n < first and len(rows[n]) > half_width]
    above = [n for n in above if merit(n)[0] > 1 or merit(n)[1] >= half_width]
    return max(above or [n for n in named if merit(n)[0] > 1], key=merit, default=None)


def _heads_numbered_columns(rows: list[list[str]], header_words: re.Pattern[str]) -> bool:
    """Tell whether the first of two rows is a header such as `time,1,2,3`."""
    name, *others = rows[0]
    named = any(map(header_words.fullmatch, words(name))) and all(map(str.isdigit, others))
    return named and len(rows) > 1 and _is_data(rows[1][:1])


def _numbers_the_columns(rows: list[list[str]]) -> bool:
    """Tell whether the first of two rows is `0,1,2` or `,0`, as pandas heads unnamed columns."""
    indexed = not rows[0][0] and bool(rows[-1][0])
    cells = rows[0] if rows[0][0] else rows[0][1:]
    return (indexed or len(cells) > 2) and cells == list(map(str, range(len(cells))))
