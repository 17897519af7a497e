"""What the imports say of the columns that they took and of the rows that they read."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from trace_tools.durations import format_duration

if TYPE_CHECKING:
    from trace_tools.jobs.importer import JobsReport, Totals
    from trace_tools.tables.plan import Report
    from trace_tools.usage.importer import ImportReport

LISTED_FILES = 10
LISTED_SITES = 20
LISTED_COLUMNS = 30


def rows_json(report: "Report") -> dict[str, Any]:
    rows = report.rows
    return {
        "rows_read": rows.read,
        "rows_used": rows.used,
        "rows_skipped": {reason: lost.rows for reason, lost in rows.skipped.items()},
        "first_skipped": {
            reason: {"table": lost.table, "line": lost.line, "text": lost.text}
            for reason, lost in rows.skipped.items()
            if lost.line
        },
        "columns": report.columns,
        "unused_columns": list(dict.fromkeys(n for own in report.unused.values() for n in own)),
        "notes": report.notes,
        "passed_over": report.passed_over,
    }


def rows_lines(report: "Report") -> Iterator[str]:
    rows, readings, others = report.rows, report.columns, list(report.passed_over.items())
    for name, what in others[:LISTED_FILES]:
        yield f"Passed over {click.format_filename(name)}: {what}."
    if others[LISTED_FILES:]:
        yield f"Passed over {len(others) - LISTED_FILES:,} more, which --json lists."
    tables_by_reading: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for table, columns in readings.items():
        if unused := report.unused[table]:
            more = f" and {len(unused) - LISTED_COLUMNS:,} more" if unused[LISTED_COLUMNS:] else ""
            columns = columns | {"not used": ", ".join(unused[:LISTED_COLUMNS]) + more}
        tables_by_reading.setdefault(tuple(columns.items()), []).append(table)
    for reading, (first, *alike) in tables_by_reading.items():
        yield f"{click.format_filename(first)}{f' and {len(alike):,} more' if alike else ''}:"
        yield from (f"  {role:<12} {column}" for role, column in reading)
    yield f"Read {count(rows.read, 'row')}: used {rows.used:,}, skipped {rows.read - rows.used:,}."
    for reason, lost in rows.skipped.items():
        table = f" of {click.format_filename(lost.table)}" if len(readings) > 1 else ""
        first = f", first in line {lost.line:,}{table}: {lost.text!r}" if lost.line else ""
        yield f"  {lost.rows:,} × {reason}{first}"
    yield from report.notes


def usage_json(report: "ImportReport") -> dict[str, Any]:
    names = ("machines", "bins", "step_s", "cores", "repeated", "normalised")
    return rows_json(report) | {name: getattr(report, name) for name in names}


def usage_lines(report: "ImportReport", outcome: str) -> Iterator[str]:
    yield from rows_lines(report)
    if report.repeated:
        yield (
            f"Found {count(report.repeated, 'repeated sample')}, with the machine and second of "
            "another. Each counts in its bin's mean."
        )
    yield (
        f"{outcome}: {machines_text(report.machines, report.cores)}, "
        f"{count(report.bins, 'bin')} of {format_duration(report.step_s)}."
    )


def jobs_json(report: "JobsReport") -> dict[str, Any]:
    more = {"sites_respelled": report.sites_respelled, "marks": report.marks}
    return rows_json(report) | asdict(report.totals) | more


def jobs_lines(report: "JobsReport", outcome: str) -> Iterator[str]:
    yield from rows_lines(report)
    for name, usual in report.sites_respelled.items():
        yield f"Took the site {name!r} as {usual!r}."
    yield from totals_lines(report.totals, report.marks, outcome)


def totals_lines(totals: "Totals", marks: list[str], outcome: str) -> Iterator[str]:
    if totals.sites:
        yield sites_line(totals.sites)
    tasks = f"{outcome}: {count(totals.tasks, 'task')} with {count(totals.instances, 'instance')}"
    if "requests_only" in marks:
        yield f"{tasks}, as requests without times."
        return
    work = f" and {totals.work_core_h:,.1f} core-hours"
    if totals.work_gpu_h:
        work = f", {totals.work_core_h:,.1f} core-hours and {totals.work_gpu_h:,.1f} GPU-hours"
    hours = (totals.last_arrival_s - totals.first_arrival_s) / 3600
    yield f"{tasks}{work}, arriving over {hours:,.1f} hours."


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
