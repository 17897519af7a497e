"""Tables of jobs in, one job table out."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from trace_tools.atomic import atomic_output, scratch_beside
from trace_tools.errors import TraceError
from trace_tools.job_table import JobTable, write_parts
from trace_tools.jobs.columns import HEADER_WORDS
from trace_tools.jobs.merging import Merger
from trace_tools.jobs.options import JobOptions
from trace_tools.jobs.reading import NO_CPU, NO_END, plan_reading
from trace_tools.tables.options import NONE
from trace_tools.tables.reader import Tally, read_table
from trace_tools.tables.shape import sniff
from trace_tools.tables.sources import Source, open_all

READING_SHARE = 0.7  # of the progress bar


@dataclass
class Totals:
    tasks: int = 0
    instances: int = 0
    work_core_h: float = 0.0
    first_arrival_s: int = 0
    last_arrival_s: int = 0

    def add(self, part: JobTable) -> None:
        """Count the tasks that come next in time."""
        if not self.tasks:
            self.first_arrival_s = int(part.arrival_s[0])
        self.last_arrival_s = int(part.arrival_s[-1])
        self.tasks += len(part)
        self.instances += int(part.instances.sum())
        self.work_core_h += float((part.cores * part.instances * part.duration_s).sum()) / 3600


@dataclass
class JobsReport:
    """`columns` says, for each table, which column and unit each role was read from."""

    rows: Tally = field(default_factory=Tally)
    columns: dict[str, dict[str, str]] = field(default_factory=dict)
    totals: Totals = field(default_factory=Totals)


def import_jobs(
    paths: Sequence[Path],
    output: Path,
    *,
    options: JobOptions | None = None,
    force: bool = False,
    progress: Callable[[float, float], None] = lambda done, total: None,
) -> JobsReport:
    """Write a task for each usable row, in order of arrival."""
    for path, times in Counter(path.resolve() for path in paths).items():
        if times > 1:
            raise TraceError(f"{path} is given twice, which would double its jobs: give it once")
    report = JobsReport()

    def counted(parts: Iterator[JobTable]) -> Iterator[JobTable]:
        for part in parts:
            report.totals.add(part)
            share = report.totals.tasks / report.rows.used
            progress(READING_SHARE + (1 - READING_SHARE) * share, 1)
            yield part

    with (
        atomic_output(output, force=force, inputs=paths) as partial,
        scratch_beside(output) as scratch,
        closing(open_all(paths, lambda share: progress(READING_SHARE * share, 1))) as sources,
    ):
        merger = Merger(scratch)
        for source in sources:
            _read(source, options or JobOptions(), merger, report)
        if not report.rows.used:
            lost = (f"{lost.rows:,} × {why}" for why, lost in report.rows.skipped.items())
            names = ", ".join(map(str, paths[:3]))
            raise TraceError(f"there is no usable task in {names}: {', '.join(lost) or 'no rows'}")
        write_parts(partial, counted(merger.parts()))
    return report


def _read(source: Source, options: JobOptions, merger: Merger, report: JobsReport) -> None:
    first = next(source.blocks, b"")
    shape = sniff(source.name, first, HEADER_WORDS)
    reading = plan_reading(shape, options)
    columns = report.columns[source.name] = reading.describe(shape)
    other, others_columns = next(iter(report.columns.items()))
    if ("priority" in columns) != ("priority" in others_columns):
        raise TraceError(
            f"only one of {other} and {source.name} has a priority column: "
            f"add it to the other, or pass --columns priority={NONE}"
        )
    rows, blocks = Tally(), chain([first], source.blocks)
    for tasks in read_table(shape, blocks, reading.types, reading.convert, rows):
        merger.add(tasks)
    rows.check_mostly_readable(source.name, excused=(NO_CPU, NO_END))
    report.rows.add(rows)
