"""A small table of one value over time, such as a price or a carbon intensity."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trace_tools.durations import format_moment
from trace_tools.errors import TraceError
from trace_tools.tables.fields import date_field, number_field
from trace_tools.tables.reader import Cells, Tally, read_table
from trace_tools.tables.shape import Shape, sniff
from trace_tools.tables.times import TimeField, time_unit

MAX_BYTES = 50_000_000
TIME_WORDS = re.compile(r"time|date|hour|minute|second|start|stamp", re.IGNORECASE)
CLOCK_TIME = re.compile(rb"(?m)^(\d\d?):(\d\d)(?::(\d\d))?(?=[,;\t])")


class Signal(NamedTuple):
    time_s: np.ndarray  # rising
    values: np.ndarray
    daily: bool  # whether the times are of the day


def read_signal(path: Path, column: str | None = None) -> Signal:
    """A row that can't be used is an error. Times like `07:00` make one day, from midnight."""
    if path.stat().st_size > MAX_BYTES:
        raise TraceError(f"{path} is over the limit of {MAX_BYTES:,} bytes for a time series")
    content = path.read_bytes()
    content, daily = CLOCK_TIME.subn(_seconds_of_day, content)
    shape = sniff(str(path), content, TIME_WORDS)
    time, value = _columns(shape, column)
    try:
        numbers = number_field(shape, value, None)
        if shape.kinds[time] == "d":
            times = TimeField(date_field(shape, time, None, None))
        else:
            counts = number_field(shape, time, None)
            times = TimeField(
                counts, "s" if daily else time_unit(shape, time, counts.sample(shape))
            )
    except TraceError as error:  # its cure is an option of the trace commands
        cure = "write dates as 2024-01-31 18:00, times in a column `seconds` and a decimal point"
        raise TraceError(f"{str(error).rpartition(': pass ')[0] or error}: {cure}") from None

    def convert(cells: Cells) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        rows = np.column_stack([times.read(cells), numbers.read(cells)])
        readable = np.isfinite(rows).all(axis=1)
        return rows[readable], {"time or value unreadable": ~readable}

    tally = Tally()
    parts = list(read_table(shape, [content], times.types | numbers.types, convert, tally))
    if tally.skipped or not tally.used:
        lines = "".join(f", as in line {lost.line}" for lost in list(tally.skipped.values())[:1])
        raise TraceError(f"{path} can't be used whole: {tally.reasons}{lines}")
    time_s, values = np.unique(np.concatenate(parts), axis=0).T
    if len(twice := time_s[1:][np.diff(time_s) == 0]):
        moment = format_moment(round(twice[0]))
        raise TraceError(f"{path} has two values for the time {moment}: keep one")
    return Signal(np.rint(time_s).astype(np.int64), values, daily > 0)


def _seconds_of_day(match: re.Match[bytes]) -> bytes:
    return b"%d" % (3600 * int(match[1]) + 60 * int(match[2]) + int(match[3] or 0))


def _columns(shape: Shape, wanted: str | None) -> tuple[int, int]:
    names = [name.strip().lower() for name in shape.names]
    usable = [
        c for c, kind in enumerate(shape.kinds) if kind in "nd" and (names[c] or not shape.header)
    ]
    dated = [column for column in usable if shape.kinds[column] == "d"]
    timed = [column for column in usable if TIME_WORDS.search(names[column])]
    time = next(iter(dated or timed or usable), None)
    values = [column for column in usable if column != time and shape.kinds[column] == "n"]
    chosen = [column for column in values if wanted is None or names[column] == wanted.lower()]
    if time is None or len(chosen) != 1:
        found = ", ".join(map(shape.label, values)) or "none"
        raise TraceError(
            f"{shape.name} needs a column of times and one of values. Its values: {found}. "
            "Name one as FILE:COLUMN"
        )
    return time, chosen[0]
