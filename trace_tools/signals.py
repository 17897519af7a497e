"""One value over time, such as a price or a carbon intensity, and the part of it that a run uses.

What is wrong with a row matters only if a run uses its time, so a signal keeps such rows as flaws.
"""

from dataclasses import dataclass, field, replace
from datetime import tzinfo

import numpy as np

from trace_tools.durations import format_duration, format_moment, format_span
from trace_tools.errors import TraceError
from trace_tools.tables import zones
from trace_tools.tables.options import either
from trace_tools.tables.plan import Report
from trace_tools.tables.rates import Kind, Rate
from trace_tools.tables.times import DAY_S, middle

LONG_HOLE_S = 3 * 3_600
MARKERS = (-999, -9_999, 9_999, -99_999, 99_999, -999_999, 999_999)
MAX_CARBON = 3_000  # g/kWh; the dirtiest plants give about half of this
# Without a unit, a usual price above this is likely in cents or for a MWh, and carbon below it
# in kilograms.
PLAIN_PRICE, PLAIN_CARBON = 5, 2
PEAK_PRICE, PEAK_RATIO = 50, 1_000  # no market gives more than both: for a kWh, and to the usual


@dataclass(frozen=True, eq=False)
class Signal:
    """Each value, which is for a kWh, holds from its time to the next."""

    name: str
    time_s: np.ndarray  # rising
    values: np.ndarray
    lines: np.ndarray  # in the file, from 1
    rate: Rate | None  # the file's own unit, where it has one
    kind: Kind | None
    daily: bool  # whether the times are of the day
    zone: tzinfo | None  # of times of day
    unzoned: bool  # whether it has dates that nothing places in a zone
    flaws: list[tuple[int, str]] = field(default_factory=list)  # a time, and what is wrong there
    report: Report = field(default_factory=Report)

    @property
    def step_s(self) -> int:
        return round(middle(np.diff(self.time_s)))

    @property
    def repeats(self) -> bool:
        """Tell whether this is one day, for every day."""
        span_s = self.time_s[-1] + self.step_s - self.time_s[0]
        return self.daily or abs(span_s - DAY_S) < self.step_s

    def over(self, span_s: tuple[int, int], kind: Kind | None = None) -> "Signal":
        """Return the values that hold within the span, or raise if they can't be trusted there."""
        own = self._repeated(span_s) if self.repeats else self
        time_s, step_s = own.time_s, self.step_s
        first, end = np.searchsorted(time_s, span_s, side="right").tolist()
        for at_s, flaw in self.flaws:
            if self.repeats or min(span_s[0], time_s[max(first - 1, 0)]) <= at_s < span_s[1]:
                raise TraceError(f"{self.name}{flaw}")
        if not first or time_s[-1] + step_s < span_s[1]:
            raise TraceError(
                f"{self.name} runs from {format_span(time_s[0], time_s[-1] + step_s)}, and the "
                f"scenario from {format_span(*span_s)}: cover that, or give one day, which repeats"
            )
        used = slice(first - 1, end)
        part = replace(own, time_s=time_s[used], values=own.values[used], lines=own.lines[used])
        part._check_values(kind or self.kind, span_s[1])
        notes = [] if self.repeats else self._gaps(time_s[first - 1 : end + 1], span_s)
        return replace(part, report=replace(self.report, notes=[*self.report.notes, *notes]))

    def _repeated(self, span_s: tuple[int, int]) -> "Signal":
        days = np.arange(span_s[0] // DAY_S - 2, span_s[1] // DAY_S + 2)[:, None]
        order = np.argsort(self.time_s % DAY_S)
        time_s, rows = (
            (days * DAY_S + self.time_s[order] % DAY_S).ravel(),
            np.tile(order, len(days)),
        )
        if self.zone:
            moments_s = zones.to_utc(time_s.astype(float), self.zone)
            shown = np.isfinite(moments_s)
            time_s, rows = moments_s[shown].astype(np.int64), rows[shown]
        return replace(self, time_s=time_s, values=self.values[rows], lines=self.lines[rows])

    @np.errstate(over="ignore")
    def _check_values(self, kind: Kind | None, end_s: int) -> None:
        if kind and self.kind not in (None, kind):
            raise TraceError(f"{self.name} holds {self.kind}, not {kind}: give another file")
        written = self.values / (self.rate.factor if self.rate else 1)
        usual = middle(np.abs(self.values))
        written = written.round(6)
        wrong = np.isin(np.where(np.abs(written) > 9_999, np.trunc(written), written), MARKERS)
        if kind == "price":
            wrong |= np.abs(self.values) > max(PEAK_PRICE, PEAK_RATIO * usual)
        if kind == "carbon":
            wrong |= (self.values < 0) | (self.values > MAX_CARBON)
        if (wrong := wrong & (self.time_s < end_s)).any():
            row = wrong.argmax()
            raise TraceError(
                f"{self.name}, line {self.lines[row]:,}: {written[row]:g} is no possible "
                f"{'price' if kind == 'price' else 'value'}: correct it, or take the row out"
            )
        doubts = {"price": usual > PLAIN_PRICE, "carbon": 0 < usual < PLAIN_CARBON, None: False}
        if doubts[kind] and (self.rate is None or (self.rate.vague and kind == "price")):
            units = ("EUR/MWh", "ct/kWh", "EUR/kWh") if kind == "price" else ("kg/kWh", "g/kWh")
            raise TraceError(
                f"{self.name} names no known unit, and {usual:g} is an odd {kind} for a kWh: "
                f"pass {either(f'--unit {unit}' for unit in units)}"
            )

    def _gaps(self, time_s: np.ndarray, span_s: tuple[int, int]) -> list[str]:
        """Raise if a long hole reaches into the span, and describe any short ones."""
        if len(self.time_s) < 2:
            return []
        usual_s = int(np.quantile(np.diff(self.time_s), 0.75, method="lower"))
        starts_s, lengths_s = time_s[:-1] + usual_s, np.diff(time_s) - usual_s
        inside = (lengths_s > usual_s // 2) & (starts_s < span_s[1])
        if (long := inside & (lengths_s > max(LONG_HOLE_S, 2 * usual_s))).any():
            row = long.argmax()
            raise TraceError(
                f"{self.name} has no value from {format_span(starts_s[row], time_s[row + 1])}, "
                "which the scenario needs: fill that in, or choose other days"
            )
        if self.unzoned and inside.any():
            hours = np.unique(self.time_s // 3_600)
            near = (hours >= span_s[0] // 3_600 - 3) & (hours <= span_s[1] // 3_600 + 3)
            zones.check_no_skipped_hour(self.name, hours[near])
        if not inside.any():
            return []
        return [
            f"{self.name} lacks {format_duration(int(lengths_s[inside].sum()))} of values, first "
            f"at {format_moment(starts_s[inside][0])}; the last value before a gap holds."
        ]
