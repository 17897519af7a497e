"""Which columns hold the machine, the time, the CPU, the site and the cores."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from trace_tools.errors import TraceError
from trace_tools.layouts import Layout, positions
from trace_tools.tables import roles
from trace_tools.tables.options import NONE
from trace_tools.tables.roles import Role
from trace_tools.tables.shape import Shape, words
from trace_tools.usage import wide
from trace_tools.usage.options import FILE_NAME, HEADER, ROLES

ROLE_WORDS = {
    "machine": Role(
        r"(machine|node|host|server|vm|instance)(id|name)?",
        r"cpu\w*|mem\w*|usage|type|class|count|num|status|state|time",
    ),
    "time": Role(r"t|ts|(date)?time(stamp)?|date|epoch", r"cpu\w*|zone|wait|idle|response|run|up"),
    "cpu": Role(
        r"(avg|mean)?cpu(util\w*|usage|load|pct|percent|[0-9]+)?|usedpercentofcpus%?",
        r"cores?|num|count|capacity|provisioned|[mg]hz|request\w*|limit|plan|idle|free|id|model"
        r"|temp\w*|time|seconds|millicores|freq\w*|linux",
    ),
    "site": roles.SITE,
}
# Only a whole name counts: `cores_used`, `gpu_cores` and `core` are something else.
CORES_NAME = re.compile(
    r"(n|nr|num|number|total|logical|physical|machine|host|node|server)?(of)?"
    r"(v?cpus|(v|v?cpu)?cores)(total)?|(n|num)v?cpu|vcpu|(v?cpu|(cpu)?core)s?(count|num)"
)
HEADER_WORDS = roles.header_words(ROLE_WORDS)
NO_COLUMN = {"machine": (FILE_NAME, HEADER), "site": (NONE,), "cores": (NONE,)}
EXAMPLE = "--columns machine=1,time=2,cpu=3, or name the layout with --format"


@dataclass(frozen=True)
class Columns:
    """Positions from 0. `clock` is the time of day, where `time` holds only the date.

    A table with one column a machine has those in `wide`, and the first of them as its `cpu`.
    """

    time: int
    clock: int | None
    cpu: int
    machine: int | None = None
    site: int | None = None
    cores: int | None = None
    wide: tuple[int, ...] = ()
    layout: Layout | None = None

    @property
    def facts(self) -> dict[str, int]:
        """The columns that repeat something about the machine in each of its rows."""
        named = {"site": self.site, "cores": self.cores}
        return {role: column for role, column in named.items() if column is not None}


def find_columns(shape: Shape, layout: Layout | None, given: Mapping[str, str]) -> Columns:
    """Take each role's column from `given`, else from the header, else from a known layout."""
    complete = set(given) >= set(ROLES)
    if layout and layout.holds != "usage":
        if not complete:
            cure = "use `dcsim trace jobs`" if layout.holds else "import a table of machine usage"
            raise TraceError(
                f"{shape.name} looks like Alibaba's {layout.name} table, which holds no machine "
                f"CPU usage: {cure} instead, or name all three --columns"
            )
        layout = None
    if shape.header and not shape.header_fits and not complete:
        raise roles.unnamed(shape, EXAMPLE)

    found: dict[str, int | None] = dict(
        positions(shape, layout) if layout and not shape.header else {}
    )
    for role, name in given.items():
        found[role] = None if name in NO_COLUMN.get(role, ()) else shape.find(name)
    if not shape.header and not {"time", "cpu"} <= set(found):
        raise roles.unnamed(shape, EXAMPLE)

    clocks = [c for c in range(shape.width) if roles.holds_clock(shape, c)]
    time = _one(shape, "time", found, clocks)
    clock = clocks[0] if clocks and roles.holds_days_only(shape, time) else None
    plainly_wide = given.keys() <= {"time"} and wide.names_machines(shape, [time, *clocks])
    if plainly_wide or given.get("machine") == HEADER:
        machines = wide.machine_columns(shape, [time, *clocks])
        return Columns(time, clock, machines[0], wide=machines)

    cpu = _one(shape, "cpu", found, clocks)
    if "cores" not in found:
        found["cores"] = _cores(shape, (time, cpu, *found.values()))
    cores = found["cores"]
    machine = found["machine"] if "machine" in found else _machine(shape, time, cpu, clocks, found)
    site = found["site"] if "site" in found else _site(shape, (machine, time, cpu, cores))
    if len({machine, time, cpu}) < len(ROLES) or site in (time, cpu):
        raise TraceError(f"{shape.name}: machine, time, cpu and site must be different columns")
    if cores is not None and cores in (machine, time, cpu, site):
        raise TraceError(f"{shape.name}: the cores must have a column of their own")
    return Columns(time, clock, cpu, machine, site, cores, layout=layout)


def _one(shape: Shape, role: str, found: Mapping[str, int | None], clocks: list[int]) -> int:
    column = found.get(role)
    if column is None:
        columns = [c for c in ROLE_WORDS[role].columns(shape) if c not in found.values()]
        if role == "time":
            dates = [c for c, kind in enumerate(shape.kinds) if kind == "d"]
            columns = [c for c in columns if c not in clocks] or dates or columns
        if len(columns) != 1:
            hint = f". If each column is a machine, pass --columns machine={HEADER}"
            raise TraceError(f"{roles.unsettled(shape, role, columns)}{hint * (role == 'cpu')}")
        (column,) = columns
    if shape.kinds[column] not in ("nd" if role == "time" else "n-"):
        raise roles.unfit(shape, role, column, "number or date" if role == "time" else "number")
    return column


def _site(shape: Shape, taken: Collection[int | None]) -> int | None:
    named = [column for column in roles.SITE.columns(shape) if column not in taken]
    return roles.optional(shape, "site", named)


def _cores(shape: Shape, taken: Collection[int | None]) -> int | None:
    names = ("".join(words(name)) for name in shape.names)
    named = [c for c, name in enumerate(names) if CORES_NAME.fullmatch(name) and c not in taken]
    return roles.optional(shape, "cores", named)


def _machine(
    shape: Shape, time: int, cpu: int, clocks: list[int], found: Mapping[str, int | None]
) -> int | None:
    others = [c for c in range(shape.width) if c not in (time, cpu, *clocks, *found.values())]
    named = [column for column in ROLE_WORDS["machine"].columns(shape) if column in others]
    if len(named) > 1:
        raise roles.unsettled(shape, "machine", named)
    if named:
        return named[0]
    # Averaging several machines as one would pass unnoticed, so look for ids under any name.
    for column in others:
        if _may_hold_ids(shape, column, [time, *clocks]):
            raise TraceError(
                f"{shape.name} has no column named as the machine, but {shape.label(column)} "
                f"could be it: pass --columns machine={column + 1}, or --columns "
                f"machine={FILE_NAME} if the whole file is one machine"
            )
    return None


def _may_hold_ids(shape: Shape, column: int, time_columns: list[int]) -> bool:
    ids = shape.cells(column)
    if len(ids) < 0.9 * len(shape.rows) or len(set(ids)) < 2:
        return False
    times = [tuple(row[c] for c in time_columns) for row in shape.rows]
    repeating = len(set(times)) < len(times)
    if shape.kinds[column] == "t":
        return repeating or (len(set(ids)) < len(ids) and not any(" " in cell for cell in ids))
    pairs = {(time, row[column]) for time, row in zip(times, shape.rows, strict=True)}
    tells_apart = len(pairs) >= 0.99 * len(times) and len(set(times)) < 0.9 * len(times)
    is_index = not shape.names[column] and len(set(ids)) == len(ids)
    named_id = words(shape.names[column])[-1:] == ["id"] and len(set(ids)) < len(ids)
    return named_id or (tells_apart and all(map(str.isdigit, ids)) and not is_index)
