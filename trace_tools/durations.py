"""Durations and moments as people write them: `10s`, `2d`, `2023-06-08 14:35`."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from trace_tools.errors import TraceError

UNITS_S = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
DURATION = re.compile(
    r"([+-]?\d{1,12}(?:\.\d+)?)\s*([dhms]|(?:day|hour|hr|minute|min|second|sec)s?)"
)
DATED_ABOVE_S = 10**8  # March 1973; no trace that counts from zero lasts three years
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# `fromisoformat` alone would take the offset in 2023-06-08+02:00 for a time of day.
ISO_MOMENT = re.compile(
    r"(\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.0+)?)?(?: ?[+-]\d\d(?::?\d\d)?|Z)?)?)(?: ?UTC)?"
)


def parse_duration(text: str) -> int:
    """Return the whole seconds in a duration such as `90s`, `1.5h` or `-6h`."""
    match = DURATION.fullmatch(text.strip().lower())
    if not match:
        raise TraceError(f"{text!r} is not a duration: write it like 10s, 5m, 1h or 2d")
    seconds = round(float(match[1]) * UNITS_S[match[2][0]], 6)
    if seconds % 1:
        raise TraceError(f"{text!r} is not a whole number of seconds")
    return int(seconds)


def format_duration(seconds: int) -> str:
    """Write seconds in the largest unit that divides them."""
    unit = next(unit for unit, size in UNITS_S.items() if seconds % size == 0) if seconds else "s"
    return f"{seconds // UNITS_S[unit]}{unit}"


def is_dated(time_s: float) -> bool:
    """Tell whether a time counts from 1970, not from the start of its trace."""
    return bool(time_s > DATED_ABOVE_S)


def parse_moment(text: str) -> int:
    """Return the seconds in a duration from zero, or since 1970 in an ISO date (UTC by default)."""
    with suppress(TraceError, ValueError):
        match = ISO_MOMENT.fullmatch(text.strip().upper())
        if not match:
            return 0 if text.strip() == "0" else parse_duration(text)
        moment = datetime.fromisoformat(match[1])
        return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    raise TraceError(
        f"{text!r} is not a time: write a date like 2023-06-08 or 2023-06-08 14:35 (UTC) or, on a "
        "clock that counts from zero, whole seconds like 90s, 6h or 2d"
    )


def format_moment(time_s: int) -> str:
    """Write a time that counts from 1970 as `2023-06-08 14:35 UTC`, and any other in seconds."""
    if is_dated(time_s):
        with suppress(OverflowError):  # past the year 9999
            moment = EPOCH + timedelta(seconds=int(time_s))
            return moment.strftime(
                "%Y-%m-%d %H:%M:%S UTC" if moment.second else "%Y-%m-%d %H:%M UTC"
            )
    return f"{time_s:,} s"


def format_span(start_s: int, end_s: int) -> str:
    return f"{format_moment(start_s)} to {format_moment(end_s)}"
