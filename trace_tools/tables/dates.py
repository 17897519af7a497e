"""Dates as people write them, in seconds since 1970. A date without an offset is read as UTC.

One pattern reads every spelling, so a column may mix them, as spreadsheets do at midnight.
"""

import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trace_tools.arrays import to_numpy

MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_PART = rf"[0-9]{{1,4}}|(?:{'|'.join(MONTHS)})[a-z]*"
CLOCK = (
    r"(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2})(?:[.,][0-9]+)?)?"
    r" ?(?P<half>am|pm)?"
)
DATE = (
    rf"^(?P<a>{_PART})(?P<mark>[-/. ])(?P<b>{_PART})[-/., ]{{1,2}}(?P<c>[0-9]{{1,4}})"
    rf"(?:[t_, ]+{CLOCK} ?\(?(?P<zone>z|utc|[a-z]{{2,3}}t)?\)?"
    r"(?:(?P<sign>[+-])(?P<zone_hour>[0-9]{1,2}):?(?P<zone_minute>[0-9]{2})?(?: [a-z]{3,4})?)?)?$"
)
PERIOD = r"^(.*?[0-9]:[0-9]{2}.*?)(?: +- +| +to +| *– *|/)(.*[0-9]:[0-9]{2}.*)$"
CLOCK_PERIOD = r"^([0-9:]{4,8})-([0-9:]{4,8})$"
# A weekday goes, and the year of ctime's `Tue May 13 09:00:00 2025` moves before the time.
REWRITES = (
    (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]* +", ""),
    (r"^([a-z]+|[0-9]+) +([a-z]+|[0-9]+) +([0-9]+:.*) ([0-9]{4})$", r"\1 \2 \4 \3"),
)
LOST_ZERO = r"^([0-9](?:[0-9]{2}){2,6})$"  # a spreadsheet saves 010525 as 10525
WITH_OFFSET = r"[0-9]:[0-9]{2}[0-9:.,apm ]*\(?(?:z|utc|gmt|[+-][0-9])"
ELAPSED = (
    r"^(?:(?P<day>[0-9]{1,6})(?:-| days?,? ))?"
    r"(?P<hour>[0-9]{1,6}):(?P<minute>[0-5][0-9]):(?P<second>[0-5][0-9](?:\.[0-9]+)?)$"
)
SPELT_OUT = (  # as in 1h30m, or ISO 8601's PT1H30M
    r"(?i)^p?(?:(?P<day>[0-9]{1,6})d ?)?t?(?:(?P<hour>[0-9]{1,6})h ?)?"
    r"(?:(?P<minute>[0-9]{1,6})m ?)?(?:(?P<second>[0-9]{1,9}(?:\.[0-9]+)?)s)?$"
)
_DATE = re.compile(DATE)


def _start(cell: str) -> str:
    period = ":" in cell and (re.match(PERIOD, cell) or re.match(CLOCK_PERIOD, cell))
    return (period[1] if period else cell).lower()


def _match(cell: str) -> re.Match[str] | None:
    start = _start(cell)
    for pattern, rewritten in REWRITES if " " in start and start[0].isalpha() else ():
        start = re.sub(pattern, rewritten, start)
    match = _DATE.match(start)
    # 1.234.567 and 1 234 567 are numbers.
    return match if match and not (len(match["b"]) == 3 and match["b"].isdigit()) else None


def is_date(cell: str) -> bool:
    return _match(cell) is not None


def is_clock(cell: str) -> bool:
    return bool(re.fullmatch(CLOCK, _start(cell)))


def is_period(cell: str) -> bool:
    return _start(cell) != cell.lower()


def has_offset(cell: str) -> bool:
    return bool(re.search(WITH_OFFSET, _start(cell)))


def zone_name(cell: str) -> str:
    match = _match(cell)
    return (match["zone"] or "") if match else ""


def spelt_out(cells: pa.Array, compact: str | None, half: int) -> pa.Array:
    """Return the cells in lower case, and of periods the start (`half` 1) or the end (2).

    `compact` is the pattern of dates in digits alone, which get their marks.
    """
    cells = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
    if compact:
        cells = pc.replace_substring_regex(cells, LOST_ZERO, r"0\1")
        cells = pc.replace_substring_regex(cells, compact, r"\1-\2-\3 \4\5_")
        for digits, clock in (
            ("(..)(..)(..)", r"\1:\2:\3"),
            ("(..)(..)()", r"\1:\2"),
            ("(..)()()", r"\1:00"),
        ):
            cells = pc.replace_substring_regex(cells, f" {digits}(z?)_$", rf" {clock}\4")
        return pc.utf8_rtrim(cells, " _")
    for period in (PERIOD, CLOCK_PERIOD) if half else ():
        cells = pc.replace_substring_regex(cells, period, rf"\{half}")
    return cells


def parse_elapsed(cells: pa.Array) -> np.ndarray:
    """Return float64 seconds, with NaN for a cell that is not like `2-01:02:03` or `1h30m`."""
    cells = pc.utf8_trim_whitespace(cells)
    cells = pc.if_else(pc.match_substring_regex(cells, "[0-9]"), cells, None)

    def seconds(pattern: str) -> np.ndarray:
        parts = pc.extract_regex(cells, pattern).flatten()
        numbers = [pc.utf8_lpad(part, 1, "0").cast(pa.float64()) for part in parts]
        day, hour, minute, second = (part.to_numpy(zero_copy_only=False) for part in numbers)
        return day * 86_400 + hour * 3_600 + minute * 60 + second

    return np.fmax(seconds(ELAPSED), seconds(SPELT_OUT))


def date_order(cells: Iterable[str]) -> str | None:
    """Return `ymd`, `dmy` or `mdy`, or None where the cells allow more than one reading."""
    orders = set()
    for match in filter(None, map(_match, cells)):
        a, b, c = match["a"], match["b"], match["c"]
        if a.isalpha() or b.isalpha():
            orders.add("mdy" if a.isalpha() else "ymd" if len(a) == 4 else "dmy")
        elif len(a) == 4:
            orders.add("ymd")
        elif int(b) > 12 and len(c) == 4:
            orders.add("mdy")
        elif (int(a) > 12 and len(c) == 4) or match["mark"] == ".":
            orders.add("dmy")
        else:
            orders.add("open")
    if {"dmy", "mdy"} <= orders:
        return None
    return next((order for order in ("dmy", "mdy") if order in orders), None) or (
        None if "open" in orders else "ymd"
    )


def parse_dates(cells: pa.Array, order: str) -> np.ndarray:
    """Return float64 seconds, with NaN for a cell that is no date."""
    for zone in (None, "UTC"):  # Arrow is far faster, where every cell is ISO 8601
        with suppress(pa.ArrowInvalid):
            pc.ascii_upper(cells[:10]).cast(
                pa.timestamp("ns", zone)
            )  # as a whole cast fails slowly
            moments = pc.ascii_upper(cells).cast(pa.timestamp("ns", zone)).cast(pa.int64())
            return (to_numpy(moments) // 10**9).astype(np.float64)
    cells = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
    if pc.any(pc.match_substring_regex(cells, "^[a-z]")).as_py():
        for pattern, rewritten in REWRITES:
            cells = pc.replace_substring_regex(cells, pattern, rewritten)
    parts = pc.extract_regex(cells, DATE)

    def text(name: str) -> pa.Array:
        return pc.struct_field(parts, name).fill_null("")

    def where(name: str, pattern: str) -> np.ndarray:
        return pc.match_substring_regex(text(name), pattern).to_numpy(zero_copy_only=False)

    def number(name: str) -> np.ndarray:
        digits = pc.if_else(pc.utf8_is_digit(text(name)), text(name), "0").cast(pa.int64())
        month = pc.index_in(pc.utf8_slice_codeunits(text(name), 0, 3), pa.array(MONTHS))
        return digits.to_numpy() + month.fill_null(-1).to_numpy() + 1

    a, b, c = map(number, "abc")
    year_first = where("a", "^[0-9]{4}$") | (where("c", "^..?$") & (order == "ymd"))
    month_first = where("a", "^[a-z]") | (where("b", "^[0-9]") & (order == "mdy"))
    year = np.where(year_first, a, c)
    year += np.select([year < 70, year < 100], [2000, 1900])
    month = np.where(month_first & ~year_first, a, b)
    day = np.select([year_first, month_first], [c, b], a)
    # Where the year was expected first, nothing has said how to read 01/02/2024.
    undecided = ~year_first & where("a", "^[0-9]") & where("b", "^[0-9]") & (order == "ymd")

    hour, minute, second = map(number, ("hour", "minute", "second"))
    valid = (month >= 1) & (month <= 12) & (hour <= 24) & (minute < 60) & (second <= 60)
    hour = np.where(where("half", "m"), hour % 12 + 12 * where("half", "p"), hour)
    zone_s = number("zone_hour") * 3_600 + number("zone_minute") * 60
    zone_s = np.where(where("sign", "-"), -zone_s, zone_s)

    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    valid &= (days.astype("datetime64[M]") == months) & ~undecided
    seconds = days.astype(np.int64) * 86_400 + hour * 3_600 + minute * 60 + second - zone_s
    return np.where(valid, seconds, np.nan)
