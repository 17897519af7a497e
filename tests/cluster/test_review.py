"""What a newcomer's own small files meet: the numbers, and what is said before them."""

import numpy as np
import pytest

from dcsim.errors import UserError
from dcsim.scenario.assumptions import assumptions
from dcsim.scenario.loading import load_scenario
from dcsim.study.sweep import parse_vary

PLAIN = [{"cores": 64, "count": 4, "idle_w": 100, "peak_w": 300}]


def notes(preset, overrides):
    return " ".join(assumptions(load_scenario(preset, overrides=overrides)))


def replay(dcsim, table, *settings):
    sets = (f"--set={each}" for each in (f"arrivals.table={table}", *settings))
    return dcsim.json("simulate", "batch", "-p", "fcfs", "--runtime", "inline", *sets)


def test_the_wait_for_a_tick_counts_against_the_slack(dcsim, log):
    table = log([0, 600], 7200)  # on one core, the second waits for 110 minutes
    for slack, late in {"109m": 0.5, "110m": 0}.items():
        result = replay(dcsim, table, "sites.cores=1", "tick=1h", f"arrivals.slack={slack}")
        assert (result["wait_max_s"], result["late_share"]) == (6600, late)


def test_a_job_that_starts_in_its_first_tick_is_not_late(dcsim, log):
    result = replay(dcsim, log([600], 60), "tick=1h")
    assert (result["wait_max_s"], result["late_share"]) == (3000, 0)
    assert "first tick never is" in " ".join(result["notes"])


def test_deadlines_that_nobody_could_meet_are_counted(log):
    table = log([10, 10, 10], 100, deadline_s=np.array([50.0, 200.0, 9000.0]))
    said = notes("batch", {"arrivals.table": table, "tick": "5m"})
    assert "2 tasks would be late even on an empty cluster. For 1 of them" in said
    assert "tick alone" not in notes("batch", {"arrivals.table": table})
    assert "deadlines are left out" in notes(
        "regions", {"arrivals.table": table, "arrivals.record": True}
    )


def test_batch_gives_each_site_of_a_log_a_pool(dcsim, log):
    result = replay(dcsim, log([0, 0, 0], 60, site=["a", "b", "b"]), "sites.cores=1")
    assert {site["name"]: site["wait_max_s"] for site in result["sites"]} == {"a": 0, "b": 60}


def test_a_record_of_one_day_is_never_said_to_be_held_out(log):
    own = {"arrivals.table": log([0, 600], 60)}
    with pytest.raises(UserError, match="use a longer one, or give the policy's parameters"):
        load_scenario("batch", overrides=own).check_training()
    said = notes("fleet", own | {"trace.span": "busiest"})
    assert "Nothing is held out" in said
    assert "Only the arrivals" not in said


def test_what_made_up_jobs_and_grids_become_on_own_machines_is_said():
    said = notes("fleet", {"sites.inventory": [PLAIN[0] | {"site": "oslo"}]})
    assert "No machine declares memory or GPUs" in said
    assert "They treat oslo as germany." in said


def test_a_queue_without_penalties_or_headroom_says_so():
    queued = {"service.kind": "queued"}
    chosen = queued | {"service.wait_penalty": 1, "service.headroom": 0.1}
    for sentence in ("Waiting costs no reward", "With no service.headroom"):
        assert sentence in notes("regions", queued)
        assert sentence not in notes("regions", chosen)


def test_an_own_reward_replaces_the_penalties(tmp_path):
    (file := tmp_path / "own.py").write_text("def reward(job):\n    return -1.0\n")
    said = notes("batch", {"problem.reward": f"{file}:reward"})
    assert "count only through its job.reward" in said
    assert "Overload" not in said


def test_errors_name_the_cure(log):
    with pytest.raises(UserError, match=r"inventory gives way to sites\.cores"):
        load_scenario("fleet", overrides={"sites.cores": 64})
    with pytest.raises(UserError, match="inventory without GPUs"):
        load_scenario("packing", overrides={"arrivals.table": log([0], 60)})


@pytest.mark.filterwarnings("error")
def test_a_job_without_gpus_ignores_their_model(log):
    table = log([0, 0], 60, gpus=np.array([0.0, 1.0]), gpu_models=["H100", "H100"])
    machines = [{"cores": 8, "gpus": 1, "gpu_model": "A100"}]
    said = notes("batch", {"arrivals.table": table, "sites.inventory": machines})
    assert "(rows 1, from 0)" in said


def test_added_machines_hold_a_job_that_is_too_large_for_the_fleet_of_today(dcsim, log):
    table = log([0, 86_400], 60, cores=100.0)
    assert replay(dcsim, table, "sites.cores=32", "sites.add=2")["jobs"]["lost"] == 2
    assert replay(dcsim, table, "sites.cores=32", "sites.add=3")["jobs"]["lost"] == 0
    sized = dcsim.json("capacity", "batch", f"--set=arrivals.table={table}", "--set=sites.cores=32")
    assert sized["policies"][0]["machines"] == 4


def test_a_sweep_takes_orders_with_backfilling():
    orders = ["sjf:backfill=any", "fcfs", "saf:backfill=easy", "edf:backfill=any"]
    text = "service.order=sjf:backfill=any,fcfs, saf:backfill=easy,'edf:backfill=any'"
    assert parse_vary(text) == ("service.order", orders)
