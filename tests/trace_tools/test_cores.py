import pyarrow.parquet as pq
import pytest

from trace_tools import frames
from trace_tools.errors import TraceError
from trace_tools.excerpt import write_excerpt
from trace_tools.selection import Choice
from trace_tools.series import Series
from trace_tools.tables import sources

TEXT = "host,timestamp,cpu,cores\nb,0,30,96\na,0,10,0\nc,0,50, 1.5\na,300,20,8\na,600,5,\n"
CORES = {"a": 8, "b": 96, "c": 1.5}
NO_CORES = {"cores": "@none"}


@pytest.mark.parametrize(
    "text",
    [
        *(
            TEXT.replace("cores", name)
            for name in ("cores", "CPU cores", "num_cpus", "cpu_count", "NCPUS", "vCPUs")
        ),
        TEXT.replace("cores", "host_cores"),
        TEXT.replace(",", ";").replace(".", ","),
        TEXT + "a,900,5,8.0\nb,300,5,n/a\nTotal,0,20,105.5\n",
    ],
)
def test_each_machine_keeps_its_cores(run_import, text):
    result = run_import(text)
    assert Series.open(result.path).cores == CORES
    assert result.bins[:2] == [("a", 0, 10, 8), ("a", 300, 20, 8)]
    assert result.report.cores == 105.5


@pytest.mark.parametrize("name", ["core", "cores_used", "gpu_cores", "cores_per_socket", "size"])
def test_other_columns_are_the_cores_only_if_named(run_import, name):
    text = TEXT.replace("cores", name)
    assert Series.open(run_import(text).path).cores == {}
    assert Series.open(run_import(text, columns={"cores": name}).path).cores == CORES


def test_two_columns_of_cores_need_a_choice(run_import):
    with pytest.raises(TraceError, match=r"several cores columns.*cores=@none"):
        run_import("host,time,cpu,cores,vcpus\na,0,20,8,16\n")


@pytest.mark.parametrize("between", [0, 200])
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("b,300,5,64", "'b' has two numbers of cores, 64 and 96"),
        ("d,0,5,", "'d' has no number of cores"),
        *((f"d,0,5,{cell}", f"'d' has '{cell}'.* 1 to 4,096") for cell in (4097, 0.5, -1, "many")),
    ],
)
def test_a_machine_needs_exactly_one_count(run_import, monkeypatch, line, message, between):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 500)
    text = TEXT + "a,0,10,8\n" * between + line
    with pytest.raises(TraceError, match=f"{message}.*cores=@none"):
        run_import(text)
    assert not run_import(text, columns=NO_CORES).skipped


def test_only_a_series_with_cores_has_a_new_digest_and_version(run_import):
    def stored(text, **columns):
        metadata = pq.read_metadata(run_import(text, columns=columns).path).metadata
        return metadata[b"format_version"], metadata[b"digest"]

    bare = "".join(line.rpartition(",")[0] + "\n" for line in TEXT.splitlines())
    zeros = bare.replace("\n", ",0\n").replace("cpu,0", "cpu,cores")
    assert stored(bare) == stored(TEXT, **NO_CORES) == stored(zeros)
    versions, digests = zip(*map(stored, [bare, TEXT, TEXT.replace("96", "64")]), strict=True)
    assert (versions, len(set(digests))) == ((b"1", b"2", b"2"), 3)


def test_selections_imports_and_frames_keep_the_cores(run_import, tmp_path):
    path, part = run_import(TEXT).path, tmp_path / "part.parquet"
    series = Series.open(path)
    write_excerpt(part, series, Choice(("c", "b"), 0, 300), force=False, progress=lambda *_: None)
    assert Series.open(part).cores == {"b": 96, "c": 1.5}
    assert Series.open(run_import(path).path).digest == series.digest
    assert frames.read_machines(path)["cores"].to_dict() == CORES
    assert frames.read_series(path, ["c", "a"])["cores"].tolist() == [1.5, 8, 8, 8]
