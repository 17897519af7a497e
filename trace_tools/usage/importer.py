"""Tables of CPU samples in, one series file out."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from trace_tools.atomic import atomic_output, scratch_beside
from trace_tools.durations import format_duration
from trace_tools.errors import TraceError
from trace_tools.formats import SERIES, format_of
from trace_tools.inputs import Inputs
from trace_tools.machine import Machine, alike_note, site_key
from trace_tools.series_file import write_series
from trace_tools.tables import zones
from trace_tools.tables.columns import Table
from trace_tools.tables.date_field import DateField
from trace_tools.tables.plan import Report
from trace_tools.usage.binning import Binner
from trace_tools.usage.columns import plan_usage
from trace_tools.usage.facts import Facts
from trace_tools.usage.labels import Labels, label_columns
from trace_tools.usage.options import ReadOptions
from trace_tools.usage.reading import Reading

MAX_STEP_S = 366 * 86_400
READING_SHARE = 0.75  # of the progress bar


@dataclass
class ImportReport(Report):
    step_s: int = 0
    machines: int = 0
    bins: int = 0
    cores: float | None = None  # of all machines together
    repeated: int = 0  # samples with the machine and second of another, all of them averaged
    normalised: bool = False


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
    inputs = Inputs(paths, "usage", options)
    report = ImportReport(inputs.passed_over, step_s=step_s)
    stored = (
        path for path in inputs.files if path.suffix == ".parquet" and format_of(path) is SERIES
    )
    report.normalised = any("normalised" in SERIES.open(path)[1] for path in stored)
    with (
        atomic_output(output, force=force, inputs=inputs.files) as partial,
        scratch_beside(output) as scratch,
        closing(inputs.tables(lambda share: progress(READING_SHARE * share, 1))) as tables,
    ):
        job = _Import(Binner(step_s, scratch), options, report)
        for table in tables:
            job.read(table)
        if not report.rows.used:
            raise TraceError(
                f"there is no usable CPU sample in {inputs.name}: {report.rows.reasons}"
            )
        zones.check_no_skipped_hour(inputs.name, np.array(sorted(job.unzoned_rows), np.int64))
        zones.check_no_doubled_hour(inputs.name, job.unzoned_rows)
        machines = job.machines(lambda share: progress(1 - (1 - READING_SHARE) * (1 - share), 1))
        write_series(
            partial, machines, step_s=step_s, source=inputs.name, normalised=report.normalised
        )
    return report


@dataclass
class _Import:
    binner: Binner
    options: ReadOptions
    report: ImportReport
    facts: Facts = field(default_factory=Facts)
    labels: Labels = field(default_factory=Labels)
    named_by_file: dict[str, str] = field(default_factory=dict)
    unzoned_rows: Counter[int] = field(default_factory=Counter)  # by hour since 1970

    def read(self, table: Table) -> None:
        shape, (plan, wide) = table.shape, plan_usage(table, self.options)
        if "machine" not in plan.at and not wide:
            other = self.named_by_file.setdefault(table.stem, shape.name)
            if other != shape.name:
                raise TraceError(
                    f"{other} and {shape.name} have no machine column, and their names would "
                    f"make them one machine, {table.stem!r}: rename one, or join them"
                )
        if table.layout and table.layout.mark:
            if plan.units.get("cpu") == table.layout.units["cpu"]:
                self.report.normalised = True
            else:  # it has only the names of that layout
                plan.notes.clear()
        slots = {} if wide else self.labels.read(plan, label_columns(plan, self.options))
        reading, time = Reading(plan, wide, slots, self.report.step_s), plan.times.get("time")
        unzoned = isinstance(time, DateField) and time.is_unzoned(shape)
        for samples in plan.read(reading.convert, self.report, stacked=wide):
            self.binner.add(samples)
            self.facts.add(samples.facts, reading.cores_decimal)
            if unzoned:
                rows = np.bincount(samples.values["time_s"] // 3_600)
                self.unzoned_rows.update({int(h): int(rows[h]) for h in np.flatnonzero(rows)})

    def machines(self, progress: Callable[[float], None]) -> Iterator[Machine]:
        spellings: dict[str, str] = {}
        alike = False
        for machine in map(self.facts.attach, self.binner.machines()):
            own = machine.machine_id
            if (other := spellings.setdefault(site_key(own), own)) != own and not alike:
                alike = True
                self.report.note(alike_note(other, own))
            for machine_id, bits in self.binner.repeats.told_apart.items():
                raise self.labels.doubt(machine_id, bits)
            if machine.cores is not None:
                self.report.cores = (self.report.cores or 0) + machine.cores
            self.report.machines += 1
            self.report.bins += len(machine.time_s)
            progress(self.report.machines / self.binner.machine_count)
            yield machine
        self.report.repeated = self.binner.repeats.count
