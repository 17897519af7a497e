"""When a table's jobs arrive and how long they run, checked against the rest of each row."""

from trace_tools.durations import is_dated
from trace_tools.errors import TraceError
from trace_tools.jobs import checks
from trace_tools.jobs.options import JobOptions
from trace_tools.tables import digit_dates, roles, times, when
from trace_tools.tables.fields import number_field
from trace_tools.tables.options import NONE, SPREADSHEET
from trace_tools.tables.plan import Plan
from trace_tools.tables.shape import words
from trace_tools.tables.times import CountField, middle
from trace_tools.tables.units import TIME

EXAMPLE = "arrival=1,duration=2,cpu=3"
MOMENTS = ("arrival", "start", "end", "deadline")
LENGTHS = ("duration", "wait", "estimate", "due_in")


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
    if not (when.find_parts(plan, "arrival") or _find_moment(plan, "arrival", roles.TIME)):
        raise plan.lacking("arrival", EXAMPLE)
    plan.find("estimate", list(filter(plan.shape.cells, plan.named(plan.roles["estimate"]))))
    if not plan.find("due_in"):
        _find_moment(plan, "deadline")


def _find_moment(plan: Plan, role: str, naming: roles.Role | None = None) -> bool:
    columns = plan.named(naming or plan.roles[role])
    days = [c for c in columns if times.holds_days_only(plan.shape, c, plan.options.date_order)]
    of_day = [
        c
        for c in columns
        if times.holds_clock(plan.shape, c) or TIME.named(words(plan.shape.names[c])) == "h"
    ]
    if role not in plan.options.columns and len(days) == len(of_day) == 1:
        plan.at.setdefault(role, (*days, *of_day))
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
    checks.check_times(plan, assumed)


def _read_moments(plan: Plan) -> tuple[str, bool]:
    """Return the unit that the times count, which is s for dates, and whether it is assumed."""
    shape, options = plan.shape, plan.options
    at = {role: plan.at[role][0] for role in MOMENTS if role in plan.at}
    official = plan.layout.units.get("time") if plan.layout else None
    counted = bool(options.time_unit or official)
    dated = [
        role
        for role, column in at.items()
        if shape.kinds[column] == "d"
        or times.in_parts(shape, plan.at[role])
        or (not counted and times.holds_dates(shape, column, options.date_order))
    ]
    for role, column in at.items():
        if not counted and role not in dated:
            digit_dates.check_none(shape, column)
        if shape.kinds[column] == "t" and role not in dated:
            raise plan.unfit(role, shape.cells(column)[0], "number or date", role != "arrival")
    counts = {role: c for role, c in at.items() if role not in dated and shape.cells(c)}
    if dated and counts:
        if list(counts) == ["deadline"]:
            raise checks.relative_deadline(plan)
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
