"""Numbers as people write them: `12,5`, `1.234,5`, `41%`, `500m`."""

import re
from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

PLAIN = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
SPACERS = " '\u00a0\u202f"
MONEY = "$€£¥"
NUMERAL = re.compile(
    rf"[+\-−]?(?:[{MONEY}] ?-?)?[.,]?[0-9][0-9.,{SPACERS}]*(?:[eE][+-]?[0-9]+)?\s*[%{MONEY}]?"
    r"|\([0-9][0-9.,]*\)|[0-9][0-9.,]*-"
)
SUFFIXED = r"^(?P<number>[0-9.,]*[0-9]) ?(?P<suffix>[A-Za-z]+)$"
MISSING = (
    "",
    "na",
    "n/a",
    "#n/a",
    "n/e",
    "nan",
    "nat",
    "null",
    "none",
    "<none>",
    "(null)",
    "unknown",
    "\\n",
    "-",
)

_MAYBE_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")


def is_numeral(cell: str) -> bool:
    return bool(NUMERAL.fullmatch(cell))


def is_plain(cell: str) -> bool:
    """Tell whether Arrow reads the cell as a number or as missing."""
    return not cell or bool(re.fullmatch(PLAIN, cell))


def is_ambiguous(cell: str) -> bool:
    """Tell whether the cell's one mark could be decimal or group thousands, as in `1,234`."""
    return bool(_MAYBE_GROUPED.fullmatch(cell))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the decimal mark that most of the telling cells use, if any cell tells."""
    votes = {".": 0, ",": 0}
    for cell in cells:
        if ("." in cell or "," in cell) and is_numeral(cell) and not is_ambiguous(cell):
            marks = re.findall("[.,]", cell)
            groups = marks.count(marks[-1]) > 1
            votes[{".": ",", ",": "."}[marks[-1]] if groups else marks[-1]] += 1
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def parse_numbers(cells: pa.Array, decimal: str) -> np.ndarray:
    """Return float64 values, with NaN for a cell that is no number."""
    text = pc.replace_substring_regex(pc.utf8_normalize(cells, "NFKC"), f"[{MONEY}]", "")
    # A minus as typographers and accountants write it
    text = pc.replace_substring_regex(text, r"^ *(?:−(.+)|\((.+)\)|(.*[0-9])-) *$", r"-\1\2\3")
    text = pc.utf8_rtrim(pc.utf8_trim_whitespace(text), f"%{SPACERS}")
    grouping = f"[{',' if decimal == '.' else '.'}{SPACERS}]"
    grouped = rf"^[+-]?[1-9][0-9]{{0,2}}(?:{grouping}[0-9]{{3}})+(?:[{decimal}][0-9]*)?$"
    ungrouped = pc.replace_substring_regex(text, grouping, "")
    text = pc.if_else(pc.match_substring_regex(text, grouped), ungrouped, text)
    text = pc.replace_substring(text, ",", ".")
    text = pc.if_else(pc.match_substring_regex(text, f"^{PLAIN}$"), text, None)
    return text.cast(pa.float64()).to_numpy(zero_copy_only=False)


def parse_suffixed(cells: pa.Array, decimal: str, sizes: Mapping[str, float]) -> np.ndarray:
    """Return the value of each cell such as `62.5G`, and NaN for any other."""
    numbers, suffixes = pc.extract_regex(pc.utf8_trim_whitespace(cells), SUFFIXED).flatten()
    known = pc.index_in(pc.utf8_lower(suffixes), pa.array(list(sizes), pa.string()))
    size = np.array([*sizes.values(), np.nan])[known.fill_null(len(sizes)).to_numpy()]
    return parse_numbers(numbers, decimal) * size
