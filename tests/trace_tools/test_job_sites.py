from dataclasses import replace

import pyarrow.parquet as pq
import pytest

from trace_tools import frames
from trace_tools.errors import TraceError
from trace_tools.job_table import JobTable
from trace_tools.jobs import merging
from trace_tools.jobs import names as sites
from trace_tools.tables import sources

TEXT = "arrival,duration,cores,site\n30,5,1,east\n10,5,1,west\n20,5,1,\n40,5,1, west\n5,5,0,lost\n"
BARE = "arrival,duration,cores\n30,5,1\n10,5,1\n20,5,1\n40,5,1\n"
TABLE = JobTable([10, 20, 30, 40], [5] * 4, [1] * 4, [1] * 4, site=["west", "", "east", "west"])


def names(table):
    return [table.site_names[code] for code in table.site]


def test_equal_tables_have_equal_codes_and_digests():
    assert (TABLE.site.tolist(), TABLE.site_names) == ([2, 0, 1, 2], ("", "east", "west"))
    coded = replace(TABLE, site=[0, 3, 2, 4], site_names=("west", "unused", "east", "", "west"))
    assert (coded.site_names, coded.digest) == (TABLE.site_names, TABLE.digest)
    renamed, bare = replace(TABLE, site_names=("", "east", "x")), replace(TABLE, site=None)
    assert len({TABLE.digest, renamed.digest, bare.digest}) == 3
    assert bare.site_names == ()


@pytest.mark.parametrize("site", [[0, 1, 2, 3], [0, 1, 2, -1], [0.5] * 4, ["a"], ["a", None] * 2])
def test_impossible_sites_are_refused(site):
    with pytest.raises(TraceError, match="site"):
        replace(TABLE, site=site)


def test_the_file_holds_names_and_only_then_is_version_2(tmp_path):
    path = tmp_path / "jobs.parquet"
    for table, version in ((replace(TABLE, site=None), b"1"), (TABLE, b"2")):
        table.write(path)
        assert pq.read_metadata(path).metadata[b"format_version"] == version
        assert JobTable.open(path).digest == table.digest
    assert pq.read_schema(path).field("site").type == "string"
    assert frames.read_jobs(path)["site"].tolist() == ["west", "", "east", "west"]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (TEXT, {}),
        (TEXT.replace("site", "Data Center").replace(",\n", ",NULL\n"), {}),
        (TEXT.replace("site", "room"), {"site": "room"}),
    ],
)
def test_each_task_keeps_its_site(run_jobs, text, columns):
    report, table = run_jobs(text, columns=columns)
    assert table.digest == TABLE.digest
    assert report.totals.sites == {"": 1, "east": 1, "west": 2}


def test_a_site_may_be_a_number_or_north_america(run_jobs):
    table = run_jobs(TEXT.replace("west", "07").replace("east", "NA"))[1]
    assert names(table) == ["07", "", "NA", "07"]


def test_spellings_of_one_site_take_the_commonest(run_jobs):
    spellings = ["MALMÖ", "Malmo\u0308", "Malmö", "Malmö", "Malmo"]
    rows = "".join(f"{time},5,1,{name}\n" for time, name in enumerate(spellings))
    report, table = run_jobs("arrival,duration,cores,site\n" + rows)
    assert names(table) == ["Malmö"] * 4 + ["Malmo"]
    assert report.sites_respelled == dict.fromkeys(spellings[:2], "Malmö")


def test_a_column_that_is_empty_or_left_out_is_not_read(run_jobs):
    empty = BARE.replace("\n", ",\n").replace("cores,", "cores,site")
    for report, table in (run_jobs(empty), run_jobs(TEXT, columns={"site": "@none"})):
        assert (table.site, table.digest) == (None, run_jobs(BARE)[1].digest)
        assert all("site" not in columns for columns in report.columns.values())


def test_sites_keep_their_tasks_across_blocks_files_and_parts(run_jobs, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 500)
    monkeypatch.setattr(merging, "PART_TASKS", 50)
    rows = "".join(f"{time},5,1,s{time // 70}\n" for time in range(399, 99, -1))
    report, table = run_jobs(BARE, "arrival,duration,cores,dc\n" + rows)
    assert names(table) == [""] * 4 + [f"s{time // 70}" for time in range(100, 400)]
    assert report.totals.sites == {"": 4, "s1": 40, "s2": 70, "s3": 70, "s4": 70, "s5": 50}


def test_doubtful_columns_name_the_cure(run_jobs, monkeypatch):
    with pytest.raises(TraceError, match=r"several site columns.*site=@none"):
        run_jobs("arrival,duration,cores,site,dc\n1,2,3,a,b\n")
    monkeypatch.setattr(sites, "MAX_SITES", 2)
    assert len(run_jobs(TEXT)[1]) == 4
    with pytest.raises(TraceError, match=r"more than 2 sites.*site=@none"):
        run_jobs(TEXT + "50,5,1,north\n")
