"""What a table holds, for a user who has not said."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from trace_tools.errors import TraceError
from trace_tools.inputs import Inputs
from trace_tools.inventory_columns import InventoryOptions, plan_inventory
from trace_tools.jobs.options import JobOptions
from trace_tools.jobs.reading import plan_jobs
from trace_tools.jobs.roles import ROLES as JOB_ROLES
from trace_tools.signal_file import SignalOptions, plan_signal
from trace_tools.tables.columns import NoSuchColumn, Table
from trace_tools.tables.layout import Content
from trace_tools.tables.options import TableOptions
from trace_tools.tables.roles import MACHINE, TIME, Role
from trace_tools.usage.columns import plan_usage
from trace_tools.usage.options import ReadOptions

# From the kind that needs the most telling columns to the one that needs the least
PLANNERS: dict[Content, tuple[type[TableOptions], Callable[[Table, Any], object]]] = {
    "jobs": (JobOptions, plan_jobs),
    "usage": (ReadOptions, plan_usage),
    "inventory": (InventoryOptions, plan_inventory),
    "signal": (SignalOptions, plan_signal),
}


def content_of(path: Path, settings: Mapping[str, Any]) -> Content:
    """Return the first kind for which the first table has all the columns that it needs."""
    errors: dict[Content, TraceError] = {}
    names: Sequence[str] = ()

    def has(role: Role) -> bool:
        return any(map(role.fits, names))

    for content, (kind, planner) in PLANNERS.items():
        try:
            options = kind.typed(settings)
            with closing(Inputs([path], content, options).tables()) as tables:
                table = next(tables)
        except TraceError as error:
            errors[content] = error
            continue
        names = table.shape.names
        if table.layout:
            return content
        unlike = {"inventory": TIME, "signal": MACHINE}.get(content)
        if unlike and (has(unlike) or has(JOB_ROLES["arrival"])) and not options.columns:
            continue
        try:
            planner(table, options)
        except NoSuchColumn as error:
            errors[content] = error
            continue
        except TraceError:
            pass  # a doubt about a table of this kind, which reading it will raise again
        return content
    likeliest = errors["jobs" if has(JOB_ROLES["arrival"]) else "usage"]
    raise TraceError(f"{likeliest}. If it is another kind of table, say which with --as")
