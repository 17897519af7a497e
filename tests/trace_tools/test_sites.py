import pytest

from trace_tools.errors import TraceError
from trace_tools.excerpt import write_excerpt
from trace_tools.selection import Choice
from trace_tools.series import Series
from trace_tools.synthetic import builtin_series
from trace_tools.tables import sources

TEXT = "host,timestamp,cpu,site\nb,0,30,west\na,0,10,east\nc,0,50, east\na,300,20,\n"
SITES = {"a": "east", "b": "west", "c": "east"}
NO_SITES = {"site": "@none"}


def test_each_machine_keeps_its_site(run_import):
    result = run_import(TEXT)
    assert Series.open(result.path).sites == SITES
    assert result.bins[:3] == [("a", 0, 10, "east"), ("a", 300, 20, "east"), ("b", 0, 30, "west")]
    assert [columns["site"] for columns in result.report.columns.values()] == ["column 4 ('site')"]


def test_any_column_can_be_the_site(run_import):
    text = TEXT.replace("site", "room")
    assert Series.open(run_import(text).path).sites == {}
    assert Series.open(run_import(text, columns={"site": "room"}).path).sites == SITES


def test_sites_count_in_the_digest_only_where_there_are_some(run_import):
    def digest(text, **columns):
        return Series.open(run_import(text, columns=columns).path).digest

    bare = "".join(line.rpartition(",")[0] + "\n" for line in TEXT.splitlines())
    empty = bare.replace("\n", ",\n").replace("cpu,", "cpu,site")
    assert digest(bare) == digest(TEXT, **NO_SITES) == digest(empty)
    assert len({digest(bare), digest(TEXT), digest(TEXT.replace("west", "north"))}) == 3
    assert builtin_series().sites == {}


@pytest.mark.parametrize("between", [0, 200])
@pytest.mark.parametrize(
    ("line", "message"),
    [("b,300,5,north", "'b' is at two sites, 'west' and 'north'"), ("d,0,5,", "'d' has no site")],
)
def test_a_machine_needs_exactly_one_site(run_import, monkeypatch, line, message, between):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 500)
    text = TEXT + "a,0,10,east\n" * between + line
    with pytest.raises(TraceError, match=f"{message}.*site=@none"):
        run_import(text)
    assert not run_import(text, columns=NO_SITES).skipped


def test_a_selection_keeps_the_sites(run_import, tmp_path):
    series, part = Series.open(run_import(TEXT).path), tmp_path / "part.parquet"
    write_excerpt(part, series, Choice(("c", "b"), 0, 300), force=False, progress=lambda *_: None)
    assert Series.open(part).sites == {"b": "west", "c": "east"}
