"""Columns of times in seconds, from dates or from numbers whose unit is worked out."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from trace_tools.errors import TraceError
from trace_tools.tables.fields import DateField, NumberField
from trace_tools.tables.options import TIME_UNITS
from trace_tools.tables.shape import Shape, words

TIME_LIMIT_S = 2**32
TIME_UNIT_WORDS = {
    "s": {"s", "sec", "secs", "second", "seconds"},
    "ms": {"ms", "msec", "millis", "milliseconds"},
    "us": {"us", "µs", "micros", "microseconds"},
    "ns": {"ns", "nanos", "nanoseconds"},
    "m": {"min", "mins", "minute", "minutes"},
    "h": {"h", "hour", "hours"},
    "d": {"days"},
}
# A count since 1970 that is at least this large must be in this unit.
EPOCH_UNITS = ((1e17, "ns"), (1e14, "us"), (1e11, "ms"))


@dataclass(frozen=True)
class TimeField:
    field: NumberField | DateField
    unit: str = "s"

    @property
    def types(self) -> dict[int, pa.DataType]:
        return self.field.types

    def read(self, cells: dict[int, pa.Array]) -> np.ndarray:
        time = self.field.read(cells)
        seconds_in_one, ones_in_a_second, at_1970 = TIME_UNITS[self.unit]
        if seconds_in_one > 1:  # 0.003472222 days are meant as five minutes, not just under
            return np.rint((np.clip(time, -1, TIME_LIMIT_S) - at_1970) * seconds_in_one)
        return time if ones_in_a_second == 1 else time / ones_in_a_second

    def describe(self, shape: Shape) -> str:
        label = shape.label(self.field.column)
        if isinstance(self.field, NumberField):
            return f"{label}, in {self.unit}"
        clock = "" if self.field.clock is None else f" and {shape.label(self.field.clock)}"
        return f"{label}{clock}, as dates ({self.field.order})"


def named_unit(shape: Shape, column: int) -> str | None:
    name = set(words(shape.names[column]))
    return next((unit for unit, spelt in TIME_UNIT_WORDS.items() if name & spelt), None)


def stated_unit(
    shape: Shape, column: int, values: np.ndarray, gap: float | None = None
) -> str | None:
    """Return the unit that the column's name gives, or the size of its sample `values`."""
    named, middle = named_unit(shape, column), _middle(values)
    by_size = next((unit for least, unit in EPOCH_UNITS if middle >= least), None)
    if named == "ms" and 1e9 <= middle < 2**32 and gap is not None and 1 <= gap < 1_000:
        return "s"  # as in Bitbrains' files: dates of this century, minutes apart
    return (by_size if named == "s" else None) or named or by_size


def time_unit(
    shape: Shape,
    column: int,
    values: np.ndarray,
    official: str | None = None,
    machine: int | None = None,
) -> str:
    """Return the unit of a column whose sample rows hold `values`, or raise if it is in doubt."""
    gap = _usual_gap(shape, machine, values)
    if unit := stated_unit(shape, column, values, gap):
        return unit
    values = values[np.isfinite(values)]
    middle = _middle(values)

    def unclear(reading: str) -> TraceError:
        return TraceError(
            f"{shape.name}: times such as {middle:.12g} in {shape.label(column)} could be "
            f"seconds or {reading}"
        )

    if middle >= TIME_UNITS["spreadsheet"][2] and middle < 70_000:
        fractions_of_a_day = gap is not None and gap < 0.5
        fractions_of_a_day |= bool(values.min() > 0.9 * middle and np.mean(values % 1 > 0) > 0.5)
        if fractions_of_a_day or "date" in words(shape.names[column]):
            raise unclear("a spreadsheet's days: pass --time-unit s or --time-unit spreadsheet")
    later = values[values != 0]
    round_thousands = np.mean(later % 1_000 == 0) > 0.9 if len(later) else official == "ms"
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


def _middle(values: np.ndarray) -> float:
    values = values[np.isfinite(values)]
    return float(np.median(values)) if len(values) else 0.0


def _usual_gap(shape: Shape, machine: int | None, values: np.ndarray) -> float | None:
    """Return a low quantile of the time between a machine's rows, as the sample leaves some out."""
    times = defaultdict(list)
    for row, value in zip(shape.rows, values, strict=True):
        if np.isfinite(value):
            times["" if machine is None else row[machine]].append(value)
    gaps = sorted(gap for own in times.values() for gap in np.diff(sorted(own)) if gap > 0)
    return float(gaps[len(gaps) // 4]) if gaps else None
