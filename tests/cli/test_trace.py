import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from dcsim.cli.main import main
from trace_tools.series import Series
from trace_tools.synthetic import builtin_series


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.csv").write_text("box,when,busy\na,0,20\na,60,-1\nb,0,40\n")


def trace(line, stdin=None):
    return CliRunner().invoke(main, ["trace", *line.split()], stdin, catch_exceptions=False)


IMPORT = "import in.csv -o out.parquet --columns machine=box,time=2,cpu=busy"


def test_import_reports_as_json():
    result = json.loads(trace(f"{IMPORT} --step 1m --json").stdout)
    assert [result[key] for key in ("rows_read", "rows_used", "machines", "step_s")] == [
        3,
        2,
        2,
        60,
    ]
    assert result["rows_skipped"] == {"CPU marked invalid (-1 or 101)": 1}


def test_import_says_what_it_took_and_skipped():
    printed = trace(IMPORT).stdout
    assert "column 3 ('busy'), in percent" in printed
    assert "first in line 3: 'a,60,-1'" in printed
    assert "2 machines, 2 bins of 5m" in printed


def test_a_dash_reads_standard_input_beside_files():
    said = trace(IMPORT.replace("in.csv", "in.csv -"), "box,when,busy\nc,0,70\n").stdout
    assert "Read 4 rows" in said
    assert Series.open("out.parquet").machine_ids == ("a", "b", "c")
    assert "standard input is empty" in trace("jobs - -o jobs.parquet", "").stderr


def test_a_folder_is_read_and_the_rest_of_it_listed():
    Path("machine_meta.csv").write_text("m_1,0,21,7,96,100,USING\n")
    said = trace(IMPORT.replace("in.csv", ".")).stdout
    assert "Passed over machine_meta.csv: Alibaba's machine_meta table." in said
    assert "2 machines" in said


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_import_keeps_the_old_output_and_leaves_nothing(stop):
    Path("out.parquet").write_text("old")
    command = [Path(sys.executable).with_name("dcsim"), "trace", "import", "-"]
    with subprocess.Popen(
        [*command, "-o", "out.parquet", "--force"],
        stdin=subprocess.PIPE,
        # A suite started in the background would pass on its shell's ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        run.stdin.write(b"m_1,10,40,90,,,1,2,3\n" * 1_000_000)  # returns once most of it is read
        run.stdin.flush()
        run.send_signal(stop)
    assert run.returncode != 0
    assert Path("out.parquet").read_text() == "old"
    assert sorted(path.name for path in Path().iterdir()) == ["in.csv", "out.parquet"]


def test_only_force_overwrites():
    trace(IMPORT)
    refused = trace(f"{IMPORT} --step 1m")
    assert (refused.exit_code, Series.open("out.parquet").step_s) == (1, 300)
    assert "--force" in refused.stderr
    trace(f"{IMPORT} --step 1m --force")
    assert Series.open("out.parquet").step_s == 60


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{IMPORT} --step 5", "like 10s"),
        (f"{IMPORT} --step 0s", "from 1s"),
        ("import in.csv -o out.parquet --columns host=box", "machine, time, cpu"),
        ("import in.csv -o out.parquet --columns cpu=load", "one of 'box', 'when', 'busy'"),
        ("import in.csv -o out.parquet --columns box", "ROLE=NAME"),
        ("select in.csv", "dcsim trace import"),
        ("synth -o out.txt", ".parquet"),
        ("synth -o out.csv --machines 0", "1 to"),
    ],
)
def test_mistakes_name_the_cure_and_write_nothing(line, message):
    result = trace(line)
    assert result.exit_code != 0
    assert message in result.stderr
    assert [path.name for path in Path().iterdir()] == ["in.csv"]


def test_synth_writes_the_built_in_trace():
    trace("synth -o all.parquet")
    assert Series.open("all.parquet").digest == builtin_series().digest


def test_select_writes_the_busiest_hour_on_the_same_clock():
    trace("synth -o all.parquet --machines 5 --length 1d")
    line = "select all.parquet --machines 3 --ids m_5 --busiest -o hour.parquet --json"
    chosen = json.loads(trace(line).stdout)
    assert chosen["machine_ids"] == ["m_5", "m_1", "m_2"]
    machines = list(Series.open("hour.parquet").load(chosen["machine_ids"]))
    hour = list(range(chosen["start_s"], chosen["start_s"] + 3_600, 10))
    assert all(machine.time_s.tolist() == hour for machine in machines)
    assert chosen["mean_cpu_pct"] == pytest.approx(sum(m.cpu_pct.mean() for m in machines) / 3)
    day = json.loads(trace("select all.parquet --json").stdout)
    assert (len(day["machine_ids"]), day["end_s"], day["coverage"]) == (5, 86_400, 1)
    assert chosen["mean_cpu_pct"] > day["mean_cpu_pct"] + 10


def test_jobs_reports_its_rows_and_replaces_only_with_force():
    Path("jobs.csv").write_text("when,mins,size\n7200,30,400\n0,60,50\n5,-1,50\n")
    line = "jobs jobs.csv -o jobs.parquet --columns arrival=when,duration=2,cpu=size"
    assert "--cpu-unit" in trace(f"{line} --time-unit s").stderr
    line += " --time-unit s --cpu-unit percent"
    said = trace(line).stdout
    assert "1 × ends before it starts, first in line 4: '5,-1,50'" in said
    assert "2 tasks with 2 instances and 2.5 core-hours, arriving over 2.0 hours" in said
    assert "--force" in trace(line).stderr
    result = json.loads(trace(f"{line} --duration-unit h --force --json").stdout)
    assert (result["rows_read"], result["tasks"], result["work_core_h"]) == (3, 2, 150)


def test_jobs_counts_the_tasks_of_each_site():
    Path("jobs.csv").write_text(
        "arrival,duration,cores,dc\n0,9,1,w\n1,9,1,e\n2,9,1,w\n3,9,1,\n4,9,1,W"
    )
    line = "jobs jobs.csv -o jobs.parquet --force"
    assert "'W' as 'w'.\nTasks by site: e 1, w 3; 1 without a site." in trace(line).stdout
    assert json.loads(trace(f"{line} --json").stdout)["sites"] == {"": 1, "e": 1, "w": 3}


def test_a_dated_trace_with_cores_is_told_in_dates_and_cores():
    rows = "".join(f"{m},2023-06-08 {h}:00,{h},48\n" for m in "ab" for h in (12, 13, 14, 17))
    Path("in.csv").write_text(f"host,time,cpu,cores\n{rows}")
    assert "2 machines with 96 cores" in trace("import in.csv -o s.parquet --step 1h").stdout
    said = trace("info s.parquet --plot plot.svg").stdout
    assert "2 with 96 cores" in said
    assert "2023-06-08 15:00 UTC to 2023-06-08 17:00 UTC shared by all machines" in said
    assert "from 2023-06-08 17:00 UTC, at 17.0%" in said
    assert "2023-Jun-08" in Path("plot.svg").read_text()

    select = "select s.parquet --start 2023-06-08T15:00+02:00 --length"
    assert "1h from 2023-06-08 13:00 UTC to 2023-06-08 14:00 UTC" in trace(f"{select} 1h").stdout
    assert json.loads(trace(f"{select} 1h --json").stdout)["start_s"] == 1_686_229_200
    assert "no samples from 2023-06-08 15:00 UTC to" in trace(f"{select} 4h").stderr
    assert "like 2023-06-08" in trace("select s.parquet --start June").stderr


def test_marked_tables_are_refused_where_they_would_mislead():
    def run(line):
        return CliRunner().invoke(main, line.split(), catch_exceptions=False)

    Path("tasks.csv").write_text(
        "".join(f"{t},{t + 90},1,{t},3,Failed,50,0.1\n" for t in range(99))
    )
    assert "overstates the work" in trace("jobs tasks.csv -o tasks.parquet").stdout
    replay = "simulate regions -p local --set arrivals.table=tasks.parquet --set arrivals."
    for how in ("record=true", "load=as-recorded"):
        assert "can't be replayed as recorded" in run(replay + how).stderr

    rows = (f"{t * 300_000},NODE_{n},0.4,0.5\n" for t in range(3 * 288) for n in range(4))
    Path("nodes.csv").write_text("".join(rows))
    assert "normalised" in trace("import nodes.csv -o nodes.parquet").stdout
    trace("select nodes.parquet -o part.parquet")
    trace("import part.parquet -o again.parquet")
    assert (
        "normalised" in run("capacity regions --trace again.parquet --set sites.machines=1").stderr
    )
