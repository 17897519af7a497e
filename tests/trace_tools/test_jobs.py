import gzip

import numpy as np
import pytest

from trace_tools.errors import TraceError
from trace_tools.job_table import JobTable
from trace_tools.jobs import merging
from trace_tools.jobs.importer import import_jobs
from trace_tools.tables import sources

# (arrival_s, duration_s, cores, instances)
TASKS = [(60, 0, 2, 1), (125, 3_725, 1, 40), (310, 90, 0.5, 3)]
CLEAN = "arrival,duration,cores,instances\n310,90,0.5,3\n60,0,2,1\n125,3725,1,40\n"
V2017 = (
    "310,400,1,7,3,Terminated,50,0.01\n60,60,1,8,1,Failed,200,0.01\n125,3850,2,9,40,Running,100,\n"
)
V2018 = (
    "M1,3.0,j_1,1,Terminated,310,400,50.0,0.2\nR2_1,1.0,j_1,1,Failed,60,60,200.0,0.2\n"
    "task_a,40.0,j_2,12,Running,125,3850,100.0,\n"
)
HEADER_2018 = (
    "task_name,instance_num,job_name,task_type,status,start_time,end_time,plan_cpu,plan_mem\n"
)


def tasks(table):
    return list(zip(*(values.tolist() for values in table.columns.values()), strict=True))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        V2017,
        CLEAN.replace("\n", ",\n").replace("instances,", "instances,priority"),
        V2018,
        HEADER_2018 + V2018,
        HEADER_2018.upper() + V2018,
        "".join(f"{n},{line}\n" for n, line in enumerate(V2018.splitlines())),
        "create_timestamp,modify_timestamp,job_id,task_id,instance_num,status,plan_cpu,plan_mem\n"
        + V2017,
        "\ufeffJobs\r\n\r\n" + CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        "Replicas\tCPU [%]\tRun Time\tTime\n3\t50\t90\t310\n1\t200\t0\t60\n40\t100\t3725\t125\n",
        "submit_ms,finish,cpu_milli,count\n310900,400900,500,3\n60000,60000,2000,1\n"
        "125001,3850001,1000,40\n",
        "Submit,Start,End,NCPUS,copies\n310,400,490,0.5,3\n60,61,61,2,1\n125,125,3850,1,40\n",
        "arrival,Elapsed,cpu,instances\n310,0:01:30,0.5,3\n60,0-00:00:00,2,1\n125,01:02:05,1,40\n",
        "start,end,cpu,instances\n1970-01-01 00:05:10,1970-01-01 00:06:40,0.5,3\n"
        "1970-01-01 00:01,1970-01-01 00:01,2,1\n1970-01-01T00:02:05Z,1970-01-01T01:04:10Z,1,40\n",
        "submit date,submit time,duration_ms,cpu,instances\n1970-01-01,00:05:10,90000,0.5,3\n"
        "1970-01-01,00:01:00,0,2,1\n1970-01-01,00:02:05,3725000,1,40\n",
    ],
)
def test_every_spelling_gives_the_same_tasks(run_jobs, text):
    report, table = run_jobs(text)
    assert tasks(table) == TASKS
    assert report.rows.read == report.totals.tasks == 3
    assert report.totals.work_core_h == pytest.approx((3_725 * 40 + 90 * 1.5) / 3600)


def test_options_name_the_columns_and_units(run_jobs):
    columns = {"arrival": "2", "duration": "3", "cpu": "1", "priority": "4"}
    units = {"time_unit": "m", "duration_unit": "h", "cpu_unit": "millicores"}
    _, table = run_jobs("250,2,0.001,5\n1500,1,2,0\n", columns=columns, **units)
    assert tasks(table) == [(60, 7_200, 1.5, 1, 0), (120, 3.6, 0.25, 1, 5)]


def test_a_whole_minute_between_times_in_milliseconds_stays_whole(run_jobs):
    rows = [f"{2**31 * 1000 - 30_000 + n},{2**31 * 1000 + 30_000 + n},1\n" for n in range(50)]
    assert set(run_jobs("start,end,cpu\n" + "".join(rows))[1].duration_s) == {60}


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("5,9,1,1,1,Waiting,,", "no CPU request"),
        ("5,9,1,1,1,Terminated,0,0.1", "no CPU request"),
        ("5,0,1,1,1,Running,50,0.1", "no end or duration"),
        ("5,,1,1,1,Running,50,0.1", "no end or duration"),
        ("soon,9,1,1,1,Terminated,50,0.1", "arrival missing or unreadable"),
        ("-5,9,1,1,1,Terminated,50,0.1", "arrival negative or too large"),
        ("1e30,1e30,1,1,1,Terminated,50,0.1", "arrival negative or too large"),
        ("5,inf,1,1,1,Terminated,50,0.1", "end or duration unreadable or too large"),
        ("5,4,1,1,1,Terminated,50,0.1", "ends before it starts"),
        ("5,9,1,1,1,Terminated,-1,0.1", "CPU unreadable, negative or too large"),
        ("5,9,1,1,1.5,Terminated,50,0.1", "instances missing or not a whole number from 1"),
        ("5,9,1,1,0,Terminated,50,0.1", "instances missing or not a whole number from 1"),
        ("5,9,1", "wrong number of fields or an open quote"),
    ],
)
def test_a_bad_line_costs_one_row_and_is_shown(run_jobs, line, reason):
    report, table = run_jobs(f"{V2017}{line}\n")
    assert tasks(table) == TASKS
    skipped = {why: (lost.rows, lost.line, lost.text) for why, lost in report.rows.skipped.items()}
    assert skipped == {reason: (1, 4, line)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("m_1,10,40,90,,,1,2,3\nm_1,20,41,90,,,1,2,3\n", "machine_usage.*dcsim trace import"),
        ("m_1,0,219,17,96,100,USING\nm_2,0,219,18,96,100,USING\n", "machine_meta"),
        ("host,time,cpu_a,cpu_b\na,0,20,3\na,60,30,3\n", "usage table.*dcsim trace import"),
        ("1,2,3\n4,5,6\n", "no header.*--columns arrival=1"),
        ("arrival,duration,cpu,a,b\n1,2,3\n4,5,6\n", "5 names"),
        ("arrival,duration,mem\n1,2,3\n", "no cpu column"),
        ("arrival,duration,req_cpus,num_cpus\n1,2,3,4\n", "several cpu columns"),
        ("arrival,duration,cpu\n1,2,50\n2,2,100\n", "--cpu-unit"),
        ("arrival,duration,cpus\n1,2,50\n2,2,100\n", "--cpu-unit"),
        ("start,end,plan_cpu\n1,2,0.5\n2,3,1\n", "--cpu-unit"),
        ("arrival_ms,duration,cpu\n1,2,1\n", "--duration-unit"),
        ("arrival,duration_ms,cpu\n1,2,1\n", "--time-unit"),
        ("arrival,duration,cpu\n01/02/2024 10:00,2,1\n", "--date-order"),
        ("start,end,cpu\n45364.4,45364.6,1\n45366.4,45366.7,1\n", "--time-unit spreadsheet"),
        ("arrival,duration,cpu\n1,10:30,1\n", "H:MM:SS"),
        ("start,end,cpu\n2024-01-02 10:00,60,1\n", "mix dates and numbers"),
        ("arrival,duration,cpu,priority\n1,2,1,high\n", "priority=@none"),
        ("start,end,cpu\n9,2,1\n8,3,1\n1,2,1\n", "2 of 3 rows.*ends before it starts"),
        ("start,end,cores\n1,2,\n", "no usable task.*no CPU request"),
    ],
)
def test_a_doubt_is_named_and_leaves_no_file(run_jobs, tmp_path, text, message):
    with pytest.raises(TraceError, match=message):
        run_jobs(text)
    assert [path.name for path in tmp_path.iterdir()] == ["0.csv"]


def test_priorities_come_from_all_files_or_from_none(run_jobs):
    ranked = "arrival,duration,cpu,priority\n1,2,1,7\n2,2,1,0\n3,2,1,-1\n"
    report, table = run_jobs(ranked)
    assert table.priority.tolist() == [7, 0]
    assert list(report.rows.skipped) == ["priority missing, negative or too large"]
    with pytest.raises(TraceError, match="only one of"):
        run_jobs(ranked, CLEAN)
    _, table = run_jobs(ranked, CLEAN, columns={"priority": "@none"})
    assert (len(table), table.priority) == (6, None)


def test_many_blocks_and_files_agree_with_a_plain_sort(run_jobs, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 500)
    monkeypatch.setattr(merging, "PART_TASKS", 70)
    rows = np.random.default_rng(0).integers([0, 0, 1, 1], [200, 900, 9, 50], (2_000, 4)).tolist()
    lines = [",".join(map(str, row)) + "\n" for row in rows]
    header, unusable = "arrival,duration,cores,instances\n", "1,1,,1\n" * 200
    _, table = run_jobs(header + "".join(lines[:900]) + unusable, header + "".join(lines[900:]))
    assert tasks(table) == sorted(map(tuple, rows), key=lambda row: row[0])


def test_a_failed_import_keeps_the_old_table(tmp_path):
    packed, output = tmp_path / "batch_task.csv.gz", tmp_path / "out.parquet"
    packed.write_bytes(gzip.compress(V2018.encode()))
    import_jobs([packed], output)
    with pytest.raises(TraceError, match="given twice"):
        import_jobs([packed, packed], output, force=True)
    packed.write_bytes(packed.read_bytes()[:-6])
    with pytest.raises(TraceError, match="cut short"):
        import_jobs([packed], output, force=True)
    assert tasks(JobTable.open(output)) == TASKS


def test_the_real_2017_table_has_its_known_figures(real_traces, run_jobs):
    text = (real_traces / "v2017/batch_task.csv").read_text()
    report, table = run_jobs(text)
    assert (report.rows.read, report.rows.used) == (80_553, 71_287)
    task_cores = table.cores * table.instances
    work, large = task_cores * table.duration_s, task_cores > 64
    assert round(np.ptp(table.arrival_s) / 3600, 1) == 16.7
    assert round(np.mean(table.duration_s < 60), 2) == 0.60
    assert round(large.mean(), 2) == 0.21
    assert round(work[large].sum() / work.sum(), 3) == 0.987
    assert run_jobs(text.partition("\n")[2])[1].digest == table.digest


def test_the_real_2018_table_needs_no_header(real_traces, run_jobs):
    text = (real_traces / "v2018/batch_task.csv").read_text()
    report, table = run_jobs(text)
    assert (report.rows.read, report.rows.used) == (55_874, 55_469)
    assert set(table.cores) == {0.5, 1, 2}
    assert run_jobs(text.partition("\n")[2])[1].digest == table.digest


@pytest.mark.parametrize(
    "name", ["v2018/machine_usage.csv", "v2018/m_1.csv", "v2021/Node.csv", "other/bitbrains_vm.csv"]
)
def test_real_usage_tables_are_sent_to_the_other_command(real_traces, tmp_path, name):
    with pytest.raises(TraceError, match="dcsim trace import"):
        import_jobs([real_traces / name], tmp_path / "out.parquet")


@pytest.mark.parametrize(
    ("names", "cells", "gpus"),
    [
        ("gpu_fraction", ["0.5", "1"], [0.5, 1]),
        ("gpu_share_pct", ["50", "100"], [0.5, 1]),
        ("gpus,gpu_fraction", ["1,0.25", "0,0.5", "2,", "2,0", "0,0"], [0.25, 0.5, 2, 2, 0]),
    ],
)
def test_a_share_of_a_card(run_jobs, names, cells, gpus):
    text = "\n".join([f"arrival_s,duration_s,cores,{names}", *(f"0,60,2,{c}" for c in cells)])
    assert run_jobs(text)[1].gpus.tolist() == gpus


def test_a_total_of_shares_is_skipped(run_jobs):
    text = "job_id,arrival_s,duration_s,gpu_fraction\na,0,60,0.75\nb,0,60,0.5\nTotal,,120,1.25\n"
    assert run_jobs(text)[1].gpus.tolist() == [0.75, 0.5]


def test_a_share_above_one_is_not_guessed(run_jobs):
    text = "arrival_s,duration_s,cores,gpu_fraction\n0,60,2,2\n"
    with pytest.raises(TraceError, match="--columns gpus=gpu_fraction"):
        run_jobs(text)
    assert run_jobs(text, columns={"gpus": "gpu_fraction"})[1].gpus.tolist() == [2]


def test_slurms_gpus_of_several_models_add_up(run_jobs):
    both = "gres/gpu:a100=2,gres/gpu:v100=1"
    cells = [both, f"{both},gres/gpu=3", "gres/gpu:1g.5gb=2,gres/gpumem=8G"]
    rows = [
        f"{job}|2025-05-13T09:00:00|01:00:00|cpu=8,{tres},node=1|cpu=8,{tres}"
        for job, tres in enumerate(cells)
    ]
    _, table = run_jobs("\n".join(["JobID|Submit|Elapsed|AllocTRES|ReqTRES", *rows]))
    assert table.gpus.tolist() == [3, 3, 2]
    models = [table.gpu_model_names[code] for code in table.gpu_models]
    assert models == ["a100|v100", "a100|v100", "1g.5gb"]
