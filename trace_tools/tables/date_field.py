"""How the cells of a date, and of any time of day beside it, become seconds since 1970."""

from dataclasses import dataclass
from datetime import tzinfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trace_tools.arrays import text_to_arrow, to_numpy
from trace_tools.tables import dates, zones
from trace_tools.tables.fields import TEXT, Cells, NumberField
from trace_tools.tables.shape import Shape


@dataclass(frozen=True)
class DateField:
    """Dates in `columns[0]`, with the time of day in any others: a clock, or an hour and a minute.

    Dates `in_parts` take three columns instead: the year, the month and the day.
    A `daily` field has only a time of day. Of periods, `half` 1 is the start and 2 the end.
    `zone` is that of the dates without an offset, and None where nothing has said so.
    """

    columns: tuple[int, ...]
    order: str = "ymd"
    zone: tzinfo | None = None
    compact: str | None = None  # the pattern of dates in digits alone
    in_parts: bool = False
    daily: bool = False
    half: int = 0
    counters: tuple[tuple[int, int], ...] = ()  # of numbers of the day: the first, and its seconds
    packed: int = 0  # the digits of one that is written like 0945 or 094500
    early_s: float = 0

    @property
    def types(self) -> dict[int, pa.DataType]:
        return dict.fromkeys(self.columns, TEXT)

    @property
    def numbered(self) -> bool:
        return bool(self.counters)

    @property
    def of_day(self) -> tuple[int, ...]:
        """The columns after the date."""
        return self.columns[3 if self.in_parts else 1 :]

    def read(self, cells: Cells, series: np.ndarray | None = None) -> np.ndarray:
        """`series` numbers each row's own, so that an hour that comes twice is told apart."""
        midnight_s, time_s, local = self._as_written(cells)
        if self.numbered and not self.packed and not self.zone:
            zones.check_no_counted_day(midnight_s[local], time_s[local])
        return self._in_utc(midnight_s, time_s, local, series)

    def _dates(self, cells: Cells) -> pa.Array:
        if not self.in_parts:
            return cells[self.columns[0]]
        parts = [
            pc.replace_substring_regex(cells[c].dictionary, r'[ "]|\.0$', "").take(cells[c].indices)
            for c in self.columns[:3]
        ]
        return pc.binary_join_element_wise(*parts, "-").dictionary_encode()

    @np.errstate(over="ignore")
    def _as_written(self, cells: Cells) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each row's date before any numbers are added, its time, and if that is local."""
        own, others = self._dates(cells), [cells[column] for column in self.of_day]
        texts, codes = dates.spelt_out(own.dictionary, self.compact, self.half), own.indices
        if self.daily:
            texts = pc.binary_join_element_wise("1970-01-01", texts, " ")
        elif others and not self.numbered:
            clocks = dates.spelt_out(others[0].dictionary, None, self.half)
            halves = texts.take(codes), clocks.take(others[0].indices)
            joined = pc.binary_join_element_wise(*halves, " ").dictionary_encode()
            texts, codes = joined.dictionary, joined.indices
        rows = to_numpy(codes)
        midnight_s = dates.parse_dates(texts, self.order)[rows]
        time_s = midnight_s - self.early_s
        if self.packed:
            digits = NumberField(self.of_day[0], ".", plain=False).read(cells) * 10 ** (
                6 - self.packed
            )
            time_s += digits // 10_000 * 3_600 + digits // 100 % 100 * 60 + digits % 100
        elif self.numbered:
            for column, (first, size_s) in zip(self.of_day, self.counters, strict=False):
                time_s += (NumberField(column, ".", plain=False).read(cells) - first) * size_s
        if self.daily or not (self.zone or self.numbered):
            return midnight_s, time_s, np.zeros(len(rows), bool)
        return (
            midnight_s,
            time_s,
            ~to_numpy(pc.match_substring_regex(texts, dates.WITH_OFFSET))[rows],
        )

    def _in_utc(
        self,
        midnight_s: np.ndarray,
        time_s: np.ndarray,
        local: np.ndarray,
        series: np.ndarray | None = None,
    ) -> np.ndarray:
        if self.zone and local.any():
            local_s, own_series = time_s[local], None if series is None else series[local]
            moments_s = zones.to_utc(local_s, self.zone, own_series)
            if self.numbered and not self.packed:
                counted_s = zones.counted_days(midnight_s[local], local_s, self.zone)
                moments_s = np.where(np.isnan(counted_s), moments_s, counted_s)
            time_s[local] = moments_s
        return time_s

    def sample(self, shape: Shape) -> np.ndarray:
        texts = {c: text_to_arrow([row[c] for row in shape.rows]) for c in self.columns}
        cells = {column: own.dictionary_encode() for column, own in texts.items()}
        return self._in_utc(*self._as_written(cells))

    def describe(self, shape: Shape) -> str:
        kind = "times of day" if self.daily else f"dates ({self.order})"
        said = f"{' and '.join(map(shape.label, self.columns))}, as {kind}"
        return f"{said} in {self.zone}" if self.zone else said

    def is_unzoned(self, shape: Shape) -> bool:
        cells = shape.cells(self.columns[0 if self.numbered else -1])
        return not (self.zone or self.daily or any(map(dates.has_offset, cells[:5])))
