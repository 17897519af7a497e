"""Which columns hold a task's times, CPU, instances, priority and site."""

from collections.abc import Mapping
from dataclasses import dataclass

from trace_tools.errors import TraceError
from trace_tools.jobs.options import ROLES
from trace_tools.layouts import Layout, positions
from trace_tools.tables import roles
from trace_tools.tables.dates import is_elapsed
from trace_tools.tables.options import NONE
from trace_tools.tables.roles import Role
from trace_tools.tables.shape import Shape

_AT = "(time|timestamp|date|ts|at)?"
_NO_TIME = r"by|id|user|host|node|type|rate|inter|status|state|code|reason|delay|expected|planned"
ROLE_WORDS = {
    "arrival": Role(f"(arrival|arrived?|submit(ted)?|submission|created?|creation){_AT}", _NO_TIME),
    "start": Role(f"(start(ed)?|begin|scheduled){_AT}", _NO_TIME),
    "end": Role(f"(end(ed)?|finish(ed)?|stop|completed|completion|deletion|modify){_AT}", _NO_TIME),
    "duration": Role(
        r"duration|dur|length|elapsed(raw|time)?|(run|wall|service|exec|execution)time",
        r"wait\w*|queue\w*|req\w*|limit|max|estimated?|expected|cpu",
    ),
    "cpu": Role(
        r"(plan|req|alloc|num|n|v|milli)?(cpus?|cores?)|n?procs|processors",
        r"util\w*|usage|used|load|time|seconds|hours|id|model|type|limit|mem\w*|gpu",
    ),
    "instances": Role(
        r"instances|replicas|copies|count|inst(ance)?(num|count)|(num|n)inst(ance)?s?",
        r"cpus?|cores?|gpus?|mem\w*|nodes?|retry|restart|failed",
    ),
    "priority": Role(r"priority|prio", r"name"),
    "site": roles.SITE,
}
BARE_TIME = Role(r"t|ts|(date)?time(stamp)?|date", r"cpu\w*|zone|wait\w*|queue\w*|limit|req\w*")
HEADER_WORDS = roles.header_words(ROLE_WORDS)
TIMES = ("arrival", "start", "end")
EXAMPLE = "--columns arrival=1,duration=2,cpu=3"


@dataclass(frozen=True)
class Columns:
    """`at` has positions from 0: arrival, cpu, one of end and duration, and any other roles.

    `clocks` has the time of day for those times whose own column holds only the date.
    """

    at: Mapping[str, int]
    clocks: Mapping[str, int]
    alibaba: bool


def find_columns(shape: Shape, layout: Layout | None, given: Mapping[str, str]) -> Columns:
    """Take each role's column from `given`, else from the header, else from a known layout."""
    official = layout if layout and layout.holds == "jobs" else None
    at = {role: shape.find(name) for role, name in given.items() if name != NONE}
    if layout and not official and _lacking(at):
        cure = "use `dcsim trace import`" if layout.holds else "import batch_task"
        raise TraceError(
            f"{shape.name} looks like Alibaba's {layout.name} table, which is no table of tasks: "
            f"{cure} instead, or name the arrival, the end or duration, and the cpu in --columns"
        )
    if shape.header_fits:
        _add_named(shape, at, [role for role in ROLES if role not in given])
    elif official and not shape.header:
        at = {role: c for role, c in positions(shape, official).items() if role not in given} | at
    if "arrival" not in at and "start" in at:
        at["arrival"] = at.pop("start")
    if "duration" in at:
        at = {role: column for role, column in at.items() if role not in ("start", "end")}

    if role := _lacking(at):
        raise _none_for(shape, role)
    if len(set(at.values())) < len(at):
        raise TraceError(f"{shape.name}: {', '.join(at)} must be different columns")
    for role, column in at.items():
        if role != "site":
            _check_kind(shape, role, column)
    clocks = {
        role: column + 1
        for role, column in at.items()
        if roles.holds_days_only(shape, column)
        and column + 1 not in (*at.values(), shape.width)
        and roles.holds_clock(shape, column + 1)
    }
    return Columns({role: at[role] for role in ROLES if role in at}, clocks, bool(official))


def _lacking(at: Mapping[str, int]) -> str | None:
    needs = (("duration", "end"), ("arrival", "start"), ("cpu",))
    return next((either[0] for either in needs if at.keys().isdisjoint(either)), None)


def _add_named(shape: Shape, at: dict[str, int], open_roles: list[str]) -> None:
    def add(role: str, naming: Role) -> None:
        columns = [column for column in naming.columns(shape) if column not in at.values()]
        if role in TIMES:
            columns = [c for c in columns if not roles.holds_clock(shape, c)] or columns
        if role == "priority":
            columns = list(filter(shape.cells, columns))
        if len(columns) > 1:
            raise roles.unsettled(shape, role, columns)
        if columns:
            at[role] = columns[0]

    for role in ("duration", "end", "arrival", "start", "cpu", "instances", "priority"):
        has_length = "duration" in at or "end" in at
        needless = role in ("duration", "end") and has_length
        needless |= role == "start" and "arrival" in at and "duration" in at
        if role in open_roles and not needless:
            add(role, ROLE_WORDS[role])
        if role == "end" and _lacking(at) == "duration":
            return  # it may be no table of jobs, so its other columns are beside the point
    if "arrival" in open_roles and _lacking(at) == "arrival":
        add("arrival", BARE_TIME)
    if "site" in open_roles and not _lacking(at):
        named = [column for column in roles.SITE.columns(shape) if column not in at.values()]
        if (site := roles.optional(shape, "site", named)) is not None:
            at["site"] = site


def _none_for(shape: Shape, role: str) -> TraceError:
    if not shape.header_fits:
        return roles.unnamed(shape, EXAMPLE)
    error = roles.unsettled(shape, role, [])
    if role != "duration":
        return error
    return TraceError(
        f"{error}; end=NAME does as well. "
        "If this is a usage table, with CPU samples of machines, use `dcsim trace import`"
    )


def _check_kind(shape: Shape, role: str, column: int) -> None:
    kind, cells = shape.kinds[column], shape.cells(column)
    if role in TIMES:
        fits, expected = kind != "t", "number or date"
    elif role == "duration":
        fits, expected = kind in "n-" or any(map(is_elapsed, cells)), "number or H:MM:SS"
    else:
        fits, expected = kind in "n-", "number"
    if not fits:
        optional = role in ("start", "instances", "priority")
        raise roles.unfit(shape, role, column, expected, f" or {role}={NONE}" if optional else "")
