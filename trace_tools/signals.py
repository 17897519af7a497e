"""A small table of one value over time, such as a price or a carbon intensity.

What is wrong with a row matters only if a run uses its time, so reading keeps such rows as flaws.
"""

import re
import shlex
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from typing import Any

import numpy as np

from trace_tools.durations import format_duration, format_moment, format_span
from trace_tools.errors import TraceError
from trace_tools.inputs import Inputs
from trace_tools.tables import rates, roles, units, when, zones
from trace_tools.tables.options import TableOptions, split_source
from trace_tools.tables.plan import Plan, Report, Table
from trace_tools.tables.rates import Kind, Rate
from trace_tools.tables.reader import MALFORMED
from trace_tools.tables.roles import Role
from trace_tools.tables.rows import Rows
from trace_tools.tables.shape import split_line, words
from trace_tools.tables.times import TIME_LIMIT_S, DateField, middle

MAX_BYTES = 50_000_000
DAY_S = 86_400
LONG_HOLE_S = 3 * 3_600
MARKERS = (-999, -9_999, 9_999, -99_999, 99_999, -999_999, 999_999)
MAX_CARBON = 3_000  # g/kWh; the dirtiest plants give about half of this
# Without a unit, a usual price above this is likely for a MWh, and carbon below it in kilograms.
PLAIN_PRICE, PLAIN_CARBON = 25, 2
UNDATED = "time unreadable"
ROLES = {"time": roles.TIME, "end": roles.END, "value": Role("value", units.NUMBER)}


@dataclass(frozen=True)
class SignalOptions(TableOptions):
    """`unit` is text such as `EUR/MWh`, `ct/kWh` or `lb/MWh`."""

    roles = tuple(ROLES)

    unit: str | None = None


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

    def _check_values(self, kind: Kind | None, end_s: int) -> None:
        if kind and self.kind not in (None, kind):
            raise TraceError(f"{self.name} holds {self.kind}, not {kind}: give another file")
        written = self.values / (self.rate.factor if self.rate else 1)
        wrong = np.isin(written.round(6), MARKERS)
        if kind == "carbon":
            wrong |= (self.values < 0) | (self.values > MAX_CARBON)
        if (wrong := wrong & (self.time_s < end_s)).any():
            row = wrong.argmax()
            raise TraceError(
                f"{self.name}, line {self.lines[row]:,}: {written[row]:g} is no possible "
                f"{'price' if kind == 'price' else 'value'}: correct it, or take the row out"
            )
        usual = middle(np.abs(self.values))
        doubts = {"price": usual > PLAIN_PRICE, "carbon": 0 < usual < PLAIN_CARBON, None: False}
        if self.rate is None and doubts[kind]:
            likely, stated = ("EUR/MWh", "EUR/kWh") if kind == "price" else ("kg/kWh", "g/kWh")
            raise TraceError(
                f"{self.name} names no unit, and {usual:g} is an odd {kind} for a kWh: "
                f"pass --unit {likely} or --unit {stated}"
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


def read_signal(source: str, **settings: Any) -> Signal:
    """Read `FILE` or `FILE:COLUMN`, which may be followed by options as in `--time-zone UTC`."""
    path, column, typed = split_source(source)
    if not path.is_file():
        raise TraceError(f"there is no file {path}")
    options = SignalOptions.typed(typed | settings)
    if column:
        options = replace(options, columns={"value": column, **options.columns})
    with closing(Inputs([path], "signal", options).tables()) as tables:
        table, content = next(tables), b""
        for block in table.blocks:
            if len(content := content + block) > MAX_BYTES:
                raise TraceError(
                    f"{path} is over the limit of {MAX_BYTES:,} bytes for a time series"
                )
        if other := next(tables, None):
            raise TraceError(f"{path} also holds {other.shape.name}: unpack it, and give one table")
    plan = plan_signal(replace(table, blocks=iter([content])), options)
    rate, report = _rate(plan, options), Report()
    ((time_s, values, lines, unreadable),) = plan.read(_readings, report)
    lines, texts = lines + plan.shape.top_lines + 1, content.splitlines()
    own = plan.times["time"]
    daily = isinstance(own, DateField) and own.daily
    time_s = time_s % DAY_S if daily else time_s

    def text(row: int) -> str:
        return texts[lines[row] - 1].decode(errors="replace")

    flaws = [
        (
            int(time_s[row]),
            f", line {lines[row]:,}: {text(int(row))[:80]!r} has no readable value: correct it",
        )
        for row in np.flatnonzero(np.isnan(values) if daily else unreadable)
    ]
    (rows,) = np.nonzero(np.isfinite(values))
    if not len(rows):
        raise TraceError(f"there is no usable value in {path}: {report.rows.reasons}")
    rows = rows[np.argsort(time_s[rows], kind="stable")]
    again = np.append(False, np.diff(time_s[rows]) == 0)
    for place in np.flatnonzero(again & (values[rows] != np.roll(values[rows], 1))):
        a, b = rows[place - 1 : place + 1]
        moment = format_moment(int(time_s[a])).removesuffix(" UTC")
        flaw = f" has two values for {moment}, in lines {lines[a]:,} and {lines[b]:,}: "
        flaws.append((int(time_s[a]), flaw + _cure_for_two(plan, text(a), text(b))))
    rows = rows[~again]
    signal = Signal(
        plan.shape.name,
        time_s[rows],
        values[rows] * (rate.factor if rate else 1),
        lines[rows],
        rate,
        (rate and rate.kind) or rates.kind_of(plan.shape.names[plan.at["value"][0]]),
        daily,
        own.zone if isinstance(own, DateField) and daily else None,
        isinstance(own, DateField) and own.is_unzoned(plan.shape),
        flaws,
        report,
    )
    for reason in report.rows.skipped.keys() & {UNDATED, MALFORMED}:
        lost = report.rows.skipped[reason]
        if signal.repeats:
            raise TraceError(f"{path}, line {lost.line:,}: {reason} in {lost.text!r}: correct it")
        report.note(f"{path} has {lost.rows:,} × {reason}, first in line {lost.line:,}.")
    return signal


def plan_signal(table: Table, options: SignalOptions) -> Plan:
    plan = Plan(table, options, ROLES)
    shape, plan.series = plan.shape, ()
    if not any(shape.names) and shape.kinds.rstrip("-") == "nn":
        plan.find("time", [0])
    when.read_when(plan, "time=1,value=2", daily=True)
    plan.drop("end")
    numbers = [
        c for c in plan.free if shape.kinds[c] == "n" and (shape.names[c] or not shape.header)
    ]
    numbers = numbers or [c for c in plan.free if shape.kinds[c] == "n"]
    named = [
        column
        for column in numbers
        if (rates.kind_of(shape.names[column]) or ROLES["value"].fits(shape.names[column]))
        and not units.SHARE.named(words(shape.names[column]))
    ]
    if "value" not in plan.at and len(named or numbers) != 1:
        if not numbers:
            raise plan.lacking("value", "time=1,value=2")
        listed = ", ".join(map(shape.label, named or numbers))
        raise plan.doubt(
            f"there are several columns of values, {listed}",
            [plan.paste(value=(named or numbers)[0]), "name one as FILE:COLUMN"],
        )
    plan.find("value", named or numbers)
    plan.read_number("value", optional=True)
    return plan


def _rate(plan: Plan, options: SignalOptions) -> Rate | None:
    """Return the unit in the option, or in the value's name, or in each row of some column."""
    name = plan.shape.names[plan.at["value"][0]]
    beside = [set(plan.shape.cells(column)) for column in plan.free]
    stated = [
        cell for own in beside if len(own) == 1 for cell in own if re.search("(?i)[km]wh$", cell)
    ]
    text = options.unit or " ".join([name, *stated])
    try:
        rate = rates.parse_rate(text)
        if options.unit and rate is None:
            raise ValueError(text)
    except ValueError:
        cures = [f"--unit {unit}" for unit in ("EUR/MWh", "ct/kWh", "g/kWh", "lb/MWh")]
        raise plan.doubt(f"the unit in {text!r} is not one that dcsim knows", cures) from None
    plan.said["value"] += f", in {rate.name}" if rate else ", which names no unit, so for a kWh"
    return rate


def _readings(rows: Rows) -> tuple[np.ndarray, ...]:
    """Return the time, value and line of each row that has a time, and which values are junk."""
    time_s, values, empty = rows["time"], rows["value"], rows.empty("value")
    wanted = np.zeros(rows.count, bool)
    wanted[rows.good] = True
    dated = np.abs(time_s) < TIME_LIMIT_S
    rows.leave_out("no value", empty)
    rows.reject(UNDATED, ~dated)
    rows.reject("value unreadable", junk := ~np.isfinite(values) & ~empty)
    kept = wanted & dated
    values = np.where(junk, np.nan, values)
    return np.rint(time_s[kept]).astype(np.int64), values[kept], rows.lines[kept], junk[kept]


def _cure_for_two(plan: Plan, first: str, second: str) -> str:
    shape, own = plan.shape, plan.times["time"]
    a, b = (split_line(line, shape.separator) for line in (first, second))
    cures = [
        f"--where {shlex.quote(f'{shape.spelt(c)}={a[c]}')} to keep one kind"
        for c in plan.free
        if a[c] != b[c] and len(set(shape.cells(c))) < len(shape.rows)
    ][:1]
    if isinstance(own, DateField) and own.is_unzoned(shape):
        cures.append("--time-zone with the file's zone if its clock goes back then")
    return f"pass {' or '.join(cures)}" if cures else "take one out"
