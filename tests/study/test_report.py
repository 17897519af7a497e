import base64
import csv
import html
import json
import re
import shlex
import shutil
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dcsim import compare, simulate
from dcsim.report import curves, differences, exports, sites
from dcsim.report.events import write_events
from dcsim.report.page import write_report
from dcsim.report.tables import Table
from dcsim.study.results import stored_result
from tests.worlds import BRIEF_LEARNING, BRIEF_SEARCH, scenario

BRIEF = {"tick": "10m", "sites__count": 2, "learning": BRIEF_LEARNING, "search": BRIEF_SEARCH}
AWKWARD = r"=1+1 <b>$\x^$ a|_*b*_ &%"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    out = tmp_path_factory.mktemp("report") / "study"
    compare(
        scenario("regions", **BRIEF), ["overflow", "local", "ssd"], episodes=4, seeds=1, out=out
    )
    return out


def result_of(folder):
    return json.loads((folder / "run.json").read_text())["result"]


def page_of(folder):
    return (folder / "report.html").read_text("utf-8")


def words_in(svg):
    return [text.text for text in ElementTree.parse(svg).iterfind(".//{*}text")]


def test_the_page_holds_the_verdict_and_every_figure_and_needs_nothing_else(study):
    page = page_of(study)
    assert f"<h1>{result_of(study)['verdict']}</h1>" in page
    assert "<script" not in page
    assert all(link.startswith(("data:", "#")) for link in re.findall('(?:src|href)="(.*?)"', page))
    shown = [base64.b64decode(data) for data in re.findall('src="[^,]*,(.*?)"', page)]
    names = ("differences", "learning", "load", "offloads")
    assert shown == [(study / "report" / f"{name}.svg").read_bytes() for name in names]
    assert all((study / "report" / f"{n}.pdf").read_bytes().startswith(b"%PDF") for n in names)
    assert "No job is offloaded under local." in page


def test_csv_holds_the_unrounded_numbers(study):
    table = pd.read_csv(study / "report/results.csv")
    rows = result_of(study)["policies"]
    assert table["reward"].tolist() == pytest.approx([row["reward"] for row in rows], rel=1e-12)
    intervals = table[["vs_baseline_low", "vs_baseline_high"]]
    np.testing.assert_allclose(intervals, [row["vs_baseline_ci"] for row in rows], rtol=1e-12)
    days = pd.read_csv(study / "report/days.csv").groupby("policy")["vs_baseline"].mean()
    assert days["local"] == pytest.approx(rows[1]["vs_baseline"])


def test_differences_are_drawn_as_shares_of_the_baseline_overall_and_by_day(study):
    days = [{"day": "1", "mean": 5, "ci": [-2, 12]}, {"day": "2", "mean": 15, "ci": [10, 20]}]
    gain = {"mean": 200, "ci": [0, 0], "vs_baseline": 10, "vs_baseline_ci": [4, 16]}
    stored = result_of(study)
    row = stored["policies"][0] | {"metrics": {"reward": gain}, "by_day": days}
    rows = [row | {"name": name} for name in "ab"]
    result = stored_result("compare", stored | {"baseline": "a", "policies": rows})
    overall, _, daily, _ = differences.difference_chart(result).figure.axes[0].collections
    assert [line[:, 0].tolist() for line in overall.get_segments()] == [[0.02, 0.08]]
    assert [line[:, 0].tolist() for line in daily.get_segments()] == [[-0.01, 0.06], [0.05, 0.1]]


def test_the_stated_quality_and_the_stage_switch_are_marked(study):
    curve = pd.read_parquet(study / "learning.parquet").assign(quality=0.5)
    chart = curves.study_chart(curve, result_of(study)["quality"])
    assert [0.8, 0.8] in [list(line.get_ydata()) for line in chart.figure.axes[0].lines]
    (mark,) = (line for line in chart.figure.axes[0].lines if line.get_marker() == "o")
    assert mark.get_xydata().tolist() == [[BRIEF_LEARNING["stage1_episodes"], 0.5]]


def test_learners_share_one_axis_of_episodes_in_a_papers_column(study):
    curve = pd.read_parquet(study / "learning.parquet").assign(quality=0.5, stage=1)
    long = curve.assign(policy="_long", episode=curve["episode"] * 100)
    figure = curves.study_chart(pd.concat([curve, long]), "80%").figure
    (axes,) = figure.axes
    assert [max(line.get_xdata()) for line in axes.lines[:2]] == [8, 800]
    assert [text.get_text() for text in figure.legends[0].texts] == ["ssd", "_long"]
    assert (axes.get_xscale(), figure.get_figwidth()) == ("symlog", 3.4)


def test_offloads_run_from_row_to_column_without_the_jobs_that_stay():
    axes = sites.flow_chart({"a": np.array([[900.0, 12], [0, 800]])}, ["x", "y"]).figure.axes[0]
    assert {t.get_position(): t.get_text() for t in axes.texts} == {(1, 0): "12", (0, 1): "0"}


@pytest.mark.parametrize("count", [2, 64])
def test_jobs_are_drawn_on_top_of_their_own_sites_background(count):
    site, time_s = np.indices((count, 3)).reshape(2, -1)
    load = pd.DataFrame({"site": site, "time_s": time_s, "background_share": site / 100})
    plots = sites.load_chart(
        {"a": load.assign(held_share=time_s / 10)},
        [f"site {n}" for n in range(load["site"].nunique())],
    ).figure.axes
    drawn = plots[1].lines[-1].get_ydata() if count == 2 else plots[1].images[0].get_array()[1]
    assert drawn.tolist() == pytest.approx([0.01, 0.11, 0.21])


def test_a_policys_name_stays_text_everywhere(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(study / "runs/ssd-0", AWKWARD)
    compare(scenario("regions", **BRIEF), ["local", AWKWARD], episodes=2, seeds=1, out="out")
    page, files = page_of(tmp_path / "out"), tmp_path / "out/report"
    assert "<b>" not in page
    assert html.escape(AWKWARD) in page
    assert AWKWARD in shlex.split(html.unescape(re.search("<pre>(dcsim .*)</pre>", page)[1]))
    assert AWKWARD in words_in(files / "differences.svg")
    assert list(csv.reader((files / "results.csv").read_text().splitlines()))[2][0] == "'" + AWKWARD
    markdown = MarkdownIt().enable("table").render((files / "results.md").read_text())
    assert f"<td>{html.escape(AWKWARD)}</td>" in markdown


def test_latex_escapes_names_and_sets_minus_signs():
    table = Table("t", ["policy", "x"], [[r"[a]--$\_", "-1.5% (-2 to +1) ~"]], "5% & more")
    latex = exports.as_latex(table)
    assert r"{[}a]-{}-\$\textbackslash{}\_ & $-$1.5\% ($-$2 to +1) $\sim$ \\" in latex
    assert r"\caption{5\% \& more}" in latex


def test_the_pages_command_gives_the_pages_hashes(dcsim, study, tmp_path, monkeypatch):
    run = shutil.copytree(study / "runs/ssd-0", tmp_path / "run")
    monkeypatch.chdir(run)
    page = write_report(run).read_text("utf-8")
    command = shlex.split(html.unescape(re.search("<pre>dcsim (.*)</pre>", page)[1]))
    assert dcsim.json(*command, "--runtime", "inline")["digest"] in page
    assert (run / "rerun/episodes.parquet").read_bytes() == (run / "episodes.parquet").read_bytes()


def test_drawing_neither_follows_nor_changes_the_callers_matplotlib(tmp_path):
    simulate(scenario("thesis"), "local", episodes=1, out=tmp_path)
    plain = write_report(tmp_path).read_bytes()
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        before = matplotlib.rcParams.copy()
        assert write_report(tmp_path).read_bytes() == plain
        assert matplotlib.rcParams.copy() == before


def test_a_new_report_removes_the_last_ones_files_and_no_others(dcsim, study, tmp_path):
    out = shutil.copytree(study, tmp_path / "out")
    (out / "report/mine.svg").write_text("mine")
    result = simulate(scenario("thesis"), "local", episodes=2, out=out, force=True)
    assert dcsim("report", out).stdout.strip() == str(out / "report.html")
    assert {path.stem for path in (out / "report").glob("[!.]*")} == {"results", "load", "mine"}
    assert f"local earns {result['reward']:,.2f} an episode (95% interval" in page_of(out)
    assert "nothing was trained" in dcsim.error("report", out, "--tensorboard")


@pytest.mark.parametrize("inner", [".", "runs/ssd-0"])
def test_tensorboard_reads_the_learning_curve(study, tmp_path, inner):
    out = shutil.copytree(study / inner, tmp_path / "out")
    events = EventAccumulator(str(write_events(out) / "ssd-0")).Reload()
    logged, curve = events.Scalars("validation_reward"), pd.read_parquet(out / "learning.parquet")
    assert [event.step for event in logged] == curve["episode"].tolist()
    assert [event.value for event in logged] == pytest.approx(curve["validation_reward"].tolist())


def test_what_is_missing_is_named(dcsim, study, tmp_path, monkeypatch):
    assert "holds no finished run" in dcsim.error("report", tmp_path)
    out = shutil.copytree(study, tmp_path / "out")
    (out / "load.parquet").write_text("cut short")
    assert "load.parquet is missing or damaged" in dcsim.error("report", out)
    monkeypatch.setitem(sys.modules, "tensorboard.compat.proto.event_pb2", None)
    assert "pip install 'dcsim[tensorboard]'" in dcsim.error("report", out, "--tensorboard")
