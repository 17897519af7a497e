import numpy as np
import pytest

import dcsim
from dcsim.model import bound
from dcsim.model.simulator import Simulator
from dcsim.scenario.streams import Purpose
from dcsim.study.statistics import estimate
from tests.worlds import (
    BRIEF_LEARNING,
    BRIEF_SEARCH,
    Scripted,
    held_out,
    leaving,
    scenario,
    write_series,
)

BRIEF = {"episode": "2h", "learning": BRIEF_LEARNING, "search": BRIEF_SEARCH}


def rows(result):
    return {row["name"]: row for row in result["policies"]}


def test_a_policy_against_itself_differs_by_exactly_zero():
    policies = ["reserve:margin=0,remote_margin=0,high_remote_margin=0", "overflow", "local"]
    result = dcsim.compare(scenario("regions", **BRIEF), policies, episodes=24)
    same = rows(result)["overflow"]
    assert (same["vs_baseline"], same["vs_baseline_ci"], same["detectable"]) == (0, [0, 0], False)
    assert [day["ci"] for day in same["by_day"]] == [[0, 0], [0, 0]]
    assert "no detectable difference between overflow and reserve" in result["verdict"]
    assert rows(result)["local"]["vs_baseline_ci"][1] < 0
    assert result["bound"] > same["reward"]


def test_intervals_cover_the_simulators_own_long_run_mean():
    regions = scenario("regions", tick="10m", arrivals__duration="2h")
    batch = Simulator(regions).start(held_out(4000))
    batch.run(dcsim.load_policy("overflow", regions))
    rewards = batch.tally()[0]["reward"].sum(axis=1)
    studies = [estimate(part[None], np.arange(10) % 2) for part in rewards.reshape(400, 10)]
    assert 0.92 < np.mean([s.low <= rewards.mean() <= s.high for s in studies]) < 0.98


def test_nothing_from_the_test_span_reaches_training(tmp_path):
    cpu_pct = np.random.default_rng(0).uniform(20, 60, (4, 3 * 288))
    cpu_pct[:, 572:578] = np.nan  # a gap across the boundary, which must be filled from before it
    changed = cpu_pct.copy()
    changed[:, 578:] += 30
    outcomes = []
    for name, values in {"first": cpu_pct, "changed": changed}.items():
        trace = write_series(tmp_path / f"{name}.parquet", values)
        regions = scenario("regions", trace, **BRIEF | {"tick": "10m", "episode": "1d"})
        assert regions.span_s(Purpose.TEST) == (2 * 86_400, 3 * 86_400)
        out = tmp_path / name
        policies = ["reserve", "ssd", "independent", "dqn", "search"]
        result = dcsim.compare(regions, policies, episodes=2, seeds=1, out=out)
        weights = [file.read_bytes() for file in sorted(out.glob("runs/*/weights.safetensors"))]
        outcomes.append((weights, rows(result)["reserve"]["tuned"], rows(result)["ssd"]["reward"]))
    (weights, tuned, reward), (other_weights, other_tuned, other_reward) = outcomes
    assert len(weights) == 4
    assert (weights, tuned) == (other_weights, other_tuned)
    assert reward > other_reward


def test_finished_work_is_reused_only_for_the_same_config(tmp_path):
    regions, options = scenario("regions", **BRIEF), {"episodes": 4, "seeds": 2, "out": tmp_path}
    first = dcsim.compare(regions, ["reserve", "search"], **options)
    again = dcsim.compare(regions, ["reserve", "search", "local"], **options)
    assert (first["parts_reused"], again["parts_reused"]) == (0, 4 + 4 + 4)
    assert again["policies"][:2] == first["policies"]
    other = scenario("regions", links__cost=1, **BRIEF)
    with pytest.raises(dcsim.UserError, match="another config or trace"):
        dcsim.compare(other, ["local"], **options)
    assert dcsim.compare(other, ["local"], force=True, **options)["parts_reused"] == 0


def test_workers_give_the_result_of_one_process():
    regions = scenario("regions", **BRIEF)
    alone, shared = (
        dcsim.compare(regions, ["reserve", "ssd"], episodes=4, seeds=2, workers=workers)
        for workers in (1, 2)
    )
    for name in ("reserve", "ssd"):
        assert rows(alone)[name]["reward_by_seed"] == rows(shared)[name]["reward_by_seed"]
    assert len(set(rows(alone)["ssd"]["reward_by_seed"])) == 2


def test_a_run_is_refused_on_a_scenario_that_it_does_not_fit(tmp_path):
    dcsim.train(scenario("regions", **BRIEF), "search", tmp_path)
    with pytest.raises(dcsim.UserError, match=r"tick was \w+ and is now 2m"):
        dcsim.compare(scenario("regions", tick="2m"), [str(tmp_path)])
    with pytest.raises(dcsim.UserError, match="which this one would test it on"):
        dcsim.compare(scenario("regions", trace__test_days=4), [str(tmp_path)])


def test_the_bound_is_skipped_with_a_note_where_it_would_take_long():
    result = dcsim.compare(scenario("regions", sites__count=16), ["local"], episodes=2)
    assert result["bound"] is None
    assert "takes long" in result["bound_note"]


def test_the_bound_of_a_worked_example():
    changes = {"tick": "1h", "episode": "3h", "links__cost": 0.25, "service__overload_penalty": 9}
    simulator = Simulator(scenario("regions", sites__machines=[2, 1], **changes))
    simulator.arrivals = Scripted([(0, 0, 40, 2, 3), (0, 0, 40, 2, 1)])
    simulator.background = lambda purpose: leaving(simulator.scenario, [[25, 25, 20]])
    # At home, pooled: the first job and a quarter of the second. Half of the second goes away.
    assert bound.hindsight_bound(simulator, held_out(1)[0]) == pytest.approx(240 + 20 + 40 * 0.75)
