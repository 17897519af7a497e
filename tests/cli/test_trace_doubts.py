"""A table is read rightly, or the command stops and its first suggestion reads it rightly."""

import json
import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from dcsim.cli.main import main


def hours(day, skipped=None):
    return [f"{day} {hour:02}:00" for hour in range(8) if hour != skipped]


def rows(header, *lines):
    return "\n".join([header, *lines]) + "\n"


def jobs(header, row):
    """Return three jobs, where `{0}` counts them."""
    return rows(header, *(row.format(number) for number in (1, 2, 3)))


DAY = "2025-05-13"
# name → the table, what a stop must name (None for no stop), and some of the result
USAGE = {
    "modes": (
        rows("time,host,mode,cpu%", "0,a,user,30", "0,a,idle,70"),
        "mode",
        {"mean_cpu_pct": 30},
    ),
    "clusters, far apart": (
        rows("time,pool,host,cpu", *(f"{t},{p},a,20" for p in "xy" for t in range(0, 90_000, 60))),
        "pool",
        {"machines": 2},
    ),
    "processors alone": (
        rows("time,host,core,cpu", *(f"{t},a,{n},{20 + 20 * n}" for t in (0, 300) for n in (0, 1))),
        "core",
        {"machines": 1, "mean_cpu_pct": 30},
    ),
    "processors and their total": (
        rows("host;time;CPU;%user;%idle", "a;0;-1;30;60", "a;0;0;5;90", "a;0;1;55;30"),
        None,
        {"mean_cpu_pct": 40, "unused_columns": ["%user"]},
    ),
    "processors under the name cpu": (
        rows("time,host,cpu,idle", *(f"{t},a,{n},70" for t in (0, 300) for n in (2, 3, 4))),
        "'cpu'",
        {"mean_cpu_pct": 30},
    ),
    "packed clock": (rows("date,time,cpu", "20250513,0945,20"), None, {"start_s": 1_747_129_500}),
    "a duration": (rows("start,duration,host,cpu_util", "0,900,a,60"), None, {"bins": 3}),
    "repeats": (rows("time,cpu", "0,20", "0,20", "9,50"), None, {"repeated": 1}),
    "hour beside date": (rows("date,hour,cpu", f"{DAY},0,20", f"{DAY},1,30"), None, {"bins": 2}),
    "hour ending": (
        rows("Date,Hour Ending,cpu", f"{DAY},1,20", f"{DAY},24,30"),
        None,
        {"start_s": 1_747_094_400, "end_s": 1_747_094_400 + 23 * 3_600 + 300},
    ),
    "compact dates": (rows("time,cpu", "20250513094500,20"), None, {"start_s": 1_747_129_500}),
    "no utilisation": (rows("time,vm,CPU Ready,Usage", "0,a,3,60"), "no cpu", {"mean_cpu_pct": 60}),
    "cores in use": (rows("time,cpu_usage,cores", "0,12,16"), "cores", {"mean_cpu_pct": 75}),
    "millicores": (rows("time,cpu_millicores,cores", "0,500,2"), None, {"mean_cpu_pct": 25}),
    "periods": (rows("start,end,cpu_util", "0,900,60", "900,1200,20"), None, {"mean_cpu_pct": 50}),
    "periods in one cell": (
        rows("period,cpu", f"{DAY} 00:00 - {DAY} 00:10,60"),
        None,
        {"bins": 2},
    ),
    "totals": (rows("time,host,cpu", "0,a,20", "0,(all),90"), None, {"machines": 1}),
    "aligned": (
        rows(
            "host  time                 CPU %",
            f"a     {DAY} 09:00:00   7.5",
            f"bb    {DAY} 09:00:00  12.5",
        ),
        None,
        {"machines": 2, "mean_cpu_pct": 10, "start_s": 1_747_126_800},
    ),
    "clocks go forward": (
        rows("time,cpu", *(f"{time},20" for time in hours("2025-03-30", skipped=2))),
        "look local",
        {"start_s": 1_743_289_200, "end_s": 1_743_289_200 + 6 * 3_600 + 300},
    ),
    "clocks go back": (
        rows(
            "time (CET),host,cpu",
            *(f"2025-10-26 0{h}:00,{m},20" for h in (1, 2, 2, 3) for m in "ab"),
        ),
        None,
        {"bins": 8, "repeated": 0},
    ),
    "processors, one after another": (
        rows("time,host,cpu,usage", *(f"{300 * t},a,{n},40" for n in range(4) for t in range(60))),
        "several cpu",
        {"mean_cpu_pct": 40},
    ),
    "a number of processors": (
        rows("time,host,cpu,utilization", "0,a,16,30"),
        "several cpu",
        {"mean_cpu_pct": 30},
    ),
    "modes without idle": (
        rows("time,host,%user,%system", "0,a,30,10"),
        "no cpu",
        {"mean_cpu_pct": 40},
    ),
    "idle, by a column": (rows("time,field,cpu%", "0,usage_idle,70"), None, {"mean_cpu_pct": 30}),
    "ports": (rows("Time,oak:9100,elm:9100", "0,30,50"), None, {"machines": 2}),
    "a sum beside cores": (
        rows("time,host,cpu%,cores", "0,a,60,8", "0,b,70,8", "0,Total,130,16"),
        None,
        {"machines": 2},
    ),
    "vmstat": (rows("time,us,sy,id", "0,20,5,75"), None, {"mean_cpu_pct": 25}),
    "a capacity": (rows("time,cpu_used,cpu_limit", "0,3,4"), "cpu_limit", {"mean_cpu_pct": 75}),
    "percent of one core": (
        rows("time,cpu_percent,cores", "0,250,4", "300,50,4"),
        "one core",
        {"mean_cpu_pct": 37.5},
    ),
    "clusters, at other seconds": (
        rows("time,cluster,host,cpu", *(f"{t},{'xy'[t % 2]},a,20" for t in range(8))),
        "cluster",
        {"machines": 2},
    ),
    "addresses": (
        rows("time,ip,host,cpu", *(f"{t},10.0.0.{n},a,20" for t in (0, 300) for n in (1, 2))),
        "'ip'",
        {"machines": 2},
    ),
    "a total, by its values": (
        rows("time,host,cpu", "0,a,20", "0,b,70", "0,fleet,45"),
        "'fleet'",
        {"machines": 2},
    ),
    "a length beside a time": (
        rows("time,duration,host,cpu_util", "0,900,a,60"),
        "duration",
        {"bins": 3},
    ),
    "a count beside the hour": (
        rows("date,hour,cpu", *(f"{DAY} 00:00:00,{hour},{hour + 10}" for hour in range(5))),
        None,
        {"bins": 5},
    ),
    "compact dates, and none": (
        rows("time,cpu", "202505130945,20", "0,20"),
        None,
        {"start_s": 1_747_129_500},
    ),
    "an offset in the name": (
        rows("time (UTC+2),cpu", f"{DAY} 02:00,20"),
        None,
        {"start_s": 1_747_094_400},
    ),
    "a column for the zone": (
        rows("time,timezone,cpu", f"{DAY} 09:00,Asia/Tokyo,20"),
        None,
        {"start_s": 1_747_094_400},
    ),
    "clocks go back, newest first": (
        rows("time,cpu", *(f"2025-10-26 0{h}:{m}0,20" for h in (3, 2, 2, 1) for m in (3, 0))),
        "look local",
        {"bins": 8, "repeated": 0},
    ),
}
JOBS = {
    "Azure's largest size": (
        "".join(f"{'Ab3+' * 16}{n},s,d,0,3600,9,3,5,,{c},8\n" for n, c in enumerate((2, 4, ">24"))),
        None,
        {"work_core_h": 30},
    ),
    "numbered steps": (
        rows("job_id,submit,runtime,cpus", "1,0,3600,4", "1.0,0,3600,4", "1.1,0,3600,4"),
        None,
        {"tasks": 1},
    ),
    "a column of steps": (
        rows("job_id,step,submit,runtime,cpus", "1,,0,3600,4", "1,batch,5,3600,4"),
        None,
        {"tasks": 1},
    ),
    "a total": (
        rows("job,submit,runtime,cpus", "1,0,3600,4", "Total,0,3600,4"),
        None,
        {"tasks": 1},
    ),
    "long ids that differ late": (
        rows("job_id,submit,runtime,cpus", *(f"{'x' * 20}{n},0,60,4" for n in ("1", "2", "2 "))),
        None,
        {"tasks": 2},
    ),
    "one long contradiction": (
        rows("duration,start,end,cpus", *["3600,0,3600,1"] * 9, "864000,0,3600,1"),
        "864,000",
        {"work_core_h": 10},
    ),
    "the time used": (
        jobs("submit,walltime,time_used,cpus", "{0},24:00:00,01:00:00,4"),
        "time_used",
        {"work_core_h": 12},
    ),
    "an unknown end": (
        jobs("start,duration,gone,cpus", f"{DAY} 01:00,86400,{DAY} 02:00,4"),
        "gone",
        {"work_core_h": 12},
    ),
    "minutes before the end": (
        jobs("submit,end,runtime,cpus", "{0},9000,120,4"),
        "runtime",
        {"work_core_h": 24},
    ),
    "microseconds": (
        jobs("submit,duration,cpus", DAY + " 00:0{0},3600000000,4"),
        "days",
        {"work_core_h": 12},
    ),
    "a start under any name": (
        jobs("submit,t1,end,cpus", "{0},720{0},1080{0},4"),
        "'t1'",
        {"work_core_h": 12},
    ),
    "an unknown wait": (
        jobs("submit,time_in_queue,end,cpus", f"{DAY} 00:00,7200,{DAY} 03:00,4"),
        "time_in_queue",
        {"work_core_h": 12},
    ),
    "a day and its time, apart": (
        jobs("submit_date,user,submit_time,runtime,cpus", DAY + ",ada,0{0}:00,60,4"),
        None,
        {"first_arrival_s": 1_747_098_000},
    ),
    "nodes under any name": (
        jobs("submit,runtime,select,cores_per_node", "{0},3600,4,16"),
        "select",
        {"work_core_h": 192},
    ),
    "tasks on each node": (
        jobs("submit,runtime,nodes,tasks_per_node,cpus_per_task", "{0},3600,2,4,8"),
        None,
        {"work_core_h": 192},
    ),
    "only GPUs for each node": (
        jobs("submit,runtime,nodes,ncpus,gpus_per_node", "{0},3600,4,16,2"),
        "nodes",
        {"work_core_h": 48, "work_gpu_h": 24},
    ),
    "generic resources": (
        jobs("submit,runtime,cpus,gres", "{0},1 hour,4 cores,gpu:a100:2"),
        None,
        {"work_core_h": 12, "work_gpu_h": 6},
    ),
    "processors only as asked for": (
        "".join(f"{n} {n}00 5 3600 -1 -1 -1 8 7200 -1 1 3 1 -1 1 -1 -1 -1 0\n" for n in (1, 2)),
        None,
        {"work_core_h": 16},
    ),
    "a limit as the duration": (
        jobs("submit,walltime,start,end,cpus", "{0},24:00:00,7200,10800,4"),
        "walltime",
        {"work_core_h": 12},
    ),
    "milliseconds beside the end": (
        jobs("start,end,duration,cpus", "0,3600,3600000,{0}"),
        "duration",
        {"work_core_h": 6},
    ),
    "milliseconds": (
        jobs("submit,duration,cpus", DAY + " 00:0{0},3600000,4"),
        "41.7 days",
        {"work_core_h": 12},
    ),
    "hours": (jobs("arrival,length,cpus", "{0}.25,0.5,4"), "length", {"work_core_h": 6}),
    "spelt-out lengths": (jobs("submit,duration,cpus", "{0},1h30m,2"), None, {"work_core_h": 9}),
    "steps": (
        rows("job_id,submit,runtime,cpus", "1,0,3600,4", "1.batch,0,3600,4", "1.0,0,3600,4"),
        None,
        {"tasks": 1},
    ),
    "an unknown start": (
        jobs("submit,dispatch_time,end,cpus", "{0},7200,10800,4"),
        "dispatch_time",
        {"work_core_h": 12},
    ),
    "a wait": (jobs("submit,wait_min,end,cpus", "0,120,10800,{0}"), None, {"work_core_h": 6}),
    "for each node": (
        jobs("submit,runtime,nodes,ppn", "{0},3600,4,16"),
        None,
        {"work_core_h": 192},
    ),
    "perhaps for each": (
        jobs("submit,runtime,nodes,cores", "{0},3600,4,16"),
        "nodes",
        {"work_core_h": 192},
    ),
    "suffixes": (
        jobs("submit,runtime,cpu,memory", "{0},2h,500m,512Mi"),
        None,
        {"work_core_h": 3, "unused_columns": []},
    ),
    "only GPUs": (jobs("submit,runtime,gpus", "{0},3600,0.5"), None, {"work_gpu_h": 1.5}),
    "a repeated id": (jobs("job_id,submit,runtime,cpus", "7,0,3600,4"), None, {"tasks": 1}),
    "an id, seen twice": (
        jobs("job_id,submit,runtime_h,cpus", "7,1700000000,{0},4"),
        "job_id",
        {"work_core_h": 12},
    ),
    "a job's tasks": (
        jobs("job_id,task_id,submit,runtime,cpus", "7,{0},0,60,4"),
        None,
        {"tasks": 3},
    ),
    "named priorities": (
        jobs("submit,runtime,cpus,priority", "0,60,4,p{0}"),
        "priority",
        {"tasks": 3},
    ),
    "a deadline from the arrival": (
        jobs("submit,runtime,cpus,deadline", DAY + ",60,4,{0}000"),
        "deadline",
        {"unused_columns": []},
    ),
}
OTHERS = {
    "memory without a unit": (rows("host,cores,memory", "a,8,64"), "memory", {"memory_gib": 64}),
    "two clocks": (
        rows("issued,valid,price", f"{DAY} 00:00,{DAY} 06:00,0.2"),
        "several time",
        {"mean": 0.2},
    ),
    "a second clock": (
        rows("updated,time,price", f"{DAY} 09:00,{DAY} 00:00,0.2", f"{DAY} 10:00,{DAY} 01:00,0.2"),
        "could be the time",
        {"start_s": 1_747_094_400},
    ),
    "an unknown rate": (rows("time,price per therm", "00:00,80"), "therm", {"mean": 0.08}),
    "a unit in one word": (rows("time,price_eurmwh", "00:00,4"), None, {"mean": 0.004}),
    "pounds for nothing": (rows("time,moer_lbs", "00:00,1000"), "moer", {"unit": "lb/MWh"}),
    "several units": (
        rows("time,price,unit", "00:00,80,EUR/MWh", "00:00,0.08,EUR/kWh"),
        "several units",
        {"mean": 0.08},
    ),
    "numbered periods": (
        rows("date,settlement period,price", *(f"{DAY},{n},0.2" for n in range(1, 49))),
        None,
        {"values": 48, "start_s": 1_747_094_400, "end_s": 1_747_180_800},
    ),
    "quarters of hours that end": (
        rows("date,hour,interval,price", *(f"{DAY},{n // 4 + 1},{n % 4 + 1},1" for n in range(96))),
        None,
        {"values": 96, "start_s": 1_747_094_400, "end_s": 1_747_180_800},
    ),
    "an end, in a long name": (
        rows("UTC Time at End of Hour,price", f"{DAY} 01:00,1", f"{DAY} 02:00,1"),
        None,
        {"start_s": 1_747_094_400},
    ),
    "sockets": (rows("host,sockets,cores_per_socket", "a,2,16"), None, {"cores": 32}),
    "CPUs that are sockets": (rows("host,CPUs,cores per CPU", "a,2,16"), "sockets", {"cores": 32}),
    "all cores together": (
        rows("site,nodes,total_cores", "x,10,640"),
        "together",
        {"machines": 10, "cores": 640},
    ),
    "sinfo": (
        rows("NODELIST NODES CPUS MEMORY GRES", *["a 1 32 131072 gpu:4(S:0-1)"] * 2),
        "MEMORY",
        {"machines": 1, "gpus": 4, "memory_gib": 128},
    ),
    "a sum without a name": (rows("node,cores", "a,8", "b,4", ",12"), None, {"cores": 12}),
}
# name → the table, and what its stop says
REFUSED = {
    "steps without ids": ("JobName|Submit|Elapsed|AllocCPUS\nbatch|0|01:00:00|4\n", "no JobID"),
    "ids cut short": ("JobID|Submit|Elapsed|AllocCPUS\n1234567_1+|0|01:00:00|4\n", "cut short"),
    "a short year": (rows("time,cpu", "2505130900,20", "2505130905,20"), "look like dates"),
    "megahertz": (rows("time,cpu,unit", "0,55,MHz"), "MHz"),
    "a range of machines": (rows("node,cores", "n[01-10],64"), "several machines"),
    "uncounted GPUs": (rows("node,cores,gpu", "a,64,A100"), "no column counts"),
}
CASES = USAGE | JOBS | OTHERS


@pytest.mark.parametrize("name", CASES)
def test_right_or_stopped_with_the_cure(tmp_path, monkeypatch, name):
    text, doubt, expected = CASES[name]
    monkeypatch.chdir(tmp_path)
    Path("in.csv").write_text(text)
    command = ["trace", "info", "in.csv", "--json"]
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    if doubt:
        assert (result.exit_code, doubt in result.stderr) == (1, True)
    for _ in range(2):  # one cure may bring up another doubt
        if doubt and result.exit_code:
            cure = re.search(r"(--[a-z-]+ ('[^']*'|\S*[^\s,.]) ?)+", result.stderr)[0]
            command += shlex.split(cure)
            result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    answer = json.loads(result.stdout)
    assert {key: answer[key] for key in expected} == expected


@pytest.mark.parametrize("name", REFUSED)
def test_what_no_option_settles_is_refused(dcsim, tmp_path, name):
    text, problem = REFUSED[name]
    (tmp_path / "in.csv").write_text(text)
    assert problem in dcsim.error("trace", "info", tmp_path / "in.csv")


def test_a_column_that_picks_rows_keeps_its_role(dcsim, tmp_path):
    (tmp_path / "in.csv").write_text(jobs("submit,runtime,cpus,gpus", "0,3600,4,{0}"))
    answer = dcsim.json("trace", "info", tmp_path / "in.csv", "--where", "gpus!=1")
    assert answer["work_gpu_h"] == 5


@pytest.mark.parametrize(
    ("conditions", "cores"),
    [
        (["queue!=q1", "queue!=q2"], 3),
        (["queue=q1", "Queue=q3"], 1 + 3),
        (["queue=q1", "queue=q2", "queue!=q2"], 1),
    ],
)
def test_every_where_on_one_column_counts(dcsim, tmp_path, conditions, cores):
    (tmp_path / "in.csv").write_text(jobs("submit,runtime,cpus,queue", "0,3600,{0},q{0}"))
    options = [word for each in conditions for word in ("--where", each)]
    assert dcsim.json("trace", "info", tmp_path / "in.csv", *options)["work_core_h"] == cores


def test_a_where_on_the_ids_holds_beside_the_skipping_of_steps(dcsim, tmp_path):
    lines = "1,0,3600,1", "1.batch,0,3600,1", "2,0,3600,4", "2.batch,0,3600,4"
    (tmp_path / "in.csv").write_text(rows("job_id,submit,runtime,cpus", *lines))
    answer = dcsim.json("trace", "info", tmp_path / "in.csv", "--where", "job_id!=1")
    assert answer["work_core_h"] == 4


def test_a_where_on_another_column_does_not_make_jobs_of_steps(dcsim, tmp_path):
    lines = "1,,0,3600,4,ok", "1,batch,5,3600,4,ok", "2,,9,3600,1,failed"
    (tmp_path / "in.csv").write_text(rows("job_id,step,submit,runtime,cpus,result", *lines))
    answer = dcsim.json("trace", "info", tmp_path / "in.csv", "--where", "result=ok")
    assert answer["work_core_h"] == 4


def test_steps_without_ids_are_refused_unless_a_where_leaves_them_out(dcsim, tmp_path):
    lines = "train|ann|lab|0|01:00:00|4", "batch||lab|0|01:00:00|4"
    (tmp_path / "in.csv").write_text(rows("JobName|User|Account|Submit|Elapsed|AllocCPUS", *lines))
    command = "trace", "info", tmp_path / "in.csv", "--where"
    assert "no JobID" in dcsim.error(*command, "Account=lab")
    assert dcsim.json(*command, "User=ann")["work_core_h"] == 4
