"""The units of the time and CPU columns, from their names and their values."""

from collections import defaultdict

import numpy as np

from trace_tools.errors import TraceError
from trace_tools.tables.shape import Shape, words
from trace_tools.usage.columns import Columns
from trace_tools.usage.options import TIME_UNITS

TIME_UNIT_WORDS = {
    "s": {"s", "sec", "secs", "second", "seconds"},
    "ms": {"ms", "msec", "millis", "milliseconds"},
    "us": {"us", "µs", "micros", "microseconds"},
    "ns": {"ns", "nanos", "nanoseconds"},
    "m": {"min", "mins", "minute", "minutes"},
    "h": {"h", "hour", "hours"},
    "d": {"days"},
}
PERCENT_WORDS = {"%", "pct", "percent", "precent", "percentage"}
FRACTION_WORDS = {"fraction", "frac", "ratio"}
# A count since 1970 that is at least this large must be in this unit.
EPOCH_UNITS = ((1e17, "ns"), (1e14, "us"), (1e11, "ms"))


def time_unit(shape: Shape, columns: Columns, values: np.ndarray) -> str:
    """Return the unit of the time column, whose sample rows hold `values`."""
    name = set(words(shape.names[columns.time]))
    named = next((unit for unit, spelt in TIME_UNIT_WORDS.items() if name & spelt), None)
    gap = _usual_gap(shape, columns, values)
    values = values[np.isfinite(values)]
    middle = float(np.median(values)) if len(values) else 0.0
    by_size = next((unit for least, unit in EPOCH_UNITS if middle >= least), None)

    if named == "ms" and 1e9 <= middle < 2**32 and gap is not None and 1 <= gap < 1_000:
        return "s"  # as in Bitbrains' files: dates of this century, minutes apart
    if unit := (by_size if named == "s" else None) or named or by_size:
        return unit

    def unclear(reading: str) -> TraceError:
        return TraceError(
            f"{shape.name}: times such as {middle:.12g} in {shape.label(columns.time)} could be "
            f"seconds or {reading}"
        )

    if middle >= TIME_UNITS["spreadsheet"][2] and middle < 70_000:
        fractions_of_a_day = gap is not None and gap < 0.5
        if fractions_of_a_day or "date" in name:
            raise unclear("a spreadsheet's days: pass --time-unit s or --time-unit spreadsheet")
    round_thousands = np.mean(values % 1_000 == 0) > 0.9 if len(values) else False
    official = columns.layout.time_unit if columns.layout else None
    if official == "ms" and round_thousands:
        return "ms"
    # Nobody samples every 30,000 s, but some do every few hours or each week.
    whole_hours = gap is not None and gap % 3_600 == 0 and (gap <= 86_400 or gap == 604_800)
    far_apart = gap is not None and gap >= 5_000
    enough = len(set(values)) > (1 if len(values) > 20 else 2)
    like_ms = enough and (far_apart or round_thousands) and not whole_hours
    if official == "ms" or (like_ms and (official is None or round_thousands)):
        raise unclear("milliseconds: pass --time-unit s or --time-unit ms")
    return "s"


def _usual_gap(shape: Shape, columns: Columns, values: np.ndarray) -> float | None:
    """Return a low quantile of the time between a machine's rows, as the sample leaves some out."""
    times = defaultdict(list)
    for row, value in zip(shape.rows, values, strict=True):
        if np.isfinite(value):
            times["" if columns.machine is None else row[columns.machine]].append(value)
    gaps = sorted(gap for own in times.values() for gap in np.diff(sorted(own)) if gap > 0)
    return float(gaps[len(gaps) // 4]) if gaps else None


def cpu_unit(shape: Shape, columns: Columns, values: np.ndarray) -> str:
    """Return the unit of the CPU column, whose sample rows hold `values`."""
    name = set(words(shape.names[columns.cpu]))
    if name & PERCENT_WORDS or any(cell.endswith("%") for cell in shape.cells(columns.cpu)):
        return "percent"
    official = columns.layout.cpu_unit if columns.layout else None
    stated = "fraction" if name & FRACTION_WORDS else official
    values = values[(values > 0) & (values <= 100)]
    small = bool(np.mean(values <= 1) > 0.5 and np.mean(values < 2) > 0.99) if len(values) else None
    if stated and (small is None or small == (stated == "fraction")):
        return stated
    if stated == "percent" and np.all(values % 1 == 0):
        return stated  # an idle machine in whole percents
    if stated is None and small is False:
        return "percent"
    seen = f"values such as {np.median(values):.4g}" if len(values) else "the first values"
    raise TraceError(
        f"{shape.name}: {seen} in {shape.label(columns.cpu)} could be a fraction (1 = full) or "
        "percent (100 = full): pass --cpu-unit fraction or --cpu-unit percent"
    )
