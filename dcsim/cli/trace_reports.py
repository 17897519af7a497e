"""What the imports say of the columns that they took and of the rows that they read."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from trace_tools.jobs.importer import JobsReport
    from trace_tools.usage.importer import ImportReport

LISTED_FILES = 10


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


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
