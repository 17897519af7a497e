"""Published excerpts, from the folder that DCSIM_TRACES names."""

import numpy as np
import pytest

from trace_tools.errors import TraceError
from trace_tools.inventory import read_inventory
from trace_tools.jobs.importer import import_jobs
from trace_tools.resample import resample
from trace_tools.selection import DAY_S, choose
from trace_tools.series import Series
from trace_tools.signal_file import read_signal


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
        ("cloud/azure2017_vm_cpu_readings.csv.gz", 100, 100, 100, 7.5457),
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


@pytest.mark.parametrize(
    ("name", "tasks", "core_h", "gpu_h"),
    [
        ("gpu/openb_pod_list_default.csv", 7_255, 696_260.44, 51_470.67),
        ("gpu/disaggregated_DLRM_trace.csv", 23_871, 265_388_703.34, 2_375_875.48),
        ("gpu/itp", 52_733, 0, 1_552_652.22),
        ("hpc/KTH-SP2.swf", 28_481, 560_702.57, 0),
        ("hpc/NASA-iPSC-1993-3.1-cln.swf.gz", 18_066, 131_732.78, 0),
        ("hpc/sacct_xdmod_phillips.log", 4_024, 11_767.99, 506.91),
        ("hpc/nrel_eagle_sample.csv", 1_000, 113_557.34, 10.13),
        ("cloud/google2011_task_events_even_jobs.csv.gz", 20_099, 92.79, 0),
        ("cloud/azure2017_vmtable.csv.gz", 10, 24_910.42, 0),
    ],
)
def test_job_tables(real_traces, tmp_path, name, tasks, core_h, gpu_h):
    totals = import_jobs([real_traces / name], tmp_path / "jobs.parquet").totals
    found = totals.tasks, totals.work_core_h, totals.work_gpu_h
    assert found == pytest.approx((tasks, core_h, gpu_h), abs=0.006)


@pytest.mark.parametrize(
    ("name", "machines", "cores"),
    [
        ("gpu/openb_node_list_all_node.csv", 1_523, 125_514),
        ("gpu/pai_machine_spec.tar.gz", 1_897, 156_576),
        ("cloud/google2011_machine_events.csv.gz", 12_477, 6_603.25),
    ],
)
def test_inventories(real_traces, name, machines, cores):
    fleet = read_inventory(real_traces / name)
    assert (len(fleet), fleet.cores.sum()) == (machines, cores)


@pytest.mark.parametrize(
    ("name", "values", "mean"),
    [
        ("carbon_DE-LU_2023_hourly.csv", 8_760, 366.97),
        ("carbon_DE-LU_2023_hourly.csv:Carbon Intensity gCO₂eq/kWh (direct)", 8_760, 307.66),
        ("price_DE-LU_2023.csv", 8_760, 0.10257),
        ("price_US-TEX-ERCO_2023_local.csv", 8_760, 0.05594),
        ("entsoe_DE_2024.csv", 6_647, 0.07050),
        ("uk_carbon_24h.csv", 96, 21.19),
    ],
)
def test_prices_and_carbon(real_traces, name, values, mean):
    signal = read_signal(f"{real_traces}/energy/{name}")
    assert (len(signal.values), signal.values.mean()) == (values, pytest.approx(mean, rel=2e-4))
