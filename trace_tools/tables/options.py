"""What a user can say about any table, whatever it holds, and how a message spells it."""

import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, Self

from trace_tools.errors import TraceError
from trace_tools.tables import units

SPREADSHEET = "spreadsheet"  # as a time unit: days since 1900
TIME_UNITS = (*units.TIME.known, SPREADSHEET)
NONE = "@none"  # as a role's column: read none, whatever the header suggests
FILE_NAME = "@file"  # likewise: every row has the name of its file
HEADER = "@header"  # as the machine's column: each column is a machine, named by the header
DATE_ORDERS = ("dmy", "mdy", "ymd")
DECIMAL_MARKS = {"point": ".", "comma": ","}


@dataclass(frozen=True)
class TableOptions:
    """`columns` maps a role to a column's name or its number from 1. None means: find out.

    `where` has the two sides of each `--where`. `fields` stands in for a header.
    """

    roles: ClassVar[Collection[str]]
    cpu_units: ClassVar[Collection[str]] = tuple(units.CORES.known)

    columns: Mapping[str, str] = field(default_factory=dict)
    where: Sequence[tuple[str, str]] = ()
    fields: Sequence[str] = ()
    format: str | None = None
    time_unit: str | None = None
    time_zone: str | None = None
    cpu_unit: str | None = None
    date_order: str | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        for role in self.columns:
            check_choice("column role", role, self.roles)
        check_choice("time unit", self.time_unit, TIME_UNITS)
        check_choice("CPU unit", self.cpu_unit, self.cpu_units)
        check_choice("date order", self.date_order, DATE_ORDERS)
        check_choice("decimal mark", self.decimal, DECIMAL_MARKS)

    @classmethod
    def typed(cls, settings: Mapping[str, Any]) -> Self:
        """Take options as they are typed. `columns` and `where` come once for each use."""
        known = {one.name: one for one in fields(cls)}
        values: dict[str, Any] = {}
        for name, value in settings.items():
            if not value:
                continue
            if name not in known:
                raise TraceError(
                    f"{flag(name)} is no option for this kind of table: leave it out, or use "
                    f"{', '.join(map(flag, known))}"
                )
            if name == "columns":
                value = {key: own for text in value for key, own in parse_columns(text).items()}
            elif name == "where":
                value = tuple(map(_parse_where, value))
            elif known[name].default == ():
                value = tuple(part.strip() for part in value.split(","))
            values[name] = value
        return cls(**values)

    @property
    def decimal_mark(self) -> str | None:
        return DECIMAL_MARKS.get(self.decimal or "")


@dataclass(frozen=True)
class SizeOptions(TableOptions):
    """For a table with amounts of memory."""

    memory_unit: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("memory unit", self.memory_unit, units.MEMORY.known)


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def either(choices: Iterable[str]) -> str:
    *others, last = choices
    return f"{', '.join(others)} or {last}" if others else last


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


def _parse_where(text: str) -> tuple[str, str]:
    column, equals, value = text.partition("=")
    if not (column and equals):
        raise TraceError(f"can't read --where {text!r}: write COLUMN=VALUE or COLUMN!=VALUE")
    return column.strip(), value.strip()


def split_source(source: str) -> tuple[Path, str | None, dict[str, Any]]:
    """Split `FILE[:COLUMN] [--option VALUE]...`, which is how a config names a table."""
    if _exists(source):
        return Path(source), None, {}
    head, dashes, tail = source.partition(" --")
    file, column = head, ""
    for colon in re.finditer(":", head):  # a folder's name or the column's may hold one too
        if not _exists(file):
            file, column = head[: colon.start()], head[colon.end() :]
    settings: dict[str, Any] = {}
    try:
        typed = shlex.split(dashes + tail)
        for name, value in zip(typed[::2], typed[1::2], strict=True):
            name = name.removeprefix("--").replace("-", "_")
            many = name in ("columns", "where")
            settings[name] = [*settings.get(name, ()), value] if many else value
    except ValueError as error:
        raise TraceError(f"can't read the options in {source!r}: write --OPTION VALUE") from error
    return Path(file), column or None, settings


def _exists(name: str) -> bool:
    try:
        return Path(name).exists()
    except OSError:  # too long for a file's name
        return False
