"""Finding when each row of a series holds: a time, a date and its hour, or a period."""

import re
from dataclasses import replace

import numpy as np

from trace_tools.tables import roles, times, zones
from trace_tools.tables.date_field import DateField
from trace_tools.tables.digit_dates import RECENT_S
from trace_tools.tables.fields import number_field
from trace_tools.tables.plan import Plan
from trace_tools.tables.roles import Role
from trace_tools.tables.shape import words
from trace_tools.tables.times import CountField, TimeField

# When a row was written, as opposed to when it holds
WRITTEN = re.compile("(?i)publi|updat|issu|creat|modif|fetch|retriev|generat")
UNIT = Role("(?:elapsed)?(?:seconds?|secs?|minutes|hours?)(?:ofday)?")  # and nothing else


def read_when(plan: Plan, example: str, daily: bool = False) -> TimeField:
    """Read the role `time` as each row's start, and `end` where the row has one too.

    If `daily`, times of day will do.
    """
    given = plan.options.columns.keys()
    ending = "end" in given and "time" not in given
    if ending and "end" in plan.at:
        plan.at["time"] = plan.at.pop("end")
    if not (find_parts(plan, "time") or plan.find("time", _candidates(plan, daily), needed=True)):
        raise plan.lacking("time", example)
    if len(plan.at["time"]) == 1:
        plan.at["time"] = with_time_of_day(plan, plan.at["time"][0])
    names = [plan.shape.names[column] for column in plan.at["time"]]
    own = plan.read_time("time", daily=daily)
    ending |= any(map(roles.END.fits, names)) and ("time" not in given or len(names) > 1)
    if ending or times.ends_settlements(plan.shape, plan.at["time"]) or _hours_from_one(plan, own):
        own = plan.read_time("time", replace(own, early_s=_period_s(plan, own)))
    elif not daily and plan.find("end", [c for c in plan.named(roles.END) if _is_like(plan, c)]):
        plan.read_time("end")
    return own


def check_one_clock(plan: Plan) -> None:
    """Raise if a column of other moments, under a name of its own, runs along with the time."""
    shape, time = plan.shape, plan.at["time"]
    for column in () if plan.layout or "time" in plan.options.columns else plan.free:
        name, own = shape.names[column], shape.names[time[0]]
        local = roles.START.fits(name) and (roles.START.fits(own) or "utc" in words(own))
        known = local or roles.TIME.fits(name) or roles.END.fits(name)
        runs = 2 * len(set(shape.cells(column))) > len(shape.rows) > 1
        if runs and not known and _holds_moments(plan, column):
            if _same_moments(plan, [time[0], column]):
                continue
            cures = [plan.paste(time=time), plan.paste(time=column)]
            raise plan.doubt(
                f"either {plan.label('time')} or {shape.label(column)} could be the time",
                cures[::-1] if _distinct(plan, time) < _distinct(plan, (column,)) else cures,
            )


def _holds_moments(plan: Plan, column: int) -> bool:
    if plan.shape.kinds[column] != "n":
        return plan.shape.kinds[column] == "d"
    usual = times.middle(number_field(plan.shape, column, ".").sample(plan.shape))
    return RECENT_S[0] < usual < RECENT_S[1]


def _distinct(plan: Plan, columns: tuple[int, ...]) -> int:
    return len({tuple(row[column] for column in columns) for row in plan.shape.rows})


def _is_like(plan: Plan, column: int) -> bool:
    return plan.shape.kinds[column] == plan.shape.kinds[plan.at["time"][0]]


def find_parts(plan: Plan, role: str) -> bool:
    """Give the role the year, month and day, unless some column holds whole dates."""
    if role in plan.at or role in plan.options.columns:
        return False
    day = tuple(column for part in roles.DATE_PARTS for column in plan.named(part)[:1])
    if not times.in_parts(plan.shape, day) or any(
        times.holds_dates(plan.shape, c)
        or (roles.TIME.fits(plan.shape.names[c]) and _holds_moments(plan, c))
        for c in plan.free
    ):
        return False
    plan.at[role] = _with_rest(plan, day)
    return True


def with_time_of_day(plan: Plan, column: int) -> tuple[int, ...]:
    """Return a column of days with those that hold the time of day, and any other alone."""
    days_only = times.holds_days_only(plan.shape, column, plan.options.date_order)
    return _with_rest(plan, (column,)) if days_only else (column,)


def _with_rest(plan: Plan, day: tuple[int, ...]) -> tuple[int, ...]:
    shape, column = plan.shape, day[-1]
    clocks = [c for c in plan.free if times.holds_clock(shape, c)]
    if clocks:
        return *day, min(clocks, key=lambda c: (roles.END.fits(shape.names[c]), abs(c - column)))
    numbers = [c for c in plan.named(Role("time")) if c != column and shape.kinds[c] == "n"]
    hours = (plan.named(roles.HOUR) or numbers)[:1]
    periods = [c for c in plan.counts(plan.named(roles.PERIOD)) if _distinct(plan, (c,)) > 1]
    if _distinct(plan, (*day, *hours, *periods)) == _distinct(plan, (*day, *hours)):
        periods = []
    minutes = [c for c in plan.named(roles.MINUTE) if hours or words(shape.names[c]) != ("min",)]
    return *day, *hours, *(minutes or periods)[:1]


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
    columns.sort(key=lambda column: bool(WRITTEN.search(shape.names[column])))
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
    return number_field(plan.shape, own.of_day[0], ".").sample(plan.shape) if own.numbered else None


def _hours_from_one(plan: Plan, own: TimeField) -> bool:
    """Tell whether a day's hours or periods go by their ends, as from 1 to 24."""
    if isinstance(own, DateField) and not own.numbered and not own.half:
        clocks = " ".join(plan.shape.cells(own.columns[-1]))
        at_0, at_1, at_24 = (re.search(rf"(?<![^ T]){h}:00", clocks) for h in ("0?0", "0?1", "24"))
        return bool(at_1 and at_24 and not at_0)
    hours = _hours(plan, own)
    if hours is None or np.isnan(hours).all() or getattr(own, "packed", 0):
        return False
    size_s = own.counters[0][1] if isinstance(own, DateField) else 3_600
    last = np.nanmax(hours) * size_s / 3_600
    if isinstance(own, DateField) and last > 25:
        day = own.columns[: -len(own.of_day)]
        cure = [f"{plan.paste(time=day)} with the time of day in the same column"]
        raise plan.doubt(f"{plan.shape.label(own.of_day[0])} holds no hours of a day", cure)
    if isinstance(own, DateField) and own.zone and last == 23:  # a short day may be all there is
        days_s = replace(
            own, columns=own.columns[: -len(own.of_day)], zone=None, counters=()
        ).sample(plan.shape)
        last += int(zones.changing_days(days_s, own.zone).keys() == set(days_s.tolist()))
    return bool(np.nanmin(hours) == 1 and (24 <= last <= 25 or size_s not in (60, 3_600)))


def _period_s(plan: Plan, own: TimeField) -> float:
    gap_s = times.usual_gap(plan.shape, plan.series or (), own.sample(plan.shape))
    if isinstance(own, DateField) and own.numbered and not own.packed:
        return own.counters[0][1]
    return gap_s or 0
