"""What a user can say about a table. Each option settles one ambiguity."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from trace_tools.errors import TraceError

ROLES = ("machine", "time", "cpu")
FILE_NAME = "@file"  # as the machine's column: the whole table is one machine, named by its file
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
CPU_UNITS = {"percent": 1, "fraction": 100}
DATE_ORDERS = ("dmy", "mdy", "ymd")
DECIMAL_MARKS = {"point": ".", "comma": ","}


@dataclass(frozen=True)
class ReadOptions:
    """`columns` maps a role to a column's name or its number from 1. None means: find out."""

    columns: Mapping[str, str] = field(default_factory=dict)
    time_unit: str | None = None
    cpu_unit: str | None = None
    date_order: str | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        for what, value, allowed in (
            *(("column role", role, ROLES) for role in self.columns),
            ("time unit", self.time_unit, TIME_UNITS),
            ("CPU unit", self.cpu_unit, CPU_UNITS),
            ("date order", self.date_order, DATE_ORDERS),
            ("decimal mark", self.decimal, DECIMAL_MARKS),
        ):
            if value is not None and value not in allowed:
                raise TraceError(f"there is no {what} {value!r}: use {', '.join(allowed)}")


def parse_columns(text: str) -> dict[str, str]:
    """Read `machine=A,time=B,cpu=C`, of which any part may be left out."""
    columns: dict[str, str] = {}
    for part in re.split(r",(?=\s*\w+\s*=)", text) if text else ():
        role, _, column = (piece.strip() for piece in part.partition("="))
        if not column or role.lower() in columns:
            raise TraceError(f"can't read --columns {text!r}: write it like machine=A,time=B,cpu=3")
        columns[role.lower()] = column
    return columns
