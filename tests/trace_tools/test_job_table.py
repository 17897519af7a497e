from dataclasses import replace

import pyarrow.parquet as pq
import pytest

from trace_tools.errors import TraceError
from trace_tools.job_table import JobTable
from trace_tools.series import Series

TABLE = JobTable([5, 9], [0, 1.5], [0.5, 2], [1, 3])


def test_the_digest_follows_the_values_through_a_file(tmp_path):
    tables = [TABLE, replace(TABLE, priority=[1, 2]), replace(TABLE, instances=[1, 4])]
    assert len({table.digest for table in tables}) == 3
    for table in tables:
        table.write(tmp_path / "jobs.parquet")
        assert JobTable.open(tmp_path / "jobs.parquet").digest == table.digest


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("arrival_s", [9, 5]),
        ("duration_s", [1, float("nan")]),
        ("cores", [1, -1]),
        ("instances", [1, 1.5]),
        ("priority", [1]),
    ],
)
def test_impossible_values_are_refused(name, values):
    with pytest.raises(TraceError, match=name):
        replace(TABLE, **{name: values})


def test_other_files_are_refused_with_the_cure(run_import, tmp_path):
    path = tmp_path / "jobs.parquet"
    path.write_text("arrival,duration,cpu\n1,2,3\n")
    with pytest.raises(TraceError, match=r"not a job table.*dcsim trace jobs"):
        JobTable.open(path)
    with pytest.raises(TraceError, match="not a job table but a series file"):
        JobTable.open(run_import("time,cpu\n0,20\n").path)
    TABLE.write(path)
    with pytest.raises(TraceError, match="not a series file but a job table"):
        Series.open(path)
    stored = pq.read_table(path)
    for version, message in (("4", "upgrade"), ("1", "damaged.*sorted")):
        stamp = {"format": "dcsim-jobs", "format_version": version}
        pq.write_table(stored.take([1, 0]).replace_schema_metadata(stamp), path)
        with pytest.raises(TraceError, match=message):
            JobTable.open(path)


def test_requests_and_marks_come_back_from_the_file(tmp_path):
    table = replace(
        TABLE,
        cores=[0, 2],
        memory_gib=[0, 1.5],
        gpus=[0.25, 8],
        gpu_models=["", "T4|V100"],
        estimate_s=[float("nan"), 60],
        deadline_s=[900, float("nan")],
        gang=[True, False],
        task_spans=True,
    )
    table.write(tmp_path / "jobs.parquet")
    opened = JobTable.open(tmp_path / "jobs.parquet")
    assert (opened.digest, opened.marks) == (table.digest, ["task_spans"])
    assert replace(table, task_spans=False).digest != table.digest
    stored = pq.read_table(tmp_path / "jobs.parquet").to_pydict()
    assert (stored["gpu_models"], stored["gang"]) == (["", "T4|V100"], [True, False])
    with pytest.raises(TraceError, match="whole cards"):
        replace(table, gpus=[1.5, 1])
