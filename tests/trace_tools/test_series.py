import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from trace_tools import series_file
from trace_tools.errors import TraceError
from trace_tools.series import Series

TEXT = "machine,time,cpu\nb,0,30\na,300,20\na,0,10\n"


def test_the_file_is_plain_parquet_with_its_step_and_version(run_import):
    table = pq.read_table(run_import(TEXT).path)
    assert table.schema.names == ["machine_id", "time_s", "cpu_pct"]
    assert table.schema.types == [pa.string(), pa.int64(), pa.float32()]
    stored = table.schema.metadata
    assert [stored[key] for key in (b"step_s", b"format_version", b"source")] == [
        b"300",
        b"1",
        b"m_1.csv",
    ]


def test_machines_load_in_the_order_asked_across_row_groups(make_series, monkeypatch):
    monkeypatch.setattr(series_file, "ROW_GROUP_ROWS", 3)
    series = make_series(10, a=([0], 1), b=([0, 10], 2), c=([20, 40], 3), d=([50], 4))
    loaded = [(m.time_s.tolist(), m.cpu_pct.tolist()) for m in series.load(["d", "b", "c"])]
    assert loaded == [([50], [4]), ([0, 10], [2, 2]), ([20, 40], [3, 3])]


def test_the_digest_follows_the_content_alone(run_import):
    def digest(text, **options):
        return Series.open(run_import(text, **options).path).digest

    assert digest(TEXT) == digest(TEXT.replace(",", ";"), name="other.csv")
    assert digest(TEXT) != digest(TEXT.replace("20", "21"))
    assert digest(TEXT) != digest(TEXT, step_s=100)


def test_a_machine_with_too_many_holes_for_the_index_still_has_them_all(make_series):
    series = make_series(10, a=(np.arange(300) * 7_200, 50))
    assert series.stretches("a") == [(hour * 7_200, hour * 7_200 + 10) for hour in range(300)]


def test_other_files_are_refused_with_the_cure(run_import, tmp_path, monkeypatch):
    good, other = run_import(TEXT).path, tmp_path / "other.parquet"
    with pytest.raises(TraceError, match="no file"):
        Series.open(other)
    other.write_text(TEXT)
    with pytest.raises(TraceError, match="dcsim trace import"):
        Series.open(other)
    pq.write_table(pq.read_table(good).take([2, 1, 0]), other)
    with pytest.raises(TraceError, match="rewritten"):
        Series.open(other)
    monkeypatch.setattr(series_file, "SERIES", replace(series_file.SERIES, version=0))
    with pytest.raises(TraceError, match=r"format 1 .* upgrade"):
        Series.open(good)


def test_a_changed_byte_is_noticed(run_import):
    path = run_import(TEXT).path
    path.write_bytes(path.read_bytes().replace(np.float32(20).tobytes(), np.float32(21).tobytes()))
    with pytest.raises(TraceError, match="damaged"):
        list(Series.open(path).load(["a"]))


def test_loading_imports_no_heavy_library(run_import):
    program = """
import sys
from trace_tools.resample import resample
from trace_tools.selection import choose
from trace_tools.series import Series
from trace_tools.synthetic import builtin_series
for series in (Series.open(sys.argv[1]), builtin_series()):
    choice = choose(series, machines=2, length_s=600)
    resample(series, choice.machine_ids, choice.start_s, choice.end_s, 60)
print(sorted({"pandas", "scipy", "numba"} & set(sys.modules)))
"""
    printed = subprocess.check_output([sys.executable, "-c", program, run_import(TEXT).path])
    assert printed.strip() == b"[]"
