"""A made-up example of each known layout, with what it must give and no option."""

import json

import pytest

from trace_tools import frames, layouts
from trace_tools.errors import TraceError
from trace_tools.inventory import read_inventory
from trace_tools.job_table import JobTable
from trace_tools.jobs.importer import import_jobs
from trace_tools.jobs.options import JobOptions
from trace_tools.series import Series
from trace_tools.signal_file import read_signal
from trace_tools.tables import sources
from trace_tools.usage.importer import import_usage

HEX, OTHER_HEX, BASE64 = "0a" * 12, "1b" * 12, "Ab+/" * 11
SWF_REST = "1 -1 -1 -1 -1 -1 -1 -1"
TASKS_2017 = "10,900,1,7,2,Terminated,50,0.01\n10,900,1,8,1,Terminated,200,0.01\n"
TASKS_2018 = "M1,2,j_1,1,Terminated,10,900,50,0.2\nM1,1,j_2,1,Terminated,10,900,200,0.2\n"
INSTANCES = {"arrival_s": [20, 500], "duration_s": [10, 100], "cores": [2, 0.5]}
PAI_TASKS = (
    f"{HEX},worker,2.0,Terminated,100.0,160.0,600.0,29.5,50.0,T4\n"
    f"{HEX},ps,1.0,Failed,110.0,150.0,400.0,2.0,,\n{OTHER_HEX},ps,1.0,Waiting,,,400.0,2.0,,\n"
)


def google(seconds, task, event, cpu=0.125):
    return f"{seconds * 10**6},,77,{task},5,{event},{BASE64},2,9,{cpu},0.1,0.001,0\n"


GOOGLE = "".join(
    google(*event)
    for event in [
        *((0, 0, 0), (0, 0, 1), (600, 1, 0), (610, 2, 0), (620, 1, 1, 0.5), (625, 1, 8)),
        *((630, 0, 4), (640, 2, 5), (700, 1, 2), (700, 1, 0), (710, 1, 1), (715, 1, 4)),
    ]
)
PROMETHEUS = {
    "status": "success",
    "data": {
        "resultType": "matrix",
        "result": [
            {
                "metric": {"instance": host, "job": "node"},
                "values": [[1.7e9, cpu], [1.7e9 + 15, "NaN"]],
            }
            for host, cpu in (("a:9100", "12.5"), ("b:9100", "50"))
        ],
    },
}
# layout → its file, or files by name, and some columns of the result
EXAMPLES = {
    "a Standard Workload Format job": (
        "; Version: 2\n; MaxJobs: 3\n"
        f"  1   50 7  900  16 -1 -1 16  600 1024 {SWF_REST}\n"
        f"  2   50 7   60   4 -1 -1  4 1200   -1 {SWF_REST}\n"
        f"  3   60 7   -1   4 -1 -1  4 1200   -1 {SWF_REST}\n",
        {"arrival_s": [50, 50], "cores": [16, 4], "estimate_s": [900, 1200], "gang": [True] * 2}
        | {"memory_gib": [1 / 64, 0]},
    ),
    "Slurm's sacct": (
        "JobID|Submit|Elapsed|AllocCPUS|NNodes|Timelimit|ReqMem|ReqTRES|AllocTRES\n"
        "7_1|1970-01-01T00:01:00|1-00:00:00|2K|16|2-00:00:00|1Gc||cpu=2K,mem=62.5G,node=16\n"
        "7_1.batch|1970-01-01T00:01:00|1-00:00:00|128|1||||cpu=128\n"
        "7_2|1970-01-01T00:01:00|00:10:00|8|2|01:00:00|500Mc|gres/gpu:a100=4|gres/gpu=4,gres/gpumem=9G\n"
        "7_[3-9]|1970-01-01T00:01:00|00:00:00|8|2|UNLIMITED|8Gn||\n"
        "8|1970-01-01T00:02:00|00:00:05|6|2|00:01:00|8Gn||gres/gpu=3\n",
        {"cores": [128, 4, 6], "instances": [16, 2, 1], "gpus": [0, 2, 3]}
        | {"memory_gib": [62.5 / 16, 2000 / 1024, 16], "gpu_models": ["", "a100", ""]}
        | {"duration_s": [86_400, 600, 5], "estimate_s": [172_800, 3_600, 60]},
    ),
    "NREL's Eagle job": (
        "job_id,wallclock_req,nodes_req,processors_req,gpus_req,submit_time,run_time\n"
        + "5,600.0,2,72,4,1970-01-01 00:01:00,90.0\n" * 2,
        {"cores": [36] * 2, "instances": [2] * 2, "gpus": [2] * 2, "estimate_s": [600] * 2},
    ),
    "Alibaba's 2020 pai_task_table": (
        {"a.csv": PAI_TASKS, "b.csv": f"{HEX},{HEX},u1,Terminated,40.0,160.0\n"},
        {"arrival_s": [40, 40], "duration_s": [60, 40], "cores": [6, 4], "gpus": [0.5, 0]}
        | {"memory_gib": [29.5, 2], "instances": [2, 1]},
    ),
    "Alibaba's 2023 pod list": (
        "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,pod_phase,creation_time,"
        "deletion_time,scheduled_time\np0,1500,512,1,460,T4|V100,LS,Running,5,100,40\n"
        "p1,8000,2048,2,1000,,BE,Failed,6,30,10\np2,8000,2048,0,0,,BE,Pending,7,30,\n",
        {"duration_s": [60, 20], "cores": [1.5, 8], "gpus": [0.46, 2], "memory_gib": [0.5, 2]}
        | {"gpu_models": ["T4|V100", ""]},
    ),
    "Alibaba's 2025 DLRM": (
        "instance_sn,cpu_request,gpu_request,rdma_request,memory_request,creation_time,"
        "scheduled_time,deletion_time\ni0,64,1,1,120.0,,,50\ni1,8,0,1,4.0,2677500,2677501,\n",
        {"arrival_s": [0, 2_677_500], "duration_s": [50, 40], "cores": [64, 8]},
    ),
    "Google's 2011 task_events": (
        GOOGLE,
        {"arrival_s": [600, 700], "duration_s": [80, 5], "cores": [0.5, 0.125], "priority": [9, 9]},
    ),
    "Azure's vmtable": (
        f"{BASE64},{BASE64},{BASE64},300,900,99.5,3.5,10.5,Interactive,2,3.5\n",
        {"arrival_s": [300], "duration_s": [600], "cores": [2], "memory_gib": [3.5]},
    ),
    "Alibaba's 2017 batch_task": (TASKS_2017, {"cores": [0.5, 2], "instances": [2, 1]}),
    "Alibaba's 2018 batch_task": (TASKS_2018, {"cores": [0.5, 2], "instances": [2, 1]}),
    "Alibaba's 2017 batch_instance": (
        {
            "a.csv": TASKS_2017,
            "b.csv": "500,600,1,7,3,Terminated,1,1,1,1,,\n20,30,1,8,3,Failed,1,1,1,1,,\n"
            "0,0,1,7,3,Waiting,1,1,,,,\n",
        },
        INSTANCES,
    ),
    "Alibaba's 2018 batch_instance": (
        {
            "a.csv": "i_1,M1,j_1,1,Terminated,500,600,m_1,1,1,9,9,,\n"
            "i_2,M1,j_2,1,Terminated,20,30,m_1,1,1,9,9,,\ni_3,M9,j_2,1,Failed,20,30,m_1,1,1,9,9,,\n",
            "b.csv": TASKS_2018,
        },
        INSTANCES,
    ),
    "Alibaba's 2018 machine_meta": (
        "m_1,0,21,7,96,100,USING\nm_1,900,21,7,96,100,USING\n",
        {"machine": ["m_1"], "cores": [96]},
    ),
    "Alibaba's 2017 server_event": (
        "0,7,add,,64,0.69,1\n90,7,softerror,disk_full,0,0,0\n",
        {"cores": [64]},
    ),
    "Alibaba's 2020 pai_machine_spec": (
        f"{HEX},CPU,96,512,0\n{OTHER_HEX},T4,64,384,2\n",
        {"gpu_model": ["", "T4"], "gpus": [0, 2], "memory_gib": [512, 384]},
    ),
    "Alibaba's 2023 node list": (
        "sn,cpu_milli,memory_mib,gpu,model\nn0,32000,2048,0,\nn1,96000,4096,8,G2\n",
        {"cores": [32, 96], "memory_gib": [2, 4], "gpu_model": ["", "G2"]},
    ),
    "Google's 2011 machine_events": (
        f"0,5,0,{BASE64},0.5,0.25\n900000000,6,0,{BASE64},1,1\n",
        {"cores": [0.5]},
    ),
    "Alibaba's 2018 machine_usage": (
        "m_1,10,40,90,,,1,2,3\nm_1,20,50,-1,,,1,2,3\n",
        {"cpu_pct": [45], "memory_pct": [90]},
    ),
    "Alibaba's 2017 server_usage": (
        "39600,7,12.5,30,41,9.5,9,8\n",
        {"cpu_pct": [12.5], "memory_pct": [30]},
    ),
    "Alibaba's 2021 node": ("360000,b1f9,0.125,0.5\n", {"time_s": [300], "memory_pct": [50]}),
    "Alibaba's 2022 node": ("360000,NODE_7,0.125,0.5\n", {"cpu_pct": [12.5]}),
    "Azure's vm_cpu_readings": (f"300,{BASE64},2.5,90.5,12.5\n", {"cpu_pct": [12.5]}),
    "PlanetLab's one-day": (
        "7\n9\n" * 144,
        {"time_s": list(range(0, 86_400, 300)), "cpu_pct": [7, 9] * 144},
    ),
    "a Prometheus range": (
        json.dumps(PROMETHEUS, indent=1),
        {"machine_id": ["a:9100", "b:9100"], "cpu_pct": [12.5, 50]},
    ),
    "Electricity Maps' carbon": (
        "Datetime (UTC),Zone Id,Carbon intensity gCO₂eq/kWh (direct),Carbon intensity gCO₂eq/kWh "
        "(Life cycle),Low Carbon Percentage\n1970-01-01 01:00:00,XX,100,150,80\n",
        {"time_s": [3_600], "values": [150]},
    ),
    "ENTSO-E's price": (
        '"MTU (CET/CEST)","Day-ahead Price [EUR/MWh]","Currency","BZN|XX"\n'
        '"01.01.1970 02:00 - 01.01.1970 03:00","-20","EUR"\n'
        '"01.01.1970 03:00 - 01.01.1970 04:00","-",""\n',
        {"time_s": [3_600], "values": [-0.02]},
    ),
}


def saved(folder, files):
    (folder / "in").mkdir()
    for name, text in ({"a": files} if isinstance(files, str) else files).items():
        (folder / "in" / name).write_text(text)
    return folder / ("in/a" if isinstance(files, str) else "in")


@pytest.mark.parametrize(
    "layout", [one for one in layouts.LAYOUTS if one.holds], ids=lambda one: one.name
)
def test_a_layout_is_recognised_and_read(tmp_path, layout):
    files, expected = EXAMPLES[layout.name.removesuffix(" table")]
    path, output = saved(tmp_path, files), tmp_path / "out.parquet"
    if layout.holds == "jobs":
        report, result = import_jobs([path], output), frames.read_jobs(output)
        assert JobTable.open(output).task_spans == (layout.table == "batch_task")
    elif layout.holds == "usage":
        report, result = import_usage([path], output, step_s=300), frames.read_series(output)
        assert Series.open(output).normalised == ("2022" in layout.name)
    else:
        result = vars({"inventory": read_inventory, "signal": read_signal}[layout.holds](str(path)))
        report = result["report"]
    assert [said["layout"] for said in report.columns.values()] == [layout.name]
    assert {name: result[name].tolist() for name in expected} == expected


def test_googles_runs_span_blocks_and_files(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 100)
    lines = GOOGLE.splitlines(keepends=True)
    path = saved(tmp_path, {"a": "".join(lines[:5]), "b": "".join(lines[5:])})
    import_jobs([path], tmp_path / "out.parquet")
    table = JobTable.open(tmp_path / "out.parquet")
    assert (table.arrival_s.tolist(), table.duration_s.tolist()) == ([600, 700], [80, 5])


def test_instances_alone_ask_for_their_tasks(run_jobs):
    with pytest.raises(TraceError, match=r"no requests.*2017 batch_task"):
        run_jobs("500,600,1,7,3,Terminated,1,1,1,1,,\n")


def test_sacct_as_it_is_printed_or_without_a_header(run_jobs):
    printed = (
        "JobID         Partition              Submit    Elapsed  AllocCPUS \n"
        "------------ ---------- ------------------- ---------- ---------- \n"
        "71                 main 2025-05-13T00:00:00   01:00:00          8 \n"
        "71.batch                2025-05-13T00:00:00   01:00:00          8 \n"
    )
    bare = "71|2025-05-13T00:00:00|3600|8\n71.0|2025-05-13T00:00:00|3600|8\n"
    with pytest.raises(TraceError, match="--fields"):
        run_jobs(bare)
    for report, _ in (
        run_jobs(printed),
        run_jobs(bare, fields=["JobID", "Submit", "ElapsedRaw", "NCPUS"]),
    ):
        assert (report.totals.work_core_h, list(report.rows.skipped)) == (8, ["a step of a job"])


def test_requests_only_keeps_every_row_in_order(tmp_path):
    path, output = saved(tmp_path, EXAMPLES["Alibaba's 2023 pod list"][0]), tmp_path / "o.parquet"
    import_jobs([path], output, options=JobOptions(requests_only=True, priorities=["be", "LS"]))
    table = JobTable.open(output)
    assert (table.gpus.tolist(), table.priority.tolist()) == ([0.46, 2, 0], [2, 1, 1])
    assert (table.marks, table.duration_s.max()) == (["requests_only"], 0)


def test_a_prometheus_counter_is_refused(run_import):
    counter = json.dumps(PROMETHEUS).replace('"job"', '"__name__": "cpu_seconds_total", "job"')
    with pytest.raises(TraceError, match=r"counter cpu_seconds_total.*rate"):
        run_import(counter)
