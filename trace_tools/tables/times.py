"""Columns of times in seconds: from dates, times of day, or numbers whose unit is worked out."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import tzinfo

import numpy as np
import pyarrow as pa

from trace_tools.errors import TraceError
from trace_tools.tables import dates, digit_dates, roles, zones
from trace_tools.tables.date_field import DateField
from trace_tools.tables.fields import Cells, NumberField, number_field, scaled
from trace_tools.tables.options import SPREADSHEET, TableOptions
from trace_tools.tables.shape import Shape, words
from trace_tools.tables.units import TIME

TIME_LIMIT_S = 2**32
DAY_S = 86_400
PERIODS_S = (3_600, 1_800, 900, 600, 300)
SPREADSHEET_1970 = 25_569
# A count since 1970 that is at least this large must be in this unit.
EPOCH_UNITS = ((1e17, "ns"), (1e14, "us"), (1e11, "ms"))


@dataclass(frozen=True)
class CountField:
    """Times that count some unit. Each ends a period of `early_s`, and is read as its start."""

    number: NumberField
    unit: str
    early_s: float = 0

    @property
    def types(self) -> dict[int, pa.DataType]:
        return self.number.types

    def read(self, cells: Cells, series: np.ndarray | None = None) -> np.ndarray:
        time_s = self._seconds(self.number.read(cells))
        return time_s - self.early_s if self.early_s else time_s

    def sample(self, shape: Shape) -> np.ndarray:
        return self._seconds(self.number.sample(shape))

    def _seconds(self, counts: np.ndarray) -> np.ndarray:
        size = TIME.size("d" if self.unit == SPREADSHEET else self.unit)
        if size <= 1:
            return scaled(counts, size)
        at_1970 = SPREADSHEET_1970 if self.unit == SPREADSHEET else 0
        counts = np.clip(counts, -1, TIME_LIMIT_S) - at_1970
        return np.rint(scaled(counts, size))  # 0.003472222 days mean five minutes, not just under

    def describe(self, shape: Shape) -> str:
        return f"{shape.label(self.number.column)}, in {self.unit}"


TimeField = CountField | DateField


def holds_clock(shape: Shape, column: int) -> bool:
    cells = shape.cells(column) if shape.kinds[column] == "t" else []
    return 2 * sum(map(dates.is_clock, cells)) > len(cells)


def holds_dates(shape: Shape, column: int, order: str | None = None) -> bool:
    return shape.kinds[column] == "d" or bool(digit_dates.pattern(shape, column, order))


def holds_days_only(shape: Shape, column: int, order: str | None = None) -> bool:
    cells = shape.cells(column)
    if shape.kinds[column] == "d":
        return all(":" not in cell or re.search(r"[T ]0?0:00(:00)?$", cell) for cell in cells)
    if any(len(cell) > 8 for cell in cells):
        return False
    form = digit_dates.pattern(shape, column, order)
    return bool(form) and (form != digit_dates.SHORT_YEAR or max(map(len, cells)) <= 6)


def in_parts(shape: Shape, columns: tuple[int, ...]) -> bool:
    """Tell whether the columns start with a year, a month and a day."""
    years = shape.cells(columns[0]) if len(columns) > 2 else []
    return bool(years) and all(re.fullmatch(r"(19|20)?\d\d(\.0)?", year) for year in years[:20])


def ends_settlements(shape: Shape, columns: tuple[int, ...]) -> bool:
    """AEMO's SETTLEMENTDATE ends its period. Elsewhere, a settlement date is just a day."""
    if columns[1:] or not roles.SETTLEMENT.fits(shape.names[columns[0]]):
        return False
    clocks = (re.search(dates.CLOCK, cell) for cell in shape.cells(columns[0]))
    return len({clock[0] for clock in clocks if clock}) > 1


def date_field(
    shape: Shape, columns: tuple[int, ...], options: TableOptions, usual_order: str | None = None
) -> DateField:
    """Plan to read dates, taking their order and zone from the table unless these are given."""
    first, last = columns[0], columns[-1]
    parts = in_parts(shape, columns)
    of_day = columns[3 if parts else 1 :]
    cells = list(filter(dates.is_date, shape.cells(first)))
    order = "ymd" if parts else options.date_order or dates.date_order(cells) or usual_order
    if order is None:
        raise TraceError(
            f"{shape.name}: in {shape.label(first)}, dates such as {cells[0]!r} don't show "
            "which part is the day and which the month: pass --date-order dmy, mdy or ymd"
        )
    return DateField(
        columns,
        order,
        _zone(shape, columns, options),
        compact=digit_dates.pattern(shape, first, options.date_order),
        in_parts=parts,
        daily=holds_clock(shape, first),
        half=int(any(map(dates.is_period, shape.cells(last)))),
        counters=_counters(shape, of_day) if shape.kinds[last] == "n" else (),
        packed=_packed_digits(shape, last) if len(of_day) == 1 else 0,
    )


def _counters(shape: Shape, columns: tuple[int, ...]) -> tuple[tuple[int, int], ...]:
    """Numbers beside a date are hours and then minutes, unless they are named as periods."""
    counters, whole_s = list[tuple[int, int]](), DAY_S
    for column, size_s in zip(columns, (3_600, 60), strict=False):
        name, first = shape.names[column], 0
        if roles.PERIOD.fits(name):
            numbers = number_field(shape, column, ".").sample(shape)
            least, most = np.nanmin(numbers), np.nanmax(numbers)
            # A day on which clocks go back has 25 hours.
            sizes_s = (s for s in PERIODS_S if 0.9 < (most - least + 1) * s / whole_s < 1.05)
            if least not in (0, 1) or not (size_s := next(sizes_s, 0)):
                raise TraceError(
                    f"{shape.name}: nothing says how long the periods in {shape.label(column)} "
                    "are: write the time of day in their place"
                )
            first = int(least) if counters else 0  # a day's periods from 1 count as ending
        elif roles.MINUTE.fits(name):
            size_s = 60
        counters.append((first, size_s))
        whole_s = size_s
    return tuple(counters)


def _packed_digits(shape: Shape, column: int) -> int:
    """Return 4 or 6 for times of day such as 945 or 094500, and 0 for anything else."""
    cells = [] if roles.MINUTE.fits(shape.names[column]) else shape.cells(column)
    digits = max(map(len, cells), default=0)
    pattern = {4: r"([01]\d|2[0-3])[0-5]\d", 6: r"([01]\d|2[0-3])([0-5]\d){2}"}.get(digits)
    return digits if pattern and all(re.fullmatch(pattern, c.zfill(digits)) for c in cells) else 0


def _zone(shape: Shape, columns: tuple[int, ...], options: TableOptions) -> tzinfo | None:
    if options.time_zone:
        return zones.find_zone(options.time_zone)
    cells = shape.cells(columns[-1])[:50]
    if any(map(dates.has_offset, cells)):
        return None
    names = " ".join(shape.names[column] for column in columns)
    if spelt := zones.SPELT.search(names):
        return zones.find_zone(spelt[0].replace(" ", ""))
    for column in (c for c, name in enumerate(shape.names) if roles.ZONE.fits(name)):
        if len(stated := set(shape.cells(column))) == 1 and zones.is_zone(*stated):
            return zones.find_zone(*stated)
        if stated:
            raise TraceError(
                f"{shape.name}: {shape.label(column)} names no one zone for the times: write "
                "them with offsets, or pass --time-zone with one such as America/New_York"
            )
    in_cells = set(map(dates.zone_name, cells)) - {""}
    said = in_cells.union(*(words(shape.names[column]) for column in columns))
    if named := sorted(said & zones.NAMED.keys()):
        return zones.find_zone(named[0])
    if unclear := sorted(in_cells | (said & zones.UNCLEAR)):
        raise TraceError(
            f"{shape.name}: the times in {shape.label(columns[0])} are marked {unclear[0]!r}, "
            "which names no one zone: pass --time-zone with one such as America/New_York or -05:00"
        )
    if ends_settlements(shape, columns):
        raise TraceError(
            f"{shape.name}: {shape.label(columns[0])} is in a market's own time: pass "
            "--time-zone +10:00 for AEMO's National Electricity Market, or else your market's zone"
        )
    return None


def stated_unit(
    shape: Shape, column: int, values: np.ndarray, gap: float | None = None
) -> str | None:
    """Return the unit that the column's name gives, or the size of its sample `values`."""
    named, usual = TIME.named(words(shape.names[column])), middle(values)
    by_size = next((unit for least, unit in EPOCH_UNITS if usual >= least), None)
    if named == "ms" and 1e9 <= usual < 2**32 and gap is not None and 1 <= gap < 1_000:
        return "s"  # as in Bitbrains' files: dates of this century, minutes apart
    return (by_size if named == "s" else None) or named or by_size


def count_field(
    shape: Shape,
    column: int,
    options: TableOptions,
    official: str | None = None,
    series: tuple[int, ...] = (),
) -> CountField:
    """Plan to read counts, or raise if their unit is in doubt. `series` name a row's machine."""
    number = number_field(shape, column, options.decimal_mark)
    values = number.sample(shape)
    gap = usual_gap(shape, series, values)
    if unit := options.time_unit or stated_unit(shape, column, values, gap):
        return CountField(number, unit)
    values = values[np.isfinite(values)]
    usual = middle(values)

    def unclear(other: str, unit: str) -> TraceError:
        return TraceError(
            f"{shape.name}: times such as {usual:.12g} in {shape.label(column)} could be "
            f"seconds or {other}: pass --time-unit {unit} or --time-unit s"
        )

    if SPREADSHEET_1970 <= usual < 70_000:
        fractions_of_a_day = gap is not None and gap <= 0.5
        fractions_of_a_day |= bool(values.min() > 0.9 * usual and np.mean(values % 1 > 0) > 0.5)
        if fractions_of_a_day or "date" in words(shape.names[column]):
            raise unclear("a spreadsheet's days", SPREADSHEET)
    later = values[values != 0]
    round_thousands = np.mean(later % 1_000 == 0) > 0.9 if len(later) else official == "ms"
    if official == "ms" and round_thousands:
        return CountField(number, "ms")
    # Nobody samples every 30,000 s, but some do every few hours or each week.
    whole_hours = gap is not None and gap % 3_600 == 0 and (gap <= 86_400 or gap == 604_800)
    far_apart = gap is not None and gap >= 5_000
    enough = len(set(values)) > (1 if len(values) > 20 else 2)
    like_ms = enough and (far_apart or round_thousands) and not whole_hours and usual < 1e9
    if official == "ms" or (like_ms and (official is None or round_thousands)):
        raise unclear("milliseconds", "ms")
    return CountField(number, "s")


def middle(values: np.ndarray) -> float:
    values = np.sort(values[np.isfinite(values)])
    return float(values[len(values) // 2]) if len(values) else 0.0


def usual_gap(shape: Shape, series: tuple[int, ...], values: np.ndarray) -> float | None:
    """Return a low quantile of the time between a series' rows, as the sample leaves some out."""
    times = defaultdict(list)
    for row, value in zip(shape.rows, values.tolist(), strict=True):
        if math.isfinite(value):
            times[tuple(row[column] for column in series)].append(value)
    gaps = sorted(gap for own in times.values() for gap in np.diff(sorted(own)) if gap > 0)
    return float(gaps[len(gaps) // 4]) if gaps else None
