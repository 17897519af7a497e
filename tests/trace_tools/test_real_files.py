"""Published excerpts, from the folder that DCSIM_TRACES names."""

import numpy as np
import pytest

from trace_tools.errors import TraceError
from trace_tools.resample import resample
from trace_tools.selection import DAY_S, choose
from trace_tools.series import Series


@pytest.mark.parametrize(
    ("name", "rows", "machines", "bins", "mean"),
    [
        ("v2018/machine_usage.csv", 100_002, 16, 29_575, 34.6974),
        ("v2018/m_1.csv", 61_824, 1, 2_102, 36.7320),
        ("v2021/Node.csv", 999, 964, 964, 68.8950),
        ("as-saved/tabs.csv", 71_294, 11, 21_094, 35.1682),
        ("as-saved/m_3330.csv", 2_304, 1, 2_304, 42.0527),
        ("as-saved/spreadsheet_dates.csv", 13_580, 1, 1_969, 36.3131),
        ("other/bitbrains_vm.csv", 8_260, 1, 8_260, 11.5731),
    ],
)
def test_usage_tables(run_import, real_traces, name, rows, machines, bins, mean):
    result = run_import(real_traces / name)
    cpu_pct = [cpu for _, _, cpu, *_ in result.bins]
    assert (result.report.rows.used, result.skipped) == (rows, {})
    assert (result.report.machines, len(cpu_pct)) == (machines, bins)
    assert np.mean(cpu_pct) == pytest.approx(mean, abs=5e-5)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("as-saved/wrong_header.csv", "10 names but the rows have 9 fields"),
        ("as-saved/no_time_column.csv", "no time column"),
        ("v2017/batch_task.csv", "2017 batch_task"),
        ("v2018/batch_task.csv", "2018 batch_task"),
        ("v2018/machine_meta.csv", "machine_meta table"),
    ],
)
def test_other_files_are_refused(run_import, real_traces, name, message):
    with pytest.raises(TraceError, match=message):
        run_import(real_traces / name)


@pytest.mark.parametrize("step_s", [10, 300])
def test_the_excerpt_gives_its_twelve_busy_machines(run_import, real_traces, step_s):
    series = Series.open(run_import(real_traces / "v2018/machine_usage.csv", step_s=step_s).path)
    days = choose(series, machines=48)
    assert days.machine_ids == tuple(f"m_{number}" for number in range(1934, 1946))
    assert (days.start_s, days.end_s) == (2 * DAY_S, 8 * DAY_S)
    hour = choose(series, machines=10, length_s=3_600)
    grid = resample(series, hour.machine_ids, hour.start_s, hour.end_s, step_s)
    assert grid.cpu_pct.mean() == pytest.approx(64, abs=1)
