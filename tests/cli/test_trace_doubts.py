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
}
JOBS = {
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
        cure = re.search(r"--[a-z-]+ ('[^']*'|\S*[^\s,.])", result.stderr)[0]
        result = CliRunner().invoke(main, command + shlex.split(cure), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    answer = json.loads(result.stdout)
    assert {key: answer[key] for key in expected} == expected
