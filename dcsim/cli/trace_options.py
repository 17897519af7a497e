"""The options that say how a table is read, for every command that reads one."""

from collections.abc import Callable, Iterable
from dataclasses import fields
from typing import Any, TypeVar

import click

from trace_tools.tables import options, units
from trace_tools.tables.options import FILE_NAME, HEADER, NONE, TableOptions

Command = TypeVar("Command", bound=Callable[..., Any])


def _one_of(choices: Iterable[str], help: str) -> dict[str, Any]:
    return {"type": click.Choice(list(choices), case_sensitive=False), "help": help}


def _text(metavar: str, help: str, multiple: bool = False) -> dict[str, Any]:
    return {"metavar": metavar, "help": help, "multiple": multiple}


def options_for(kind: type[TableOptions] | None) -> Callable[[Command], Command]:
    """Return a decorator that adds the options of one kind of table, or with None of all."""
    roles = f", for any of {', '.join(kind.roles)}" if kind else ""
    cpu_units = kind.cpu_units if kind else units.USAGE.known
    known = {
        "columns": _text(
            "ROLE=A,...",
            f"Columns by name or by number from 1{roles}. A+B joins two, {NONE} leaves a role out "
            f"and {FILE_NAME} is the file's name. machine={HEADER}: one machine a column.",
            multiple=True,
        ),
        "where": _text("COLUMN=VALUE", "Keep only the rows with this value.", multiple=True),
        "fields": _text("A,B,...", "The columns' names, for a table without a header."),
        "format": _text(
            "NAME", "The layout, where it is not recognised or a folder holds several."
        ),
        "average": _text("A,...", "Columns whose rows are parts of one machine."),
        "priorities": _text("LOW,...,HIGH", "The priority classes, from the lowest."),
        "requests_only": {"is_flag": True, "help": "Keep every row's request and read no times."},
        "time_unit": _one_of(options.TIME_UNITS, "What the times count."),
        "time_zone": _text("ZONE", "Of dates without an offset, as Europe/Berlin.  [default: UTC]"),
        "duration_unit": _one_of(units.TIME.known, "What the durations count."),
        "cpu_unit": _one_of(cpu_units, "What the CPU column counts."),
        "memory_unit": _one_of(units.MEMORY.known, "What the memory column counts."),
        "unit": _text("UNIT", "Of a price or carbon, as EUR/MWh or lb/MWh."),
        "date_order": _one_of(options.DATE_ORDERS, "How to read 01/02/2024."),
        "decimal": _one_of(options.DECIMAL_MARKS, "The decimal mark."),
    }
    own = {one.name for one in fields(kind)} if kind else known.keys()

    def add(command: Command) -> Command:
        for name in reversed(known):
            if name in own:
                command = click.option(options.flag(name), **known[name])(command)
        return command

    return add
