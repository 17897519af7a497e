"""Alibaba's layouts, and the files, folders and archives that they come in."""

import gzip
import io
import tarfile
import zipfile
from datetime import UTC, datetime, timedelta

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from trace_tools.errors import TraceError
from trace_tools.job_table import JobTable
from trace_tools.jobs.importer import import_jobs
from trace_tools.jobs.options import JobOptions
from trace_tools.series import Series
from trace_tools.tables import parquet
from trace_tools.usage.importer import import_usage

V2017 = {
    "batch_instance": "320,330,1,7,299,Terminated,1,1,1.5,0.29,,\n",
    "batch_task": "310,400,1,7,3,Terminated,50,0.01\n60,90,1,8,1,Failed,200,0.01\n",
    "container_event": "0,Create,107,673,4,0.04,0.03,40|41|42|43,\n",
    "container_usage": "39600,107,3.5,24,8,0.5,0.4,0.3,0.1,0.2,2.1,2.9\n",
    "server_event": "0,7,add,,64,0.69,1\n",
    "server_usage": "39600,7,12.5,30,41,9.5,9,8\n39600,12,50,30,41,9.5,9,8\n39900,7,75,30,41,,,\n",
}
SERVERS = V2017["server_usage"]
BINS = [("12", 39_600, 50), ("7", 39_600, 12.5), ("7", 39_900, 75)]
V2018 = "m_1,10,40,90,,,1,2,3\nm_1,20,50,90,,,1,2,3\n"
NODES = "60000,NODE_7,0.125,0.5\n60000,NODE_12,0.5,0.5\n360000,NODE_7,0.75,0.5\n"
NODE_BINS = [("NODE_12", 0, 50), ("NODE_7", 0, 12.5), ("NODE_7", 300, 75)]
DOWNLOAD = {f"trace/{table}.csv": text for table, text in V2017.items()} | {"README.md": "Hello"}


def packed(suffix, members):
    buffer = io.BytesIO()
    members = {name: t.encode() if isinstance(t, str) else t for name, t in members.items()}
    if suffix == ".zip":
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in members.items():
                archive.writestr(name, data)
        return buffer.getvalue()
    with tarfile.open(fileobj=buffer, mode="w" if suffix == ".tar" else "w:gz") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


@pytest.fixture
def saved(tmp_path):
    """Save files in a folder, or in an archive of the given suffix, and return its path."""

    def save(members, suffix=""):
        path = tmp_path / f"download{suffix}"
        if suffix:
            path.write_bytes(packed(suffix, members))
        for name, data in () if suffix else members.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return path

    return save


def indexed(text):
    return "".join(f"{number},{line}\n" for number, line in enumerate(text.splitlines()))


@pytest.mark.parametrize(
    ("text", "bins"),
    [
        (SERVERS, BINS),
        (indexed(SERVERS), BINS),
        ("timestamp,machineID,util:CPU,util:memory,util:disk,load1,load5,load15\n" + SERVERS, BINS),
        (
            " timestamp, machine id, used percent of cpus(%), used percent of memory(%), disk,"
            + ",".join(f"linux cpu load average of {n} minute" for n in (1, 5, 15))
            + f"\n{SERVERS}",
            BINS,
        ),
        ("timestamp,nodeid,cpu_utilization,memory_utilization\n" + NODES, NODE_BINS),
        (",timestamp,nodeid,node_cpu_usage,node_memory_usage\n" + indexed(NODES), NODE_BINS),
        (NODES, NODE_BINS),
        (indexed(NODES), NODE_BINS),
    ],
)
def test_usage_layouts_need_no_flag_and_are_named_when_taken_for_jobs(
    run_import, saved, text, bins
):
    assert run_import(text).bins == bins
    folder = saved({"a.csv": text})
    with pytest.raises(TraceError, match="dcsim trace import"):
        import_jobs([folder / "a.csv"], folder / "jobs.parquet")


@pytest.mark.parametrize(
    "text",
    [
        "300,40,90,1,1,1,2,3\n600,41,90,1,1,1,2,3\n",
        "10,40,90,1,1,1,2,3\n10,41,90,1,1,1,2,3\n",
        "300,40.5,90,1,1,1,2,3\n300,41.5,90,1,1,1,2,3\n",
    ],
)
def test_eight_other_numbers_are_not_taken_for_server_usage(run_import, text):
    with pytest.raises(TraceError, match="no header"):
        run_import(text)


@pytest.mark.parametrize(
    ("name", "text", "table"),
    [
        *(("a.csv", text, table) for table, text in V2017.items() if table != "server_usage"),
        ("container_usage.csv", "time,instance,cpu\n0,c_1,50\n", "container_usage"),
        ("a.csv", "container_id,machine_id,time_stamp,cpu\nc_1,m_1,0,50\n", "container_usage"),
        ("a.csv", "timestamp,msname,nodeid,cpu_utilization\n0,MS_1,NODE_1,0.5\n", "microservices"),
    ],
)
def test_other_tables_are_named_and_not_imported(run_import, name, text, table):
    with pytest.raises(TraceError, match=f"Alibaba's .*{table} table"):
        run_import(text, name=name)


def test_a_format_places_the_columns_of_a_table_that_lost_some(run_import, saved):
    text = "".join(",".join(line.split(",")[:3]) + "\n" for line in SERVERS.splitlines())
    with pytest.raises(TraceError, match="--format"):
        run_import(text)
    assert run_import(text, format="alibaba-2017").bins == BINS
    assert run_import(indexed(text), format="alibaba-2017").bins == BINS
    with pytest.raises(TraceError, match="2018 machine_usage table, not like alibaba-2017"):
        run_import(V2018, format="alibaba-2017")
    with pytest.raises(TraceError, match="machine_meta"):
        run_import("m_1,0,21,7,96,100,USING\n", format="alibaba-2018")
    folder = saved({"a.csv": "310,400,1,7,3,Terminated,50\n"})
    report = import_jobs([folder], folder / "j.parquet", options=JobOptions(format="alibaba-2017"))
    assert report.totals.work_core_h == pytest.approx(90 * 1.5 / 3600)


@pytest.mark.parametrize("suffix", ["", ".zip", ".tar", ".tgz", ".tar.gz"])
@pytest.mark.parametrize("renamed", [False, True])
def test_each_command_picks_its_table_from_the_download(run_import, saved, suffix, renamed):
    members = {f"{n}{name[-3:]}": t for n, (name, t) in enumerate(DOWNLOAD.items())}
    members = {name.replace("csv", ".csv"): text for name, text in members.items()}
    path = saved((members if renamed else DOWNLOAD) | {"__MACOSX/x.csv": "", ".a": ""}, suffix)
    result = run_import(path)
    assert result.bins == BINS
    jobs = import_jobs([path], path.with_name("jobs.parquet"))
    assert JobTable.open(path.with_name("jobs.parquet")).arrival_s.tolist() == [320]
    assert (len(result.report.passed_over), len(jobs.passed_over)) == (6, 5)


def test_archives_of_other_tables_in_a_folder_are_not_opened(run_import, saved):
    usage = packed(".tar.gz", {"machine_usage.csv": V2018})
    folder = saved({"machine_usage.tar.gz": usage, "container_usage.tar.gz": "half a download"})
    assert run_import(folder).bins == [("m_1", 0, 45)]


def test_an_archive_without_the_table_says_what_it_holds(run_import, saved):
    with pytest.raises(TraceError, match=r"no table of machine usage.*Alibaba's server_event"):
        run_import(saved({"server_event.csv": V2017["server_event"]}, ".zip"))
    own = packed(".tgz", {"container_usage.csv": V2017["container_usage"]})
    columns = {"time": "1", "machine": "2", "cpu": "3"}
    assert run_import(own, name="container_usage.tar.gz", columns=columns).bins == [
        ("107", 39_600, 3.5)
    ]


def test_two_clusters_in_a_folder_are_not_merged(run_import, saved):
    folder = saved({"server_usage.csv": SERVERS, "a.csv": V2018})
    with pytest.raises(TraceError, match="--format alibaba-2018 or --format alibaba-2017"):
        run_import(folder)
    assert run_import(folder, format="alibaba-2017").bins == BINS
    assert run_import(folder, format="alibaba-2018").bins == [("m_1", 0, 45)]


def test_a_folder_with_a_file_a_machine_may_hold_its_own_output(saved):
    text = "time,cpu\n0,12\n"
    folder = saved({"web.1.csv": text, "more/db.csv.gz": gzip.compress(text.encode())})
    for _ in range(2):
        report = import_usage([folder], folder / "out.parquet", step_s=300, force=True)
    assert (report.rows.read, list(report.passed_over.values())) == (2, ["a series file"])
    assert Series.open(folder / "out.parquet").machine_ids == ("db", "web.1")
    with pytest.raises(TraceError, match="also an input"):
        import_usage([folder], folder / "web.1.csv", step_s=300, force=True)


def test_an_unclear_table_in_a_folder_is_not_passed_over(run_import, saved):
    with pytest.raises(TraceError, match=r"b\.csv has no cpu column"):
        run_import(saved({"a.csv": "time,cpu\n0,12\n", "b.csv": "time,load\n0,12\n"}))


def test_jobs_beside_their_own_archive_are_not_doubled(saved):
    table = {"batch_task.csv": V2017["batch_task"]}
    folder = saved(table | {"batch_task.tar.gz": packed(".tgz", table)})
    with pytest.raises(TraceError, match="given twice"):
        import_jobs([folder], folder / "jobs.parquet")


@pytest.mark.parametrize("suffix", [".zip", ".tar", ".tar.gz"])
def test_an_archive_cut_anywhere_fails(run_import, suffix):
    whole = packed(suffix, {"a.csv": V2018, "b.csv": V2018})
    end = 2_560 if suffix == ".tar" else len(whole)  # a tar ends in padding
    for length in {*range(0, end, end // 10), end - 1} - {2_560, 2_559}:
        with pytest.raises(TraceError, match="cut short"):
            run_import(whole[:length], name=f"usage{suffix}")


def test_a_changed_byte_in_a_gzip_file_fails(run_import):
    whole = gzip.compress(V2018.encode(), compresslevel=0)
    with pytest.raises(TraceError, match="damaged"):
        run_import(whole.replace(b",40,", b",41,"), name="a.csv.gz")


START = datetime(1970, 1, 1, 11, tzinfo=UTC)
OFFSETS = [timedelta(0), timedelta(0), timedelta(minutes=5)]


@pytest.mark.parametrize(
    "time",
    [
        pa.array([39_600, 39_600, 39_900]),
        pa.array([START + offset for offset in OFFSETS], pa.timestamp("ns", "Asia/Kolkata")),
        pa.array([timedelta(hours=11) + offset for offset in OFFSETS]),
    ],
)
def test_parquet_gives_the_same_bins_as_text(run_import, tmp_path, monkeypatch, time):
    monkeypatch.setattr(parquet, "BLOCK_CELLS", 10)
    columns = {
        "tags": [[1], [], None],
        "host": pa.array(["7", "12", "7"]).dictionary_encode(),
        "time": time,
        "note": ['two\n"lines"', "a;1;b", None],
        "cpu": pa.array([12.5, 50, 75], pa.float32()),
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    result = run_import(tmp_path / "a.parquet")
    assert (result.bins, result.skipped) == (BINS, {})
    with pytest.raises(TraceError, match="cut short"):
        run_import((tmp_path / "a.parquet").read_bytes()[:-9], name="a.parquet")


def test_a_series_file_imports_again_at_a_longer_step(run_import):
    series = run_import("host,time,cpu,site\na,0,10,east\na,300,20,east\n").path
    assert run_import(series, step_s=600).bins == [("a", 0, 15, "east")]


def test_jobs_come_from_parquet_too(tmp_path):
    pd.DataFrame({"arrival": [5], "duration": [1_800], "cores": [4]}).to_parquet(
        tmp_path / "a.parquet"
    )
    assert import_jobs([tmp_path], tmp_path / "jobs.parquet").totals.work_core_h == 2
