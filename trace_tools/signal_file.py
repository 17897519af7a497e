"""A small table of prices or carbon becomes a signal."""

import re
import shlex
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trace_tools.durations import format_moment
from trace_tools.errors import TraceError
from trace_tools.inputs import Inputs
from trace_tools.signals import Signal
from trace_tools.tables import rates, roles, units, when
from trace_tools.tables.columns import Table
from trace_tools.tables.date_field import DateField
from trace_tools.tables.options import TableOptions, split_source
from trace_tools.tables.plan import Plan, Report
from trace_tools.tables.rates import Rate
from trace_tools.tables.reader import MALFORMED
from trace_tools.tables.roles import Role
from trace_tools.tables.rows import Rows
from trace_tools.tables.shape import split_line, words
from trace_tools.tables.times import DAY_S, TIME_LIMIT_S

MAX_BYTES = 50_000_000
UNDATED = "time unreadable"
ROLES = {"time": roles.TIME, "end": roles.END, "value": Role("value", units.NUMBER)}


@dataclass(frozen=True)
class SignalOptions(TableOptions):
    """`unit` is text such as `EUR/MWh`, `ct/kWh` or `lb/MWh`."""

    roles = tuple(ROLES)

    unit: str | None = None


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
    texts, report = content.splitlines(), Report()
    top = plan.shape.top_lines  # units may stand above the header, or right below it
    title = b" ".join(texts[: max(0, top - 1)] + texts[top : top + 1]).decode(errors="replace")
    rate = _rate(plan, options, title)
    ((time_s, values, lines, unreadable),) = plan.read(_readings, report)
    lines = lines + plan.shape.top_lines + 1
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
    when.check_one_clock(plan)
    plan.drop("end")
    numbers = [
        c for c in plan.free if shape.kinds[c] == "n" and (shape.names[c] or not shape.header)
    ]
    numbers = numbers or [c for c in plan.free if shape.kinds[c] == "n"]
    named = [
        column
        for column in numbers
        if (
            rates.kind_of(shape.names[column])
            or ROLES["value"].fits(shape.names[column])
            or re.search("(?i)/ ?[km]wh", shape.names[column])
        )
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


def _rate(plan: Plan, options: SignalOptions, title: str) -> Rate | None:
    """Return the unit in the option, or the value's name, each row of some column, or the title."""
    name = plan.shape.names[plan.at["value"][0]]
    stated: list[str] = []
    for column in plan.free:
        cells = {cell for cell in plan.shape.cells(column) if re.search("(?i)[km]wh$", cell)}
        if len(cells) > 1 and not options.unit:
            where = shlex.quote(f"{plan.shape.spelt(column)}={min(cells)}")
            problem = f"{plan.shape.label(column)} has several units"
            raise plan.doubt(problem, [f"--where {where} to keep one"])
        stated += cells
    for name_kept, kept in options.where:
        stated += [kept] if re.search("(?i)[km]wh$", kept) and name_kept[-1] != "!" else []
    stated = stated or re.findall(r"(?i)[^\s,;(\[]+ ?(?:/|per) ?[km]wh", title)[:1]
    text = options.unit or " ".join([name, *([] if "wh" in name.lower() else stated)])
    try:
        rate = rates.parse_rate(text)
        if options.unit and rate is None:
            raise ValueError(text)
    except ValueError:
        cures = [f"--unit {unit}" for unit in rates.likely_units(text)]
        raise plan.doubt(f"the unit in {text!r} is not one that dcsim knows", cures) from None
    plan.said["value"] += f", in {rate.name}" if rate else ", which names no unit, so for a kWh"
    return replace(rate, vague=False) if rate and options.unit else rate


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
