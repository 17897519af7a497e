"""Finding the column that plays a role, and saying what is wrong where none does."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from trace_tools.errors import TraceError
from trace_tools.tables.dates import is_clock
from trace_tools.tables.options import NONE
from trace_tools.tables.shape import Shape, words


@dataclass(frozen=True)
class Role:
    """A column has the role if its name or a word of it fits `wanted`, and no word `unwanted`."""

    wanted: str
    unwanted: str

    def columns(self, shape: Shape) -> list[int]:
        wanted, unwanted = re.compile(self.wanted), re.compile(self.unwanted)
        return [
            column
            for column, name in enumerate(map(words, shape.names))
            if any(map(wanted.fullmatch, [*name, "".join(name)]))
            and not any(map(unwanted.fullmatch, name))
        ]


SITE = Role(r"(site|dc|datacent(er|re))(id|name)?", r"cpu\w*|mem\w*|power|temp\w*|load|url")


def header_words(roles: Mapping[str, Role]) -> re.Pattern[str]:
    return re.compile("|".join(role.wanted for role in roles.values()))


def holds_clock(shape: Shape, column: int) -> bool:
    cells = shape.cells(column) if shape.kinds[column] == "t" else []
    return 2 * sum(map(is_clock, cells)) > len(cells)


def holds_days_only(shape: Shape, column: int) -> bool:
    return shape.kinds[column] == "d" and not any(":" in cell for cell in shape.cells(column))


def unnamed(shape: Shape, example: str) -> TraceError:
    """Return the error for a table whose columns have no names, or none that can be trusted."""
    if shape.header:
        return TraceError(
            f"{shape.name}: the header has {len(shape.header)} names but the rows have "
            f"{shape.width} fields, so the names can't be trusted: correct the header, or give "
            f"the columns by number, as in {example}"
        )
    return TraceError(
        f"{shape.name} has no header, and its {shape.width} columns are no layout that dcsim "
        f"knows (a row: {shape.separator.join(shape.rows[0])[:80]!r}): give the columns by "
        f"number, as in {example}"
    )


def optional(shape: Shape, role: str, columns: list[int]) -> int | None:
    """Return the only one of the columns named for a role that a table can do without."""
    if len(columns) > 1:
        raise TraceError(f"{unsettled(shape, role, columns)}, or {role}={NONE} for none")
    return columns[0] if columns else None


def unsettled(shape: Shape, role: str, columns: list[int]) -> TraceError:
    listed = ", ".join(map(shape.label, (columns or range(shape.width))[:20]))
    problem = f"several {role} columns:" if columns else f"no {role} column, only"
    return TraceError(
        f"{shape.name} has {problem} {listed}. Pass --columns {role}=NAME with the one to use"
        + ("" if columns else ", or add one to the file")
    )


def unfit(shape: Shape, role: str, column: int, expected: str, more: str = "") -> TraceError:
    cell = next(iter(shape.cells(column)), "")
    return TraceError(
        f"{shape.name}: {shape.label(column)} should hold the {role} but has {cell[:40]!r}, "
        f"which is no {expected}: correct it, or pass --columns {role}=NAME{more}"
    )
