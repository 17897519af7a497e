"""What a table holds, for a user who has not said."""

from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from trace_tools.errors import TraceError
from trace_tools.inputs import Inputs
from trace_tools.inventory import InventoryOptions, plan_inventory
from trace_tools.jobs.options import JobOptions
from trace_tools.jobs.reading import plan_jobs
from trace_tools.signals import SignalOptions, plan_signal
from trace_tools.tables.layout import Content
from trace_tools.tables.options import TableOptions
from trace_tools.tables.plan import NoSuchColumn, Table
from trace_tools.tables.roles import MACHINE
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
    first_error: TraceError | None = None
    for content, (kind, planner) in PLANNERS.items():
        try:
            options = kind.typed(settings)
            with closing(Inputs([path], content, options).tables()) as tables:
                table = next(tables)
        except TraceError as error:
            first_error = first_error or error
            continue
        if content == "signal" and any(map(MACHINE.fits, table.shape.names)):
            break
        try:
            planner(table, options)
        except NoSuchColumn as error:
            first_error = error if content == "usage" else first_error or error
            if not table.layout:
                continue
        except TraceError:
            pass  # a doubt about a table of this kind, which reading it will raise again
        return content
    raise TraceError(f"{first_error}. If it is another kind of table, say which with --as")
