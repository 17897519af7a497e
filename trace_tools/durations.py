"""Durations as people write them: `10s`, `5m`, `1h`, `2d`."""

import re

from trace_tools.errors import TraceError

UNITS_S = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}


def parse_duration(text: str) -> int:
    """Return the whole seconds in a duration such as `90s`, `1.5h` or `-6h`."""
    match = re.fullmatch(r"\s*([+-]?\d{1,12}(?:\.\d+)?)\s*([dhms])\s*", text.lower())
    if not match:
        raise TraceError(f"{text!r} is not a duration: write it like 10s, 5m, 1h or 2d")
    seconds = round(float(match[1]) * UNITS_S[match[2]], 6)
    if seconds % 1:
        raise TraceError(f"{text!r} is not a whole number of seconds")
    return int(seconds)


def format_duration(seconds: int) -> str:
    """Write seconds in the largest unit that divides them."""
    unit = next(unit for unit, size in UNITS_S.items() if seconds % size == 0) if seconds else "s"
    return f"{seconds // UNITS_S[unit]}{unit}"
