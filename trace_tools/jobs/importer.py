"""Tables of jobs in, one job table out."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from trace_tools.atomic import atomic_output, scratch_beside
from trace_tools.errors import TraceError
from trace_tools.inputs import Inputs, Table
from trace_tools.job_table import JobTable, write_parts
from trace_tools.jobs.columns import HEADER_WORDS
from trace_tools.jobs.merging import Merger
from trace_tools.jobs.options import JobOptions
from trace_tools.jobs.reading import NO_CPU, NO_END, plan_reading
from trace_tools.jobs.sites import SiteCodes
from trace_tools.tables.options import NONE
from trace_tools.tables.reader import Tally, read_table

READING_SHARE = 0.7  # of the progress bar


@dataclass
class Totals:
    tasks: int = 0
    instances: int = 0
    work_core_h: float = 0.0
    first_arrival_s: int = 0
    last_arrival_s: int = 0
    sites: dict[str, int] = field(default_factory=dict)  # name → tasks, sorted by name

    def add(self, part: JobTable) -> None:
        """Count the tasks that come next in time."""
        if not self.tasks:
            self.first_arrival_s = int(part.arrival_s[0])
        self.last_arrival_s = int(part.arrival_s[-1])
        self.tasks += len(part)
        self.instances += int(part.instances.sum())
        self.work_core_h += float((part.cores * part.instances * part.duration_s).sum()) / 3600
        if part.site is not None:
            for name, tasks in zip(part.site_names, np.bincount(part.site).tolist(), strict=True):
                self.sites[name] = self.sites.get(name, 0) + tasks
            self.sites = dict(sorted(self.sites.items()))


@dataclass
class JobsReport:
    """`columns` says, for each table, which column and unit each role was read from."""

    passed_over: dict[str, str]
    rows: Tally = field(default_factory=Tally)
    columns: dict[str, dict[str, str]] = field(default_factory=dict)
    totals: Totals = field(default_factory=Totals)
    sites_respelled: dict[str, str] = field(default_factory=dict)


def import_jobs(
    paths: Sequence[Path],
    output: Path,
    *,
    options: JobOptions | None = None,
    force: bool = False,
    progress: Callable[[float, float], None] = lambda done, total: None,
) -> JobsReport:
    """Write a task for each usable row, in order of arrival."""
    options = options or JobOptions()
    inputs = Inputs(paths, "jobs", options.format)
    report = JobsReport(inputs.passed_over)

    def counted(parts: Iterator[JobTable]) -> Iterator[JobTable]:
        for part in parts:
            report.totals.add(part)
            share = report.totals.tasks / report.rows.used
            progress(READING_SHARE + (1 - READING_SHARE) * share, 1)
            yield part

    with (
        atomic_output(output, force=force, inputs=inputs.files) as partial,
        scratch_beside(output) as scratch,
        closing(inputs.tables(HEADER_WORDS, lambda s: progress(READING_SHARE * s, 1))) as tables,
    ):
        merger, sites = Merger(scratch), SiteCodes()
        for table in _once_each(tables):
            _read(table, options, merger, sites, report)
        if not report.rows.used:
            raise TraceError(f"there is no usable task in {inputs.name}: {report.rows.reasons}")
        report.sites_respelled = sites.respelled
        write_parts(partial, counted(merger.parts(sites.names)))
    return report


def _once_each(tables: Iterator[Table]) -> Iterator[Table]:
    """Refuse a table that comes twice, as when a folder holds an archive and its unpacked copy."""
    seen: dict[int, str] = {}
    for table in tables:
        likeness = hash((table.stem, *map(tuple, table.shape.rows)))
        if likeness in seen:
            raise TraceError(
                f"{seen[likeness]} is given twice, again as {table.shape.name}, which would "
                "double its jobs: give it once"
            )
        seen[likeness] = table.shape.name
        yield table


def _read(
    table: Table, options: JobOptions, merger: Merger, sites: SiteCodes, report: JobsReport
) -> None:
    shape, reading = table.shape, plan_reading(table, options)
    columns = report.columns[shape.name] = reading.describe(shape)
    other, others_columns = next(iter(report.columns.items()))
    if ("priority" in columns) != ("priority" in others_columns):
        raise TraceError(
            f"only one of {other} and {shape.name} has a priority column: "
            f"add it to the other, or pass --columns priority={NONE}"
        )
    rows, has_sites = Tally(), False
    for tasks in read_table(shape, table.blocks, reading.types, reading.convert, rows):
        records = sites.renumber(tasks, shape.name)
        has_sites |= bool(records["site"].any())
        merger.add(records)
    if not has_sites:
        columns.pop("site", None)
    rows.check_mostly_readable(shape.name, excused=(NO_CPU, NO_END))
    report.rows.add(rows)
