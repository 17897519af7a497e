"""Queueing theory, and the waits that a run reports against its own table of jobs."""

import numpy as np
import pytest

from scripts import validate
from tests.cluster.pools import pool, stored
from tests.worlds import scenario


def test_erlang_c_as_tabulated():
    assert validate.erlang_c(1, 0.6) == pytest.approx(0.6)
    assert validate.erlang_c(2, 0.5) == pytest.approx(1 / 3)


def test_waits_match_erlang_c(tmp_path):
    rows = list(validate.erlang(tmp_path, tmp_path, jobs=400_000))
    assert [row.met for row in rows] == [True] * 3, rows


@pytest.mark.parametrize("order", ["fcfs", "easy", "sjf:backfill=any"])
def test_littles_law(order, tmp_path):
    """The queue is empty at both ends of the day, so the law is exact."""
    rng = np.random.default_rng(0)
    at, run, cores = np.sort(rng.integers(900, size=300)), *rng.integers(1, (20, 9), (300, 2)).T
    played = pool(tmp_path, [{"count": 2, "cores": 10}], at, run, cores)
    result, _, ticks = stored(played, order, tmp_path)
    assert result["wait_mean_s"] > 60
    assert ticks["waiting"].mean() == pytest.approx(300 / 86_400 * result["wait_mean_s"])
    assert ticks["held_cores"].mean() == pytest.approx(300 / 1440 * np.mean(run * cores))


def test_the_waits_are_those_of_all_episodes_jobs_together(tmp_path):
    result, jobs, _ = stored(scenario("batch", episode="2d"), "easy", tmp_path, episodes=3)
    waits_s, runs_s = jobs["start_s"] - jobs["arrival_s"], jobs["end_s"] - jobs["start_s"]
    expected = {f"wait_p{pct}_s": np.percentile(waits_s, pct) for pct in (50, 95, 99)}
    expected |= {"wait_max_s": waits_s.max(), "wait_mean_s": waits_s.mean()}
    expected["slowdown"] = np.maximum(1, (waits_s + runs_s) / np.maximum(runs_s, 10)).mean()
    expected["late_share"] = np.mean(waits_s > 0)
    assert expected["wait_p95_s"] > 0
    assert {name: result[name] for name in expected} == pytest.approx(expected)
