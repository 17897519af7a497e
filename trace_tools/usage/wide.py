"""Tables with one column a machine, named in the header."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from trace_tools.errors import TraceError
from trace_tools.tables.roles import HIGHEST, LOWEST, PERCENTILE, SPREAD, TOTALS
from trace_tools.tables.shape import Shape

INDEX = re.compile(r"(?i)|index|unnamed: \d+|__index_level_\d+__")
PLAINLY_A_MACHINE = re.compile(r"(?i)(m|machine|node|host|server|srv|vm|)[-_ ]?\d+|[\w.-]+:\d{4,5}")
SAMPLE_CELLS = 3_000


def machine_columns(shape: Shape, taken: Collection[int]) -> tuple[int, ...]:
    """Return all columns but the `taken` ones and an index."""
    columns = [
        c for c in range(shape.width) if c not in taken and not INDEX.fullmatch(shape.names[c])
    ]
    if not columns:
        raise TraceError(f"{shape.name} has no header that names a machine: add one")
    ((name, count),) = Counter(shape.names[column] for column in columns).most_common(1)
    if count > 1:
        raise TraceError(f"{shape.name} has {count} columns for machine {name!r}: rename them")
    return tuple(columns)


def names_machines(shape: Shape, taken: Collection[int]) -> bool:
    """Tell whether the other columns have names such as m_1 and node-7, unlike mem or load5."""
    names = [name for column, name in enumerate(shape.names) if column not in taken]
    for pattern in (TOTALS, HIGHEST, LOWEST, SPREAD, PERCENTILE):
        names = [name for name in names if not re.match(pattern, name)]
    names = [name for name in names if not INDEX.fullmatch(name)]
    return bool(names) and all(map(PLAINLY_A_MACHINE.fullmatch, names))


def stacked(shape: Shape, columns: Sequence[int]) -> Shape:
    """Return a sample with all machines' cells in the first one's column, to judge them as one."""
    cells = [row[column] for column in columns for row in shape.rows if row[column]]
    first = columns[0]
    rows = [[""] * first + [cell] for cell in cells[:: 1 + len(cells) // SAMPLE_CELLS]]
    return replace(shape, width=first + 1, header=shape.names[: first + 1], rows=rows)
