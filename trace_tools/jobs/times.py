"""When a table's jobs arrive and how long they run, checked against the rest of each row."""

import re
from dataclasses import replace

import numpy as np

from trace_tools.durations import format_duration, is_dated
from trace_tools.errors import TraceError
from trace_tools.jobs.options import JobOptions
from trace_tools.tables import roles, times, when
from trace_tools.tables.fields import number_field
from trace_tools.tables.options import NONE, SPREADSHEET
from trace_tools.tables.plan import Plan
from trace_tools.tables.times import CountField, middle
from trace_tools.tables.units import TIME

EXAMPLE = "arrival=1,duration=2,cpu=3"
MOMENTS = ("arrival", "start", "end", "deadline")
LENGTHS = ("duration", "wait", "estimate", "due_in")
DAY_S = 86_400


def find_times(plan: Plan) -> None:
    given = plan.options.columns
    if given.get("end", NONE) != NONE:
        plan.at.pop("duration", None)
    else:
        named = plan.named(plan.roles["duration"])
        # Beside another duration, the wall time is the one that was asked for.
        plan.find(
            "duration", [c for c in named if "wall" not in plan.shape.names[c].lower()] or named
        )
    settled = "duration" in plan.at and ("duration" in given or plan.official_unit("duration"))
    if settled:
        plan.at.pop("end", None)
    else:
        _find_moment(plan, "end")
    if plan.at.keys().isdisjoint(("duration", "end", "event")):
        raise plan.lacking(
            "duration",
            EXAMPLE,
            "; end=NAME does as well, and --requests-only reads no times. If this is a usage "
            "table, with CPU samples of machines, use `dcsim trace import`",
        )
    _find_moment(plan, "arrival")
    if settled and "arrival" in plan.at:
        plan.at.pop("start", None)
    elif not _find_moment(plan, "start") and "end" in plan.at:
        plan.find("wait")
    if "arrival" not in plan.at and "start" in plan.at:
        plan.at["arrival"] = plan.at.pop("start")
    if not _find_moment(plan, "arrival", roles.TIME):
        raise plan.lacking("arrival", EXAMPLE)
    plan.find("estimate", list(filter(plan.shape.cells, plan.named(plan.roles["estimate"]))))
    if not plan.find("due_in"):
        _find_moment(plan, "deadline")


def _find_moment(plan: Plan, role: str, naming: roles.Role | None = None) -> bool:
    columns = plan.named(naming or plan.roles[role])
    columns = [c for c in columns if not times.holds_clock(plan.shape, c)] or columns
    if plan.find(role, columns, needed=role == "arrival") and len(plan.at[role]) == 1:
        day = plan.at[role][0]
        parts = when.with_time_of_day(plan, day)
        plan.at[role] = parts if day + 1 in parts else (day,)
    return role in plan.at


def read_times(plan: Plan, options: JobOptions) -> None:
    shape = plan.shape
    if "deadline" in plan.at and not shape.cells(plan.at["deadline"][0]):
        plan.drop("deadline")
    clock_unit, assumed = _read_moments(plan)
    if "duration" in plan.at:
        stated = plan.stated_unit("duration") or plan.official_unit("duration")
        bare = len(plan.bare_numbers("duration")) > 0
        plan.read_number("duration", stated or _unit_beside(plan, clock_unit, "duration"))
        assumed = bare and not stated and not options.time_unit
    for role in filter(plan.at.__contains__, LENGTHS[1:]):
        unit = plan.stated_unit(role) or plan.official_unit(role)
        plan.read_number(role, unit or (clock_unit if clock_unit != SPREADSHEET else "s"), True)
    if plan.layout and options.columns.keys().isdisjoint(MOMENTS + LENGTHS):
        return
    sample = {role: own.sample(shape) for role, own in (plan.times | plan.numbers).items()}
    _check_duration(plan, sample)
    _check_other_moments(plan, sample)
    if "end" in sample:
        sample["duration"] = sample["end"] - sample.get("start", sample["arrival"])
    if assumed and "duration" in sample:
        _check_plausible(plan, sample["arrival"], sample["duration"])
    _check_limits(plan, sample)


def _read_moments(plan: Plan) -> tuple[str, bool]:
    """Return the unit that the times count, which is s for dates, and whether it is assumed."""
    shape, options = plan.shape, plan.options
    at = {role: plan.at[role][0] for role in MOMENTS if role in plan.at}
    official = plan.layout.units.get("time") if plan.layout else None
    counted = bool(options.time_unit or official)
    dated = [
        role
        for role, column in at.items()
        if shape.kinds[column] == "d" or (not counted and times.holds_dates(shape, column))
    ]
    for role, column in at.items():
        if shape.kinds[column] == "t" and role not in dated:
            raise plan.unfit(role, shape.cells(column)[0], "number or date", role != "arrival")
    counts = {role: c for role, c in at.items() if role not in dated and shape.cells(c)}
    if dated and counts:
        if list(counts) == ["deadline"]:
            raise _relative_deadline(plan)
        raise TraceError(
            f"{shape.name}: {' and '.join(map(plan.label, at))} mix dates and numbers: "
            "write them alike, or pass --columns duration=NAME"
        )
    if dated:
        for role in at:
            plan.read_time(role, times.date_field(shape, plan.at[role], options))
        return "s", False
    numbers = {role: number_field(shape, c, options.decimal_mark) for role, c in at.items()}
    stated = {
        role: options.time_unit or times.stated_unit(shape, own.column, own.sample(shape))
        for role, own in numbers.items()
    }
    if official not in (None, "s"):  # which the size of a count from zero would hide
        stated = dict.fromkeys(stated, options.time_unit or official)
    unit = next(filter(None, stated.values()), official)
    assumed = unit is None and not is_dated(middle(numbers["arrival"].sample(shape)))
    if unit is None:
        unit = times.count_field(shape, at["arrival"], options).unit
        beside = TIME.named(plan.words("duration")) if "duration" in plan.at else None
        if beside not in (None, unit) and assumed:
            problem = f"the durations are in {beside}, but {plan.label('arrival')} names no unit"
            raise plan.doubt(problem, ["--time-unit s", f"--time-unit {beside}"])
    for role, number in numbers.items():
        plan.read_time(role, CountField(number, stated[role] or unit))
    return stated["arrival"] or unit, assumed


def _unit_beside(plan: Plan, clock_unit: str, role: str) -> str:
    """Return the unit of a length whose name has none."""
    if not len(plan.bare_numbers(role)):
        return "s"
    plan.check_no_unknown_unit(role)
    if clock_unit == plan.options.time_unit != SPREADSHEET:
        return clock_unit
    if clock_unit == "s":
        return "s"
    problem = f"the times are in {clock_unit}, but {plan.label(role)} names no unit"
    raise plan.doubt(problem, plan.unit_cures(TIME))


def _check_duration(plan: Plan, sample: dict[str, np.ndarray]) -> None:
    """Keep either the duration or the end, and raise if they contradict each other."""
    if "duration" not in sample:
        return
    if "end" in sample:
        duration_s, span_s = (
            sample["duration"],
            sample["end"] - sample.get("start", sample["arrival"]),
        )
        both = np.isfinite(duration_s + span_s) & (span_s >= 0)
        excess_s, room_s = (duration_s - span_s)[both], np.maximum(60, 0.05 * span_s[both])
        # Without a start, the span may hold time in the queue.
        wrong = (np.abs(excess_s) if "start" in sample else excess_s) > room_s
        if 5 * np.count_nonzero(wrong) > len(wrong):
            row = np.flatnonzero(both)[wrong.argmax()]
            column = plan.at["duration"][0]
            as_limit = (
                {} if "estimate" in plan.at or excess_s[wrong][0] < 0 else {"estimate": column}
            )
            cures = [
                f"{plan.paste(duration=NONE, **as_limit)} to go by the end",
                f"{plan.paste(duration=column)} to go by the duration",
            ]
            ratio = middle(duration_s[both] / np.maximum(span_s[both], 1))
            for unit in TIME.known if plan.stated_unit("duration") is None else ():
                if abs(ratio * TIME.size(unit) - 1) < 0.05:
                    cures.insert(0, f"--duration-unit {unit}")
            raise plan.doubt(
                f"{plan.label('duration')} gives a job {duration_s[row]:,.0f} s, but "
                f"{plan.label('end')} gives it {span_s[row]:,.0f} s",
                cures,
            )
    for role in ("start", "wait", "end"):
        plan.drop(role)
        sample.pop(role, None)


def _check_other_moments(plan: Plan, sample: dict[str, np.ndarray]) -> None:
    """Raise if a column under an unknown name holds what could be the start or the arrival."""
    given, arrival_s = plan.options.columns, sample["arrival"]
    lacks_start = "end" in sample and plan.at.keys().isdisjoint(("start", "wait"))
    is_start = plan.roles["start"].fits(plan.shape.names[plan.at["arrival"][0]])
    for column in plan.free:
        time_s = _as_moments(plan, column)
        if time_s is None or not np.any(known := np.isfinite(time_s + arrival_s)):
            continue
        later_s = (time_s - arrival_s)[known]
        if lacks_start and "start" not in given and np.all(later_s >= 0) and later_s.any():
            left_s = (sample["end"] - time_s)[known]
            if not np.any(left_s < 0) and np.any(left_s > 0):
                raise plan.doubt(
                    f"{plan.shape.label(column)} could be the start, after a wait",
                    [plan.paste(start=column), plan.paste(start=NONE)],
                )
        if is_start and "arrival" not in given and np.all(later_s <= 0) and later_s.any():
            raise plan.doubt(
                f"{plan.shape.label(column)} could be the arrival",
                [plan.paste(arrival=column), plan.paste(arrival=plan.at["arrival"])],
            )


def _as_moments(plan: Plan, column: int) -> np.ndarray | None:
    """Return a column's sample as the arrivals are read, if it could be of their kind."""
    shape, arrival = plan.shape, plan.times["arrival"]
    if not isinstance(arrival, CountField):
        fits = shape.kinds[column] == "d" and not times.holds_days_only(shape, column)
        return (
            replace(arrival, columns=(column,), numbered=False, packed=0).sample(shape)
            if fits
            else None
        )
    if shape.kinds[column] != "n":
        return None
    time_s = replace(arrival, number=number_field(shape, column, arrival.number.decimal)).sample(
        shape
    )
    named = re.search(r"(?i)(time|stamp|_at|_ts|ed)$", shape.names[column])
    near = is_dated(middle(time_s)) and abs(middle(time_s - arrival.sample(shape))) < 90 * DAY_S
    return time_s if near or (named and not is_dated(middle(arrival.sample(shape)))) else None


def _check_plausible(plan: Plan, arrival_s: np.ndarray, duration_s: np.ndarray) -> None:
    """Raise if seconds, which nothing in the table states, make no sense of its jobs."""
    arrival_s, duration_s = arrival_s[np.isfinite(arrival_s)], duration_s[duration_s > 0]
    if not len(arrival_s) or not len(duration_s):
        return
    usual_s, span_s = middle(duration_s), float(np.ptp(arrival_s))
    label = plan.label("duration" if "duration" in plan.at else "end")
    option = "--duration-unit" if "duration" in plan.at else "--time-unit"
    thousands = len(set(duration_s)) > 2 and not np.any(duration_s % 1_000) and usual_s > DAY_S
    if thousands or usual_s > max(5 * span_s, 3 * DAY_S):
        raise plan.doubt(
            f"if {label} counts seconds, the usual job lasts {usual_s / DAY_S:,.1f} days, "
            f"in a table whose jobs arrive within {format_duration(round(span_s))}",
            [f"{option} ms", f"{option} s"],
        )
    if usual_s < 30 and np.mean(duration_s % 1 > 0) > 0.5:
        option = option if is_dated(middle(arrival_s)) else "--time-unit"
        raise plan.doubt(
            f"nothing says what {label} counts, and in seconds the usual job lasts {usual_s:.2g}",
            [f"{option} {unit}" for unit in ("h", "m", "s")],
        )


def _check_limits(plan: Plan, sample: dict[str, np.ndarray]) -> None:
    if "deadline" in sample and middle(sample["deadline"] - sample["arrival"]) < 0:
        raise _relative_deadline(plan)
    if "estimate" in sample and "duration" in sample and not plan.stated_unit("estimate"):
        known = sample["estimate"] > 0
        overrun = middle(sample["duration"][known] / sample["estimate"][known]) > 2
        if overrun and len(plan.bare_numbers("estimate")) and not plan.official_unit("estimate"):
            plan.notes.append(
                f"Left out {plan.label('estimate')}, since most jobs outlast it: to keep the "
                "estimates, put their unit in its name, as in time_limit_min."
            )
            plan.drop("estimate")


def _relative_deadline(plan: Plan) -> TraceError:
    column = plan.at["deadline"][0]
    return plan.doubt(
        f"{plan.label('deadline')} is not on the clock of the arrivals",
        [f"{plan.paste(due_in=column)} if it counts from each arrival", plan.paste(deadline=NONE)],
    )
