"""Finding when each row of a series holds: a time, a date and its hour, or a period."""

from dataclasses import replace

import numpy as np

from trace_tools.tables import roles, times
from trace_tools.tables.fields import number_field
from trace_tools.tables.plan import Plan
from trace_tools.tables.roles import Role
from trace_tools.tables.shape import words
from trace_tools.tables.times import CountField, DateField, TimeField

HOUR = Role("(?:delivery|local)?(?:hour|hr|h)(?:ofday|ending|end|beginning|start)?|he")
MINUTE = Role("min|minute")
UNIT = Role("(?:elapsed)?(?:seconds?|secs?|minutes|hours?)(?:ofday)?")  # and nothing else


def read_when(plan: Plan, example: str, daily: bool = False) -> TimeField:
    """Read the role `time` as each row's start, and `end` where the row has one too.

    If `daily`, times of day will do.
    """
    given = plan.options.columns.keys()
    ending = "end" in given and "time" not in given
    if ending and "end" in plan.at:
        plan.at["time"] = plan.at.pop("end")
    if not plan.find("time", _candidates(plan, daily), needed=True):
        raise plan.lacking("time", example)
    if len(plan.at["time"]) == 1:
        plan.at["time"] = with_time_of_day(plan, plan.at["time"][0])
    names = [plan.shape.names[column] for column in plan.at["time"]]
    own = plan.read_time("time", daily=daily)
    ending |= any(map(roles.END.fits, names)) and ("time" not in given or len(names) > 1)
    if ending or _hours_from_one(plan, own):
        own = plan.read_time("time", replace(own, early_s=_period_s(plan, own)))
    elif not daily and plan.find("end", [c for c in plan.named(roles.END) if _is_like(plan, c)]):
        plan.read_time("end")
    return own


def check_one_clock(plan: Plan) -> None:
    """Raise if a column of other moments, under a name of its own, runs along with the time."""
    shape, time = plan.shape, plan.at["time"]
    for column in () if plan.layout or "time" in plan.options.columns else plan.free:
        known = any(own.fits(shape.names[column]) for own in (roles.TIME, roles.START, roles.END))
        runs = (
            shape.kinds[column] == "d" and 2 * len(set(shape.cells(column))) > len(shape.rows) > 1
        )
        if runs and not known and not _same_moments(plan, [time[0], column]):
            raise plan.doubt(
                f"either {plan.label('time')} or {shape.label(column)} could be the time",
                [plan.paste(time=time), plan.paste(time=column)],
            )


def _is_like(plan: Plan, column: int) -> bool:
    return plan.shape.kinds[column] == plan.shape.kinds[plan.at["time"][0]]


def with_time_of_day(plan: Plan, column: int) -> tuple[int, ...]:
    """Return a column of days with those that hold the time of day, and any other alone."""
    shape = plan.shape
    if not times.holds_days_only(shape, column):
        return (column,)
    clocks = [c for c in plan.free if times.holds_clock(shape, c)]
    if clocks:
        return column, min(clocks, key=lambda c: (roles.END.fits(shape.names[c]), abs(c - column)))
    numbers = [c for c in plan.named(Role("time")) if c != column and shape.kinds[c] == "n"]
    hours = (plan.named(HOUR) or numbers)[:1]
    return column, *hours, *(plan.named(MINUTE)[:1] if hours else ())


def _candidates(plan: Plan, daily: bool) -> list[int]:
    """Return the columns of the first kind that the table has, from the surest kind down."""
    if "time" in plan.at:
        return []
    shape = plan.shape
    clocks = [c for c in plan.free if times.holds_clock(shape, c)]
    kinds = [
        [c for c in plan.named(roles.TIME) if c not in clocks],
        [c for c in plan.named(roles.START) if c not in clocks],
        [c for c in plan.free if shape.kinds[c] == "d"],
        [c for c in clocks if daily and not roles.END.fits(shape.names[c])],
        plan.named(roles.END),
        [] if plan.named(Role("day|month|year")) else plan.named(UNIT),
    ]
    columns = next(filter(None, kinds), [])
    columns = [c for c in columns if times.holds_dates(shape, c)] or columns
    in_utc = [c for c in columns if "utc" in words(shape.names[c])]
    if len(columns) > 1 and len(in_utc) == 1:
        local = (c for c in columns if c not in in_utc)
        if all(roles.TIME.fits(shape.names[c]) or roles.START.fits(shape.names[c]) for c in local):
            return in_utc
    return columns[:1] if columns[1:] and _same_moments(plan, columns) else columns


def _same_moments(plan: Plan, columns: list[int]) -> bool:
    fields = [plan.time_field((column,), None, daily=False) for column in columns]
    samples = [own.sample(plan.shape) for own in fields if own]
    return len(samples) == len(columns) and all(
        np.allclose(own, samples[0], rtol=0, atol=1, equal_nan=True) for own in samples
    )


def _hours(plan: Plan, own: TimeField) -> np.ndarray | None:
    if isinstance(own, CountField):
        return own.number.sample(plan.shape) if own.unit == "h" else None
    return (
        number_field(plan.shape, own.columns[1], ".").sample(plan.shape) if own.numbered else None
    )


def _hours_from_one(plan: Plan, own: TimeField) -> bool:
    """Tell whether hours are numbered from 1 to 24, by their ends."""
    hours = _hours(plan, own)
    if hours is None or np.isnan(hours).all() or getattr(own, "packed", 0):
        return False
    if isinstance(own, DateField) and np.nanmax(hours) > 25:
        cure = [f"{plan.paste(time=own.columns[0])} with the time of day in the same column"]
        raise plan.doubt(f"{plan.shape.label(own.columns[1])} holds no hours of a day", cure)
    return bool(np.nanmin(hours) == 1 and np.nanmax(hours) == 24)


def _period_s(plan: Plan, own: TimeField) -> float:
    gap_s = times.usual_gap(plan.shape, plan.series or (), own.sample(plan.shape))
    if isinstance(own, DateField) and own.numbered and len(own.columns) == 2 and not own.packed:
        return 3_600
    return gap_s or 0
