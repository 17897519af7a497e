"""What the imports say of the columns that they took and of the rows that they read."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from trace_tools.jobs.importer import JobsReport
    from trace_tools.usage.importer import ImportReport

LISTED_FILES = 10
LISTED_SITES = 20


def rows_json(report: "ImportReport | JobsReport") -> dict[str, Any]:
    rows = report.rows
    return {
        "rows_read": rows.read,
        "rows_used": rows.used,
        "rows_skipped": {reason: lost.rows for reason, lost in rows.skipped.items()},
        "first_skipped": {
            reason: {"table": lost.table, "line": lost.line, "text": lost.text}
            for reason, lost in rows.skipped.items()
        },
        "columns": report.columns,
        "passed_over": report.passed_over,
    }


def rows_lines(report: "ImportReport | JobsReport") -> Iterator[str]:
    rows, readings, others = report.rows, report.columns, list(report.passed_over.items())
    for name, what in others[:LISTED_FILES]:
        yield f"Passed over {click.format_filename(name)}: {what}."
    if others[LISTED_FILES:]:
        yield f"Passed over {len(others) - LISTED_FILES:,} more, which --json lists."
    tables_by_reading: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for table, columns in readings.items():
        tables_by_reading.setdefault(tuple(columns.items()), []).append(table)
    for reading, (first, *alike) in tables_by_reading.items():
        yield f"{click.format_filename(first)}{f' and {len(alike):,} more' if alike else ''}:"
        yield from (f"  {role:<9} {column}" for role, column in reading)
    yield f"Read {count(rows.read, 'row')}: used {rows.used:,}, skipped {rows.read - rows.used:,}."
    for reason, lost in rows.skipped.items():
        table = f" of {click.format_filename(lost.table)}" if len(readings) > 1 else ""
        yield f"  {lost.rows:,} × {reason}, first in line {lost.line:,}{table}: {lost.text!r}"


def sites_line(tasks_by_site: Mapping[str, int]) -> str:
    named = [f"{name} {tasks:,}" for name, tasks in tasks_by_site.items() if name]
    line = f"Tasks by site: {', '.join(named[:LISTED_SITES])}"
    if named[LISTED_SITES:]:
        line += f" and {count(len(named) - LISTED_SITES, 'more site')}, which --json lists"
    if "" in tasks_by_site:
        line += f"; {tasks_by_site['']:,} without a site"
    return f"{line}."


def machines_text(machines: int, cores: float | None) -> str:
    return count(machines, "machine") + ("" if cores is None else f" with {count(cores, 'core')}")


def count(number: float, noun: str) -> str:
    return f"{number:,.15g} {noun}{'' if number == 1 else 's'}"
