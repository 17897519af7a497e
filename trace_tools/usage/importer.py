"""Tables of CPU samples in, one series file out."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from trace_tools.atomic import atomic_output, scratch_beside
from trace_tools.durations import format_duration
from trace_tools.errors import TraceError
from trace_tools.inputs import Inputs, Table
from trace_tools.machine import Machine
from trace_tools.series_file import write_series
from trace_tools.tables.reader import Tally, read_table
from trace_tools.usage.binning import Binner
from trace_tools.usage.columns import HEADER_WORDS
from trace_tools.usage.facts import Facts
from trace_tools.usage.options import ReadOptions
from trace_tools.usage.reading import MARKED_INVALID, NO_CPU, plan_reading

MAX_STEP_S = 366 * 86_400
READING_SHARE = 0.75  # of the progress bar


@dataclass
class ImportReport:
    """`columns` says, for each table, what was taken as the machine, the time and the CPU."""

    step_s: int
    passed_over: dict[str, str]
    rows: Tally = field(default_factory=Tally)
    columns: dict[str, dict[str, str]] = field(default_factory=dict)
    machines: int = 0
    bins: int = 0
    cores: float | None = None  # of all machines together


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
    options = options or ReadOptions()
    inputs = Inputs(paths, "usage", options.format)
    with (
        atomic_output(output, force=force, inputs=inputs.files) as partial,
        scratch_beside(output) as scratch,
        closing(inputs.tables(HEADER_WORDS, lambda s: progress(READING_SHARE * s, 1))) as tables,
    ):
        job = _Import(Binner(step_s, scratch), options, ImportReport(step_s, inputs.passed_over))
        for table in tables:
            job.read(table)
        if not job.report.rows.used:
            raise TraceError(
                f"there is no usable CPU sample in {inputs.name}: {job.report.rows.reasons}"
            )
        machines = job.machines(lambda share: progress(1 - (1 - READING_SHARE) * (1 - share), 1))
        write_series(partial, machines, step_s=step_s, source=inputs.name)
    return job.report


@dataclass
class _Import:
    binner: Binner
    options: ReadOptions
    report: ImportReport
    facts: Facts = field(default_factory=Facts)
    named_by_file: dict[str, str] = field(default_factory=dict)

    def read(self, table: Table) -> None:
        shape, reading = table.shape, plan_reading(table, self.options)
        if reading.columns.machine is None and not reading.columns.wide:
            other = self.named_by_file.setdefault(table.stem, shape.name)
            if other != shape.name:
                raise TraceError(
                    f"{other} and {shape.name} have no machine column, and their names would "
                    f"make them one machine, {table.stem!r}: rename one, or join them"
                )
        rows = Tally()
        for samples in read_table(
            shape, table.blocks, reading.types, reading.convert, rows, reading.rows_a_line
        ):
            self.binner.add(samples)
            self.facts.add(samples.facts, reading.cores_decimal)
        rows.check_mostly_readable(shape.name, excused=(NO_CPU, MARKED_INVALID))
        self.report.rows.add(rows)
        self.report.columns[shape.name] = reading.describe(shape)

    def machines(self, progress: Callable[[float], None]) -> Iterator[Machine]:
        for machine in map(self.facts.attach, self.binner.machines()):
            if machine.cores is not None:
                self.report.cores = (self.report.cores or 0) + machine.cores
            self.report.machines += 1
            self.report.bins += len(machine.time_s)
            progress(self.report.machines / self.binner.machine_count)
            yield machine
