"""Tables of CPU samples in, one series file out."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from trace_tools.atomic import atomic_output, scratch_beside
from trace_tools.durations import format_duration
from trace_tools.errors import TraceError
from trace_tools.machine import Machine
from trace_tools.series_file import write_series
from trace_tools.tables.reader import Tally, read_table
from trace_tools.tables.shape import sniff
from trace_tools.tables.sources import Source, open_all
from trace_tools.usage.binning import Binner
from trace_tools.usage.columns import HEADER_WORDS
from trace_tools.usage.options import ReadOptions
from trace_tools.usage.reading import MARKED_INVALID, NO_CPU, plan_reading
from trace_tools.usage.sites import Sites

MAX_STEP_S = 366 * 86_400
READING_SHARE = 0.75  # of the progress bar


@dataclass
class ImportReport:
    """`columns` says, for each table, what was taken as the machine, the time and the CPU."""

    step_s: int
    rows: Tally = field(default_factory=Tally)
    columns: dict[str, dict[str, str]] = field(default_factory=dict)
    machines: int = 0
    bins: int = 0


def import_usage(
    paths: Sequence[Path],
    output: Path,
    *,
    step_s: int,
    options: ReadOptions | None = None,
    force: bool = False,
    progress: Callable[[float, float], None] = lambda done, total: None,
) -> ImportReport:
    """Write the mean CPU of each machine in each bin of `step_s` that has a sample."""
    if not 1 <= step_s <= MAX_STEP_S:
        raise TraceError(f"the step must be from 1s to {format_duration(MAX_STEP_S)}")
    with (
        atomic_output(output, force=force, inputs=paths) as partial,
        scratch_beside(output) as scratch,
    ):
        job = _Import(Binner(step_s, scratch), options or ReadOptions(), ImportReport(step_s))
        with closing(open_all(paths, lambda share: progress(READING_SHARE * share, 1))) as sources:
            for source in sources:
                job.read(source)
        if not job.report.rows.used:
            raise TraceError(f"there is no usable CPU sample in {', '.join(map(str, paths[:3]))}")
        machines = job.machines(lambda share: progress(1 - (1 - READING_SHARE) * (1 - share), 1))
        more = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
        write_series(partial, machines, step_s=step_s, source=paths[0].name + more)
    return job.report


@dataclass
class _Import:
    binner: Binner
    options: ReadOptions
    report: ImportReport
    sites: Sites = field(default_factory=Sites)
    named_by_file: dict[str, str] = field(default_factory=dict)

    def read(self, source: Source) -> None:
        first = next(source.blocks, b"")
        shape = sniff(source.name, first, HEADER_WORDS)
        reading = plan_reading(shape, source.stem, self.options)
        if reading.machine is None:
            other = self.named_by_file.setdefault(reading.file_machine, source.name)
            if other != source.name:
                raise TraceError(
                    f"{other} and {source.name} have no machine column, and their names would "
                    f"make them one machine, {reading.file_machine!r}: rename one, or join them"
                )
        rows, blocks = Tally(), chain([first], source.blocks)
        for samples in read_table(shape, blocks, reading.types, reading.convert, rows):
            self.binner.add(samples)
            if samples.placements:
                self.sites.add(samples.placements)
        rows.check_mostly_readable(source.name, excused=(NO_CPU, MARKED_INVALID))
        self.report.rows.add(rows)
        self.report.columns[source.name] = reading.describe(shape)

    def machines(self, progress: Callable[[float], None]) -> Iterator[Machine]:
        for machine in self.binner.machines():
            self.report.machines += 1
            self.report.bins += len(machine.time_s)
            progress(self.report.machines / self.binner.machine_count)
            yield self.sites.place(machine)
