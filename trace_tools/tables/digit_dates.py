"""Dates in digits alone, such as 202505130945, and how they are told from counts."""

import re

import numpy as np

from trace_tools.arrays import text_to_arrow
from trace_tools.errors import TraceError
from trace_tools.tables import dates
from trace_tools.tables.options import DATE_ORDERS, either
from trace_tools.tables.shape import Shape, words

RECENT_S = (6e8, 2e9)  # counts since 1970 that a trace can have: 1989 to 2033
_YEAR, _TWO = "((?:19[7-9]|20[0-9])[0-9])", "([0-9]{2})"
_CLOCK = r"[-t_ ]?((?:[0-9]{2}){0,3})(?:\.[0-9]+)?(z?)$"
YEAR_FIRST = f"^{_YEAR}([01][0-9])([0-3][0-9]){_CLOCK}"
YEAR_LAST = f"^{_TWO}{_TWO}{_YEAR}{_CLOCK}"
SHORT_YEAR = f"^{_TWO}{_TWO}{_TWO}{_CLOCK}"


def pattern(shape: Shape, column: int, order: str | None) -> str | None:
    """Return the pattern of the column's dates. Only `YEAR_FIRST` needs no `order`.

    A stray cell, such as 0 for no date, must not make counts of the others.
    """
    cells = [cell for cell in shape.cells(column) if cell not in ("0", "-1")]
    forms = [YEAR_FIRST] if order in (None, "ymd") else [YEAR_LAST, YEAR_FIRST]
    for form in [*forms, SHORT_YEAR] if order else forms:
        if _share_of_dates(cells, form, order or "ymd") >= 0.9:
            return form
    return None


def _share_of_dates(cells: list[str], form: str, order: str) -> float:
    fits = re.compile(form).match
    cells = [f"0{cell}" if len(cell) % 2 and cell.isdigit() else cell.lower() for cell in cells]
    if not (fitting := list(filter(fits, cells))):
        return 0
    texts = dates.spelt_out(text_to_arrow(fitting), form, half=0)
    return float(np.isfinite(dates.parse_dates(texts, order)).sum() / len(cells))


def check_none(shape: Shape, column: int) -> None:
    """Raise if what would be read as counts could as well be dates in some order."""
    cells = list(dict.fromkeys(shape.cells(column)))
    if not cells or not _suggest_dates(cells, shape.names[column]):
        return
    cures = [
        f"--date-order {order}"
        for order in reversed(DATE_ORDERS)
        if any(_share_of_dates(cells, form, order) == 1 for form in (YEAR_LAST, SHORT_YEAR))
    ]
    if cures:
        counts = f", or if they count --time-unit {'s' if len(cells[0]) <= 10 else 'ms'}"
        raise TraceError(
            f"{shape.name}: times such as {cells[0]} in {shape.label(column)} look like dates: "
            f"pass {either(cures)}{counts if cells[0].isdigit() else ''}"
        )


def _suggest_dates(cells: list[str], name: str) -> bool:
    """A few counts are valid dates by chance, so it takes more than that."""
    if not all(map(str.isdecimal, cells)):
        return not any("." in cell for cell in cells)
    counts = sorted(int(cell[:18]) for cell in cells)
    if len(counts) >= 20 and counts[-1] - counts[0] > 10_000:
        return True
    if len(cells[0]) < 10:
        return not {"date", "day", "datum"}.isdisjoint(words(name))
    since_1970 = any(RECENT_S[0] < counts[0] / size < RECENT_S[1] for size in (1, 1_000))
    return len(cells) > 1 and not since_1970
