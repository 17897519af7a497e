"""What a user can say about any table, whatever it holds."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from trace_tools.errors import TraceError

# unit → (seconds in one, ones in a second, the unit's count at 1970)
TIME_UNITS = {
    "s": (1, 1, 0),
    "ms": (1, 10**3, 0),
    "us": (1, 10**6, 0),
    "ns": (1, 10**9, 0),
    "m": (60, 1, 0),
    "h": (3_600, 1, 0),
    "d": (86_400, 1, 0),
    "spreadsheet": (86_400, 1, 25_569),
}
NONE = "@none"  # as a role's column: read none, whatever the header suggests
DATE_ORDERS = ("dmy", "mdy", "ymd")
DECIMAL_MARKS = {"point": ".", "comma": ","}


@dataclass(frozen=True)
class TableOptions:
    """`columns` maps a role to a column's name or its number from 1. None means: find out."""

    roles: ClassVar[Collection[str]]
    cpu_units: ClassVar[Collection[str]]
    formats: ClassVar[Collection[str]]

    columns: Mapping[str, str] = field(default_factory=dict)
    time_unit: str | None = None
    cpu_unit: str | None = None
    date_order: str | None = None
    decimal: str | None = None
    format: str | None = None

    def __post_init__(self) -> None:
        for role in self.columns:
            check_choice("column role", role, self.roles)
        check_choice("format", self.format, self.formats)
        check_choice("time unit", self.time_unit, TIME_UNITS)
        check_choice("CPU unit", self.cpu_unit, self.cpu_units)
        check_choice("date order", self.date_order, DATE_ORDERS)
        check_choice("decimal mark", self.decimal, DECIMAL_MARKS)

    @property
    def decimal_mark(self) -> str | None:
        return DECIMAL_MARKS.get(self.decimal or "")


def check_choice(what: str, value: str | None, allowed: Collection[str]) -> None:
    if value is not None and value not in allowed:
        raise TraceError(f"there is no {what} {value!r}: use {', '.join(allowed)}")


def parse_columns(text: str) -> dict[str, str]:
    """Read `role=A,role=B`, where A and B may hold commas."""
    columns: dict[str, str] = {}
    for part in re.split(r",(?=\s*\w+\s*=)", text) if text else ():
        role, _, column = (piece.strip() for piece in part.partition("="))
        if not column or role.lower() in columns:
            raise TraceError(
                f"can't read --columns {text!r}: write each role once, as ROLE=NAME or "
                "ROLE=NUMBER, with commas between"
            )
        columns[role.lower()] = column
    return columns
