import os
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from trace_tools.job_table import JobTable
from trace_tools.jobs.importer import import_jobs
from trace_tools.jobs.options import JobOptions
from trace_tools.machine import Machine
from trace_tools.series import Series
from trace_tools.series_file import write_series
from trace_tools.usage.importer import ImportReport, import_usage
from trace_tools.usage.options import ReadOptions


@dataclass
class Imported:
    report: ImportReport
    path: Path

    @property
    def bins(self):
        rows = pq.read_table(self.path).to_pylist()
        return [tuple(own for name, own in row.items() if name != "memory_pct") for row in rows]

    @property
    def memory(self):
        return pq.read_table(self.path)["memory_pct"].to_pylist()

    @property
    def skipped(self):
        return {reason: lost.rows for reason, lost in self.report.rows.skipped.items()}


@pytest.fixture(scope="session")
def real_traces():
    if not os.environ.get("DCSIM_TRACES"):
        pytest.skip("DCSIM_TRACES is not set")
    return Path(os.environ["DCSIM_TRACES"])


@pytest.fixture(scope="session")
def run_import(tmp_path_factory):
    """Import a file, or text or bytes saved under `name`."""

    def run(content, *, name="m_1.csv", step_s=300, **options):
        folder = tmp_path_factory.mktemp("import")
        source = content if isinstance(content, Path) else folder / name
        if not isinstance(content, Path):
            source.write_bytes(content.encode() if isinstance(content, str) else content)
        output = folder / "out.parquet"
        report = import_usage([source], output, step_s=step_s, options=ReadOptions(**options))
        return Imported(report, output)

    return run


@pytest.fixture(scope="session")
def make_series(tmp_path_factory):
    """Store and open a series given as id → (times, CPU values or one value for all)."""
    folder, numbers = tmp_path_factory.mktemp("series"), count()

    def make(step_s, **machines):
        path = folder / f"{next(numbers)}.parquet"
        stored = [
            Machine(name, np.array(times, np.int64), np.full(len(times), cpu, np.float32))
            for name, (times, cpu) in sorted(machines.items())
        ]
        write_series(path, stored, step_s=step_s, source="test")
        return Series.open(path)

    return make


@pytest.fixture
def run_jobs(tmp_path):
    """Import texts, each saved as a file, and return the report and the table."""

    def run(*texts, **options):
        paths = [tmp_path / f"{number}.csv" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text.encode())
        output = tmp_path / "out.parquet"
        report = import_jobs(paths, output, options=JobOptions(**options), force=True)
        return report, JobTable.open(output)

    return run
