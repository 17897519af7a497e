"""Tables whose columns are lined up with spaces, rewritten with tabs. Lines keep their places."""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial

SAMPLE_BYTES = 100_000
RULER = re.compile(rb" *-{2,}(?: +-+)+ *")
COMMENT = re.compile(rb"(?m)^[ \t]*;[^\r\n]*")  # as in the Standard Workload Format
EDGES = re.compile(rb"(?m)^[ \t]*#[ \t]*|^[ \t]+|[ \t]+(?=\r|$)")
TWO_NUMBERS = re.compile(rb"(?:^|\t)-?[\d.]+ -?[\d.]+(?:\s|$)")  # in what would be one cell
GAPS = (
    re.compile(rb"[ \t]{2,}|\t"),  # names and cells may hold single spaces
    re.compile(rb"(?<![-/.]\d\d)[ \t]+|[ \t]+(?![ \t]|\d\d?:\d\d)"),  # only dates do
    re.compile(rb"[ \t]+"),
)


def with_tabs(first_block: bytes) -> Callable[[bytes], bytes] | None:
    """Return what rewrites each block of such a table, and None for any other table."""
    lines = first_block[:SAMPLE_BYTES].splitlines()
    if ruler := next(filter(RULER.fullmatch, lines[:10]), None):
        return partial(_cut, [dashes.start() for dashes in re.finditer(rb"-+", ruler)][1:])
    rows = [line for line in lines if line.strip() and not COMMENT.match(line)][:200]
    commented = any(map(COMMENT.match, lines[:1]))
    marks = re.compile(rb'[;|,"]' if commented else rb'[;|,"\t]')
    spaced = [row for row in rows if len(row.split()) > 1 and not marks.search(row)]
    if 2 * len(spaced) <= len(rows):
        return None

    def agreeing(gap: re.Pattern[bytes]) -> int:
        split = (_split(gap, row) for row in spaced)
        widths = Counter(row.count(b"\t") for row in split if not TWO_NUMBERS.search(row))
        return max((count for width, count in widths.items() if width), default=0)

    return partial(_split, max(GAPS, key=agreeing))


def _split(gap: re.Pattern[bytes], block: bytes) -> bytes:
    return gap.sub(b"\t", EDGES.sub(b"", COMMENT.sub(b"", block)))


def _cut(starts: list[int], block: bytes) -> bytes:
    """Cut each line where a ruler's columns start, since a cell may be blank."""
    cells = list(map(slice, [0, *starts], [*starts, None]))
    lines = (
        "" if RULER.fullmatch(line) else line.decode(errors="replace")
        for line in block.splitlines()
    )
    return "".join("\t".join(line[c].strip() for c in cells) + "\n" for line in lines).encode()
