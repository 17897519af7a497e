"""Any metric can rank a study, whose rows may be labelled, objects or variants of a learner."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dcsim as api
from dcsim.study.statistics import estimate
from tests.worlds import scenario

ENERGY = {"idle_w": 100, "peak_w": 300, "carbon": [600, 50]}


class Counting:
    """Plays `local`, and keeps what it saw where its copies all reach it."""

    def __init__(self, note):
        self.note = note

    def act(self, obs):
        self.note(obs)
        return np.zeros(len(obs), int)


def test_a_metric_has_the_paired_interval_of_the_stored_episodes(tmp_path):
    made = scenario(
        "regions", episode="2h", trace__span="busiest", sites__shift="0s", energy=ENERGY
    )
    result = api.compare(made, ["overflow", "greenest"], episodes=12, metric="co2_kg", out=tmp_path)
    episodes = pd.read_parquet(tmp_path / "episodes.parquet")
    own = episodes.groupby(["policy", "episode"])[
        ["co2_kg", "work_served", "overload", "work_arrived"]
    ].sum()
    paired = stats.ttest_rel(own.co2_kg["greenest"], own.co2_kg["overflow"]).confidence_interval()
    metrics = result["policies"][1]["metrics"]
    assert metrics["co2_kg"]["vs_baseline_ci"] == pytest.approx(list(paired))
    sums = own.loc["greenest"].sum()
    assert metrics["served_share"]["mean"] == pytest.approx(
        (sums.work_served - sums.overload) / sums.work_arrived
    )
    assert paired.high < 0
    assert metrics["served_share"]["vs_baseline"] < 0
    assert result["verdict"].startswith("greenest's lower co2_kg is no saving")
    assert "co2_kg_low" in (tmp_path / "report" / "results.csv").read_text()


def test_a_saving_from_doing_less_work_is_called_one():
    class Refusing:
        def act(self, obs):
            return obs.reject

    made = scenario("regions", episode="2h", energy=ENERGY)
    result = api.compare(made, ["local", Refusing()], episodes=4, metric="kwh")
    assert "beats" not in result["verdict"]
    assert "lower kwh is no saving, as it serves less of the work: 0.00%" in result["verdict"]


@pytest.mark.parametrize(("metric", "why"), [("co2_kg", "energy"), ("work_arrived", "use one of")])
def test_a_metric_that_cant_rank_is_refused(metric, why):
    with pytest.raises(api.UserError, match=why):
        api.compare(scenario("regions", episode="2h"), ["local"], metric=metric)


def test_a_label_given_twice_makes_the_seeds_of_one_row():
    made, policies = scenario("regions", episode="2h"), ["local", "overflow", "nearest"]
    apart = api.compare(made, policies, episodes=4)["policies"]
    joined = api.compare(made, ["local", "both=overflow", "both=nearest"], episodes=4)["policies"]
    assert [row["name"] for row in joined] == ["local", "both"]
    assert joined[1]["reward_by_seed"] == pytest.approx([row["reward"] for row in apart[1:]])
    assert joined[1]["interval_covers"] == "arrivals, 2 seeds"


def test_rows_with_other_numbers_of_seeds_cover_their_difference():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(600):
        episodes = rng.normal(size=20)
        own, theirs = (
            episodes + rng.normal(size=(n, 1)) + rng.normal(size=(n, 20)) for n in (5, 7)
        )
        gain = estimate(own, np.zeros(20), theirs)
        covered += gain.low <= 0 <= gain.high
    assert 0.93 <= covered / 600 <= 0.99


def test_an_object_sees_each_episode_and_what_is_legal():
    seen, made = [], scenario("regions", episode="2h")
    result = api.simulate(made, Counting(lambda obs: seen.append(obs)), episodes=3)
    assert result["digest"] == api.simulate(made, "local", episodes=3)["digest"]
    assert set(np.concatenate([obs.episode for obs in seen])) == {0, 1, 2}
    legal = np.concatenate([obs.legal for obs in seen])
    assert legal[:, -1].all()
    assert np.array_equal(legal[:, :-1], np.concatenate([o.room >= o.cores[:, None] for o in seen]))
    with pytest.raises(api.UserError, match="stays in this process"):
        api.simulate(made, Counting(print), runtime="processes")


def test_a_learners_own_settings_are_those_of_the_config(tmp_path):
    brief = {"episodes": 4, "stage1_episodes": 2, "updates_per_episode": 5}
    own = api.train(
        scenario("thesis", learning=brief), "dqn:rate=0.02", tmp_path / "a", report=False
    )
    configured = scenario("thesis", learning=brief | {"rate": 0.02})
    assert own["digest"] == api.train(configured, "dqn", tmp_path / "b", report=False)["digest"]
    assert api.load_scenario(tmp_path / "a" / "config.toml").config.learning.rate == 0.02
    with pytest.raises(api.UserError, match=r"Did you mean learning\.rate"):
        api.train(configured, "dqn:rat=1", tmp_path / "c")


@pytest.mark.parametrize(
    ("policies", "baseline", "why"),
    [
        (["local=overflow", "local"], None, "both a label and a policy"),
        (["local", "local=overflow"], None, "both a label and a policy"),
        (["x=overflow"], "x=local", "label of another row"),
        (["x=mine.py:Mine", "x=./mine.py:Mine"], None, "give each once"),
        ({"x": [Counting(len)] * 2}, None, "give each once"),
    ],
)
def test_no_row_is_dropped_merged_or_padded(policies, baseline, why, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text("class Mine:\n    def act(self, obs):\n        return 0")
    with pytest.raises(api.UserError, match=why):
        api.compare(scenario("regions", episode="2h"), policies, episodes=2, baseline=baseline)


def test_nothing_falls_by_more_than_all_of_it():
    result = api.compare(scenario("batch"), ["fcfs", "sjf"], episodes=6, metric="slowdown")
    baseline, own = (row["metrics"]["slowdown"] for row in result["policies"])
    assert own["vs_baseline_ci"][0] < -baseline["mean"]
    assert "interval -100.00% to" in result["verdict"]
