import numpy as np
import pytest

from trace_tools.job_table import JobTable


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr("dcsim.report.page.write_report", lambda folder: None)


@pytest.fixture
def log(tmp_path):
    """Write jobs of one size and return the table's path."""

    def write(arrival_s, duration_s, cores=1.0, **columns):
        ones, path = np.ones(len(arrival_s), int), tmp_path / "jobs.parquet"
        JobTable(np.array(arrival_s), duration_s * ones * 1.0, ones * cores, ones, **columns).write(
            path
        )
        return str(path)

    return write
