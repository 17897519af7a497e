"""Tables of jobs in, one job table out."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np

from trace_tools.atomic import atomic_output, scratch_beside
from trace_tools.errors import TraceError
from trace_tools.inputs import Inputs
from trace_tools.job_table import NAMED, JobTable, write_parts
from trace_tools.jobs.joining import Lookup
from trace_tools.jobs.merging import Merger
from trace_tools.jobs.names import ModelCodes, SiteCodes
from trace_tools.jobs.options import JobOptions
from trace_tools.jobs.reading import Reading, plan_jobs
from trace_tools.tables.columns import Table
from trace_tools.tables.layout import Join
from trace_tools.tables.options import NONE
from trace_tools.tables.plan import Plan, Report
from trace_tools.tables.reader import Skipped

REPEATED = f"a repeat of another row's job (--columns id={NONE} keeps them)"
READING_SHARE = 0.7  # of the progress bar


@dataclass
class Totals:
    tasks: int = 0
    instances: int = 0
    work_core_h: float = 0.0
    work_gpu_h: float = 0.0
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
        hours = part.instances * part.duration_s / 3600
        self.work_core_h += float((part.cores * hours).sum())
        self.work_gpu_h += 0 if part.gpus is None else float((part.gpus * hours).sum())
        if part.site is not None:
            for name, tasks in zip(part.site_names, np.bincount(part.site).tolist(), strict=True):
                self.sites[name] = self.sites.get(name, 0) + tasks
            self.sites = dict(sorted(self.sites.items()))


@dataclass
class JobsReport(Report):
    totals: Totals = field(default_factory=Totals)
    sites_respelled: dict[str, str] = field(default_factory=dict)
    marks: list[str] = field(default_factory=list)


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
    inputs = Inputs(paths, "jobs", options)
    with (
        atomic_output(output, force=force, inputs=inputs.files) as partial,
        scratch_beside(output) as scratch,
        closing(inputs.tables(lambda share: progress(READING_SHARE * share, 1))) as tables,
    ):
        job = _Import(options, scratch)
        lookups: dict[Join, Lookup] = {}
        for table in _once_each(tables):
            join = table.layout.join if table.layout else None
            if join and join not in lookups:
                lookups[join] = Lookup(join, paths, options, table.shape.name)
                if job.report.columns.keys() & lookups[join].tables:
                    job = job.without(lookups[join].tables)
            if not any(table.shape.name in lookup.tables for lookup in lookups.values()):
                job.read(table, lookups[join] if join else None)
        report = job.report
        if not report.rows.used:
            raise TraceError(f"there is no usable task in {inputs.name}: {report.rows.reasons}")
        joined = {name for lookup in lookups.values() for name in lookup.tables}
        report.passed_over = {n: what for n, what in inputs.passed_over.items() if n not in joined}
        write_parts(partial, job.parts(lambda s: progress(1 - (1 - READING_SHARE) * (1 - s), 1)))
    return report


class _Import:
    def __init__(self, options: JobOptions, scratch: IO[bytes]) -> None:
        self.report = JobsReport(marks=["requests_only"] if options.requests_only else [])
        self._options, self._scratch = options, scratch
        self._merger, self._sites, self._models = Merger(scratch), SiteCodes(), ModelCodes()
        self._carried: dict[str, np.ndarray] = {}
        self._rounded_gpus = 0
        self._with_named_ids: Plan | None = None  # whose ids only their column's name vouches for

    def without(self, tables: Sequence[str]) -> "_Import":
        """Start again, as tables that were taken for jobs turn out to describe another's."""
        if other := next((name for name in self.report.columns if name not in tables), None):
            raise TraceError(f"{other} and {tables[0]} are of different kinds: import each alone")
        return _Import(self._options, self._scratch)

    def read(self, table: Table, lookup: Lookup | None) -> None:
        report, name, plan = self.report, table.shape.name, plan_jobs(table, self._options)
        for other, columns in list(report.columns.items())[:1]:
            if ("priority" in plan.said) != ("priority" in columns):
                raise TraceError(
                    f"only one of {other} and {name} has a priority column: "
                    f"add it to the other, or pass --columns priority={NONE}"
                )
        if lookup:
            plan.said["joined"] = lookup.describe()
        if table.layout and table.layout.mark and not report.marks:
            report.marks.append(table.layout.mark)
        if "id" in plan.at and "id" not in self._options.columns and not table.layout:
            self._with_named_ids = plan
        has_sites = False
        for tasks in plan.read(Reading(plan, self._options, lookup).convert, report, self._carried):
            if "site" in tasks.names:
                self._sites.renumber(tasks, name)
                has_sites |= bool(tasks.columns["site"].any())
            if "gpu_models" in tasks.names:
                self._models.renumber(tasks)
            self._merger.add(tasks.columns)
            self._rounded_gpus += tasks.rounded_gpus
        if not has_sites:
            plan.said.pop("site", None)

    def parts(self, progress: Callable[[float], None]) -> Iterator[JobTable]:
        report, rows = self.report, self.report.rows
        report.sites_respelled = self._sites.respelled
        if self._rounded_gpus:
            report.note(
                f"Rounded {self._rounded_gpus:,} requests for over one GPU up to whole cards."
            )
        names = {"site": self._sites.names, "gpu_models": self._models.names}
        shared: dict[str, Any] = dict.fromkeys(report.marks, True)
        shared |= {NAMED[column]: own for column, own in names.items()}
        ids = []
        for merged in self._merger.parts():
            if merged.unlike and (plan := self._with_named_ids):
                raise plan.doubt(
                    f"unlike rows have one arrival and one id, in {plan.label('id')}",
                    [
                        f"{plan.paste(id=plan.at['id'])} if they are one job, to keep the longest",
                        f"{plan.paste(id=NONE)} if each is a job, as in an array",
                    ],
                )
            if merged.repeats:
                rows.used -= merged.repeats
                rows.skipped.setdefault(REPEATED, Skipped(0)).rows += merged.repeats
            ids += [merged.ids] if self._with_named_ids else []
            kept: dict[str, Any] = {
                name: own for name, own in merged.columns.items() if names.get(name, True)
            }
            part = JobTable(**kept, **shared)
            report.totals.add(part)
            progress(report.totals.tasks / rows.used)
            yield part
        if ids and (reused := np.count_nonzero(np.diff(np.sort(np.concatenate(ids))) == 0)):
            report.note(f"{reused:,} rows have the id of a job that arrived earlier; each counts.")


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
