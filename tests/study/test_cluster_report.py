import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_hex

from dcsim.commands import compare
from dcsim.report import canvas, cluster_sentences, differences, schedule, waits
from dcsim.report.page import write_report
from dcsim.report.sentences import comparison_verdict
from dcsim.report.tables import Table
from dcsim.study.results import stored_result
from tests.worlds import scenario

# On 4 cores, fcfs starts these at 0, 3600 and 7200 s, and easy slips the third in at once.
# The last never fits.
JOBS = "submit,duration,cores,memory_gib\n0,3600,3,1\n0,3600,4,1\n0,600,1,1\n0,60,9,1\n"
SMALL_PACKING = ("--set", "sites.inventory=[{count=4,cores=96,memory_gib=384,gpus=8}]")


@pytest.fixture(scope="module")
def config(dcsim, tmp_path_factory):
    folder = tmp_path_factory.mktemp("queue")
    (folder / "jobs.csv").write_text(JOBS)
    dcsim("trace", "jobs", folder / "jobs.csv", "-o", folder / "jobs.parquet")
    (folder / "pool.toml").write_text(
        'tick = "1s"\n[sites]\ninventory = [{cores = 4, memory_gib = 8}]\n'
        '[background]\nsource = "none"\n[arrivals]\ntable = "jobs.parquet"\n'
        '[service]\nkind = "queued"\nwait_penalty = 1\n'
    )
    return folder / "pool.toml"


@pytest.fixture(scope="module")
def simulated(dcsim, config):
    out = config.with_name("simulated")
    return out, dcsim("simulate", config, "-p", "fcfs", "--runtime", "inline", "-o", out).stdout


@pytest.fixture(scope="module")
def compared(dcsim, config):
    out, policies = config.with_name("compared"), ("-p", "fcfs", "-p", "easy")
    printed = dcsim("compare", config, *policies, "--workers", 1, "-o", out).stdout
    return out, printed


def result_of(folder):
    record = json.loads((folder / "run.json").read_text())
    return stored_result(record["kind"], record["result"])


def test_a_queued_verdict_gives_the_waits_and_the_jobs_that_never_fit(simulated):
    out, printed = simulated
    assert printed.startswith(
        "1 of 4 jobs could never fit and did not run. Under fcfs the mean wait is 60.0 min and "
        "the p95 wait 1.9 h. The jobs' mean slowdown is 5.33, and 66.7% are late."
    )
    assert pd.read_csv(out / "report/results.csv")[["site", "wait_mean_s"]].values.tolist() == [
        ["total", 3600]
    ]
    assert "offload" not in (out / "report.html").read_text().partition("Reproduce it</h2>")[0]


def test_a_small_run_stores_its_waits_and_its_jobs_and_is_drawn_from_them(simulated, config):
    out, _ = simulated
    stored = pd.read_parquet(out / "waits.parquet")
    assert stored[["wait_s", "jobs"]].values.tolist() == [[0, 1], [3600, 1], [7200, 1]]
    jobs = pd.read_parquet(out / "schedule.parquet")
    assert jobs["start_s"].dropna().tolist() == [0, 3600, 7200]
    (boxes,) = schedule.schedule_charts(jobs, ["pool"])[0].figure.axes[0].collections
    sizes = [np.ptp(path.vertices, axis=0).tolist() for path in boxes.get_paths()]
    assert sizes == [[60, 3], [60, 4], [10, 1]]  # in minutes and cores
    drawn = {file.stem for file in (out / "report").glob("*.svg")}
    assert drawn == {"waits", "queues", "load", "memory", "schedule"}

    page = (out / "report.html").read_bytes()
    table = config.with_name("jobs.parquet")
    away = table.rename(table.with_name("away"))
    try:
        assert write_report(out).read_bytes() == page
    finally:
        away.rename(table)


def test_less_waiting_is_a_gain_in_a_negative_reward(compared):
    _, printed = compared
    assert "25.0% of the jobs could never fit" in printed
    assert ": +66.67% (95% interval" in printed  # from -3 to -1
    assert "Under easy: mean wait 20.0 min against 60.0 min" in printed
    assert max(len(line) for line in printed.splitlines() if "  " in line) <= 100


def test_all_policies_waits_share_an_axis(compared):
    stored = pd.read_parquet(compared[0] / "waits.parquet")
    curves = dict(list(stored.groupby("policy")))
    lines = waits.wait_chart(curves).figure.axes[0].lines
    assert lines[0].get_xdata()[1:3].tolist() == [3600, 7200]
    longer = {line.get_label().strip(): line.get_ydata()[:3] for line in lines}
    np.testing.assert_allclose(longer["fcfs"], [2 / 3, 1 / 3, 0])
    np.testing.assert_allclose(longer["easy"], [1 / 3, 0, 0])


@pytest.mark.parametrize(
    ("metric", "written", "size"),
    [
        ("reward", "{:+.2%}", None),
        ("wait_mean_s", "{:+.1f} h", 3600),
        ("late_share", "{:+.2f} points", 0.01),
    ],
)
def test_the_verdict_and_the_figure_follow_the_metric(metric, written, size):
    busy = scenario("batch", episode="7d", arrivals__load=0.9)
    result = compare(busy, ["fcfs", "easy"], episodes=8, metric=metric)
    theirs, own = (row.totals[metric] for row in result.policies)
    difference = (own - theirs) / (size or -theirs)
    verdict = comparison_verdict(result)
    assert verdict.startswith("easy beats fcfs on ")
    assert f": {written.format(difference)} (95%" in verdict
    dot = differences.difference_chart(result).figure.axes[0].collections[1]
    assert dot.get_offsets()[0, 0] == pytest.approx(difference)
    assert to_hex(dot.get_facecolor()[0]) == canvas.BLUE


def test_a_verdict_says_under_which_policies_jobs_are_stranded(compared):
    result = result_of(compared[0])
    fcfs, easy = result.policies
    rows = {"fcfs": fcfs.model_copy(update={"stranded": 2.0}), "easy": easy}
    assert cluster_sentences.troubles(result, rows)[1] == (
        "2 jobs over the span could end only once the services were taken off, and count as "
        "stranded under fcfs."
    )


def test_a_packing_leads_with_the_gpus_and_has_no_load_curve(dcsim, tmp_path):
    options = ("-p", "best-fit", "--episodes", 1, "--runtime", "inline", "--decisions")
    printed = dcsim("simulate", "packing", *SMALL_PACKING, *options, "-o", tmp_path).stdout
    jobs = pd.read_parquet(tmp_path / "decisions.parquet")
    placed = jobs["gpus"][jobs["outcome"] == "local"].sum()
    assert printed.startswith(f"best-fit allocates {placed / 32:.2%} of the GPUs")
    assert [file.stem for file in (tmp_path / "report").glob("*.svg")] == ["resources"]


def test_a_sweep_gives_waits_as_times(dcsim, config, tmp_path):
    options = ("-p", "fcfs", "-p", "easy", "--metric", "wait_mean_s", "--workers", 1)
    printed = dcsim("sweep", config, "--vary", "sites.add=0,2", *options, "-o", tmp_path).stdout
    assert "-40.0 min" in printed
    assert "Under fcfs: mean wait 60.0 min at sites.add = 0, and " in printed
    assert "Mean wait against fcfs" in (tmp_path / "report/curves.svg").read_text()


def test_a_wide_table_comes_in_parts_that_each_name_their_rows():
    table = Table("t", ["key", "a", "b", "c"], [["row", "1" * 46, "2" * 47, "3"]], "", keys=1)
    assert [part.header for part in table.parts(100)] == [("key", "a", "b"), ("key", "c")]
    assert [part.header for part in table.parts(99)] == [("key", "a"), ("key", "b", "c")]


@given(st.lists(st.tuples(*[st.integers(1, 9)] * 3), min_size=1, max_size=20))
def test_the_boxes_of_a_gantt_chart_have_their_jobs_sizes_and_never_overlap(jobs):
    starts, lengths, sizes = np.transpose(jobs)
    ends = starts + lengths
    bands = list(schedule.stacked(starts, ends, sizes))
    heights = np.bincount([job for job, _ in bands], [high - low for _, (low, high) in bands])
    assert heights.tolist() == sizes.tolist()
    peak = max(sizes[(starts <= time) & (time < ends)].sum() for time in starts)
    assert max(high for _, (_, high) in bands) == peak
    for (one, (low, high)), (other, (bottom, top)) in combinations(bands, 2):
        apart = ends[one] <= starts[other] or ends[other] <= starts[one]
        assert apart or high <= bottom or top <= low
