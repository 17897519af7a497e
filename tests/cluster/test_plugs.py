"""Orders and placements as `-p` takes them: joined by +, a user's own, tuned and swept."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from dcsim import UserError
from dcsim.api import compare, load_policy, simulate, sweep, tune
from dcsim.model.accounting import digest
from tests.cluster.cases import as_written, random_case, scenario_of, start
from tests.cluster.pools import pool, starts
from tests.worlds import BRIEF_SEARCH, scenario

PLUGS = """
import numpy as np

class Shortest:
    def key(self, jobs):
        return jobs.estimate_s

class Aging:
    ranges = {"weight": (0, 10)}
    def __init__(self, weight=5):
        self.weight = weight
    def key(self, jobs):
        return jobs.estimate_s - self.weight * jobs.waited_s

class First:
    def score(self, job, machines):
        return -machines.number

class Telling:
    def key(self, jobs):
        raise ValueError({name: values.tolist() for name, values in vars(jobs).items()})

class TellingScore:
    def score(self, job, machines):
        if job.cores == 1:
            raise ValueError({name: values.tolist() for name, values in vars(machines).items()})
        return -machines.number

class OneNumber:
    def key(self, jobs):
        return 1

class Unknown:
    def score(self, job, machines):
        return np.nan * machines.cores

class Words:
    def key(self, jobs):
        return ["soon"] * len(jobs.cores)

class Misspelt:
    def score(self, job, machines):
        return machines.free_core

class Both(Shortest, First):
    pass
"""
SMALL_BATCH = {"episode": "1d", "warmup": "0s", "arrivals__load": 1.5, "search": BRIEF_SEARCH}
SMALL_PACKING = {
    "sites__inventory": [{"count": 10, "cores": 96, "memory_gib": 384, "gpus": 8}],
    "search": BRIEF_SEARCH,
}


@pytest.fixture(autouse=True)
def _plugs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("plugs.py").write_text(PLUGS)


@pytest.mark.parametrize("seed", range(0, 15, 3))
def test_own_plugs_that_copy_built_in_ones_give_their_digest(seed, tmp_path):
    case = replace(random_case(seed), order="sjf", placement="first-fit")
    played, digests = scenario_of(case, tmp_path), set()
    for plugs in (case.plugs, f"plugs.py:Shortest:backfill={case.backfill}+plugs.py:First"):
        batch = start(case, played, policy := as_written(case, played, plugs))
        batch.run(policy)
        digests.add(digest(batch.tally()[0]))
    assert len(digests) == 1


def test_a_key_is_asked_anew_as_jobs_wait(tmp_path):
    played = pool(tmp_path, [{"cores": 1}], [0, 1, 9], [10, 8, 2], 1)
    assert starts(played, "plugs.py:Aging:weight=0") == [0, 12, 10]
    assert starts(played, "plugs.py:Aging:weight=1") == [0, 10, 18]


def test_what_a_key_and_a_score_are_shown(tmp_path):
    machines = [{"cores": 8, "memory_gib": 32, "gpus": 4}, {"cores": 4, "memory_gib": 16}]
    jobs = {"memory_gib": [10, 2], "gpus": [0.25, 0], "priority": [1, 2], "estimate_s": [90, 600]}
    played = pool(tmp_path, machines, [0.5, 1], 5, [3, 1], {"arrivals.slack": "1h"}, **jobs)
    waiting = {"cores": [3.0, 1.0], "memory": [10.0, 2.0], "gpus": [0.25, 0.0], "pieces": [1, 1]}
    waiting |= {"estimate_s": [120, 600], "waited_s": [30, 0], "slack_s": [3540, 3600]}
    waiting |= {"priority": [1.0, 2.0], "origin": [0, 0], "evictions": [0, 0]}
    with pytest.raises(UserError, match=re.escape(str(waiting))):
        simulate(played, "plugs.py:Telling")
    free = {"number": [0, 1], "cores": [8.0, 4.0], "gpus": [4, 0], "free_cores": [5.0, 4.0]}
    free |= {"free_memory": [22.0, 16.0], "free_gpus": [3.75, 0.0], "whole_gpus": [3, 0]}
    with pytest.raises(UserError, match=re.escape(str(free | {"best_share": [0.75, 0.0]}))):
        simulate(played, "plugs.py:TellingScore")


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (
            "plugs.py:OneNumber",
            r"key returned shape \(\). Return a number for each of the \d+ wait",
        ),
        ("plugs.py:Unknown", "score returned NaN. Return a number for each of the 1 machine"),
        ("plugs.py:Words", "plugs.py.*'soon'"),
        ("plugs.py:Misspelt", r"plugs.py.*line \d+.*free_core"),
        ("plugs.py:Both", "both key and score"),
        ("plugs.py:Aging:backfill=some", "one backfill out of none, easy, any"),
        ("plugs.py:Aging:height=2", "height"),
        ("plugs.py:First:backfill=easy", "backfill"),
        ("sjf+easy", "more than one order"),
        ("best-fit+plugs.py:First", "more than one placement"),
        ("local+overflow", "more than one route"),
        ("sjf:backfill=some", "is no order"),
        ("easy:backfill=any", "is no order"),
        ("best-fit:weight=1", "weight"),
        ("local+best-fitt", "best-fit"),
        ("sjf+", "empty part"),
        ("fgd", "needs machines and jobs that have some"),
        ("greenest-hour", r"needs the config's \[energy\] table"),
    ],
)
def test_a_mistake_in_a_policy_is_named(policy, message):
    with pytest.raises(UserError, match=f"(?s){message}"):
        simulate(scenario("batch", **SMALL_BATCH), policy, episodes=1)


@pytest.mark.parametrize(
    ("preset", "policy", "message"),
    [("regions", "sjf", "orders a queue"), ("thesis", "best-fit", "these are instant")],
)
def test_a_plug_needs_its_kind_of_service(preset, policy, message):
    with pytest.raises(UserError, match=message):
        load_policy(policy, scenario(preset))


def test_parts_come_in_any_order_and_the_config_gives_the_rest():
    def run(policy, **changes):
        played = scenario("batch", **SMALL_BATCH, sites__machines=3, **changes)
        return simulate(played, policy, episodes=1)["digest"]

    whole = run("local+sjf:backfill=any+worst-fit")
    assert run("worst-fit + sjf:backfill=any") == whole
    assert run("sjf:backfill=any", service__placement="worst-fit") == whole
    assert run("local", service__placement="worst-fit", service__order="sjf:backfill=any") == whole
    assert whole not in (run("sjf+worst-fit"), run("sjf:backfill=any"))
    assert run("easy") == run("fcfs:backfill=easy") != run("fcfs")


@pytest.mark.parametrize(
    ("preset", "changes", "policy", "fitted"),
    [
        (
            "batch",
            SMALL_BATCH,
            "plugs.py:Aging:backfill=easy",
            r"backfill=easy.*weight=|weight=.*easy",
        ),
        ("packing", SMALL_PACKING, "value-fit:usable=1", r"(?=.*usable=1\b).*all_whole="),
    ],
)
def test_tuning_gives_a_policy_that_runs(preset, changes, policy, fitted):
    played = scenario(preset, **changes)
    tuned = tune(played, policy)["policy"]
    assert re.search(fitted, tuned)
    (row,) = compare(played, [f"mine={tuned}"], episodes=2, out="both")["policies"]
    assert row["reward"] == simulate(played, tuned, episodes=2, out="one")["reward"] != 0


def test_a_sweep_plays_each_plug_at_each_point():
    played, policies = scenario("batch", **SMALL_BATCH), ["fcfs", "plugs.py:Aging:weight=0"]
    result = sweep(played, {"sites.cores": [100, 128]}, policies, episodes=2)
    rewards = [
        simulate(scenario("batch", **SMALL_BATCH, sites__cores=cores), order, episodes=2)["reward"]
        for cores in (100, 128)
        for order in ("fcfs", "sjf")
    ]
    assert [point["reward"] for point in result["points"]] == pytest.approx(rewards)
