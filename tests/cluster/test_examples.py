"""Cases small enough to work out by hand."""

import numpy as np
import pandas as pd
import pytest

from dcsim.api import load_policy, simulate
from dcsim.model.metrics import METRICS
from dcsim.model.simulator import Simulator
from tests.cluster.cases import START_S
from tests.cluster.pools import play, pool, starts, stored
from tests.worlds import Actions, held_out, scenario

TEN_CORES = [{"cores": 10}]
SERVICES = {"background.source": "trace"}


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ("fcfs", [0, 10, 15, 15, 15, 15]),
        ("easy", [0, 10, 15, 0, 15, 0]),
        ("fcfs:backfill=any", [0, 50, 0, 10, 10, 0]),
    ],
)
def test_backfilling(order, expected, tmp_path):
    """Job 1 needs 8 cores at minute 10, which leaves 2 for job 3. Job 5 is over by then."""
    jobs = {"run": [10, 5, 50, 40, 40, 10], "cores": [6, 8, 3, 2, 2, 1]}
    assert starts(pool(tmp_path, TEN_CORES, [0] * 6, **jobs), order) == expected


def test_easy_goes_by_the_estimates(tmp_path):
    jobs = {"at": [0, 0, 0], "run": [10, 5, 2], "cores": [6, 10, 4]}
    for estimate, expected in ((10, [0, 10, 0]), (11, [0, 10, 15])):
        played = pool(tmp_path, TEN_CORES, **jobs, estimate_s=[600, 300, 60 * estimate])
        assert starts(played, "easy") == expected


def test_easy_keeps_the_machine_that_the_head_needs(tmp_path):
    """Job 2 needs all of machine 0 at minute 10, so job 3 can start now only on machine 1."""
    machines = [{"cores": 8}, {"cores": 8}]
    played = pool(tmp_path, machines, [0] * 4, run=[10, 90, 5, 50], cores=[5, 6, 8, 2])
    assert starts(played, "easy+first-fit") == [0, 0, 10, 10]
    assert starts(played, "easy+best-fit") == [0, 0, 10, 0]


@pytest.mark.parametrize(
    ("spare", "evicted"), [(6, [0, 0, 1, 0]), (4, [1, 0, 1, 0]), (2, [1, 0, 1, 1])]
)
def test_the_lowest_priority_and_then_the_newest_is_evicted(spare, evicted, tmp_path):
    played = pool(tmp_path, TEN_CORES, [0, 1, 2, 3], 20, 2, SERVICES, priority=[1, 2, 1, 2])
    batch = play(played, "fcfs", [[10]] * 5 + [[spare]] + [[10]] * 99)
    assert batch.own_jobs["evictions"].tolist() == evicted
    assert batch.own_jobs["start"].tolist() == np.where(evicted, 6, range(4)).tolist()
    assert METRICS["wasted"].total(batch.tally()[0]) == pytest.approx(
        2 * np.dot(evicted, [5, 4, 3, 2]) / 60
    )


@pytest.mark.parametrize(
    ("job", "changes", "pieces", "each"),
    [
        ({"cores": 16}, {}, 1, (16, 0, 0)),
        ({"cores": 36}, {}, 3, (12, 0, 0)),
        ({"cores": 36}, SERVICES, 5, (36 / 5, 0, 0)),
        ({"cores": 4, "memory_gib": 200}, {}, 4, (1, 50, 0)),
        ({"cores": 9, "gpus": 9}, {}, 3, (3, 0, 3000)),
        ({"cores": 10, "gpus": 10}, {}, 5, (2, 0, 2000)),
        ({"cores": 20, "instances": 2, "gang": True}, {}, 4, (10, 0, 0)),
    ],
)
def test_a_job_larger_than_any_machine_is_a_gang(job, changes, pieces, each, tmp_path):
    machines = [{"count": 6, "cores": 16, "memory_gib": 64, "gpus": 4}]
    (needs,) = pool(tmp_path, machines, [0], 5, changes=changes, **job).arrivals.needs
    assert needs["pieces"] == pieces
    found = needs[["each_cores", "each_memory", "each_gpus"]].item()
    assert found == pytest.approx(each, abs=1 / 512)


def test_only_a_gang_waits_for_all_its_instances(tmp_path):
    for gang, expected in ((False, [0, 0, 0, 5]), (True, [0, 10])):
        jobs = {"run": [10, 5], "cores": [4, 3], "instances": [1, 3], "gang": gang}
        assert starts(pool(tmp_path, TEN_CORES, [0, 0], **jobs), "fcfs") == expected


def test_a_job_that_never_fits_is_named_and_lost_and_holds_up_no_other(tmp_path):
    machines = [{"count": 2, "cores": 8, "gpus": 1, "gpu_model": "T4"}]
    asked = {
        "cores": [1, 17, 1, 1],
        "gpus": [0, 0, 1, 1],
        "gpu_models": ["", "", "A100", "t4|A100"],
    }
    result, jobs, _ = stored(pool(tmp_path, machines, [0] * 4, 5, **asked), "fcfs", tmp_path)
    assert "2 jobs could never fit at any site, and count as lost (rows 1" in str(result)
    assert (result["jobs"]["lost"], result["wait_max_s"]) == (2, 0)
    assert jobs["start_s"].isna().tolist() == [False, True, True, False]


def test_a_job_that_the_services_never_leave_time_for_is_stranded(tmp_path):
    played = pool(tmp_path, TEN_CORES, [0, 0], [3, 30], 4, SERVICES)
    batch = play(played, "fcfs", [[10]] * 9 + [[2]])
    assert METRICS["stranded"].total(batch.tally()[0]) == 1
    assert batch.own_jobs["start"].tolist() == [0, 2 * 1440 + 30]


def test_a_job_that_is_held_for_days_is_not_stranded(tmp_path):
    played = pool(tmp_path, TEN_CORES, [0], 5, 4, SERVICES, deadline_s=START_S + 9 * 86_400)
    batch = play(played, Actions(1 + 8 * 1440, 0), [[10], [9]])
    assert batch.own_jobs["start"].tolist() == [8 * 1440]
    assert METRICS["stranded"].total(batch.tally()[0]) == 0


def test_jobs_that_do_not_count_arrive_for_as_long_as_jobs_have_slack():
    played = scenario("batch", tick="1m", episode="1d", warmup="2h", arrivals__slack="6h")
    batch = Simulator(played).start(held_out(1))
    batch.run(load_policy("easy", played))
    jobs, tallies = batch.own_jobs, batch.tally()[0]
    counted = jobs[(jobs["tick"] >= 0) & (jobs["tick"] < 1440)]
    assert -120 <= jobs["tick"].min() < 0 < 1440 <= jobs["tick"].max() < 1440 + 360
    assert tallies["jobs"].sum() == len(counted)
    waited_h = np.sum(counted["start"] - counted["tick"]) / 60
    assert METRICS["reward"].total(tallies) == pytest.approx(-waited_h)


@pytest.mark.parametrize(
    ("policy", "forecast", "hour", "grams"),
    [
        ("local", "exact", 1, 400),
        ("greenest-hour", "exact", 6, 50),
        ("greenest-hour", "yesterday", 3, 400),
        ("threshold:level=0.3,spare_hours=0", "exact", 5, 200),
        ("threshold:level=0.01,spare_hours=2", "exact", 7, 400),
    ],
)
def test_waiting_for_cleaner_power(policy, forecast, hour, grams, tmp_path):
    """A job of 1 kWh comes at 1:00, and must end by 10:00, when the cleanest hour begins."""
    carbon = pd.Series(400, pd.date_range("2023-06-01", periods=48, freq="h", name="time"))
    carbon.iloc[[3, 24 + 5, 24 + 6, 24 + 10]] = 100, 200, 50, 10
    carbon.rename("carbon").to_csv(file := tmp_path / "carbon.csv")
    energy = {"idle_w": 0, "peak_w": 10_000, "carbon": str(file), "forecast": forecast}
    played = pool(tmp_path, TEN_CORES, [60], 60, 1, {"energy": energy}, deadline_s=START_S + 36_000)
    result = simulate(played, policy)
    assert (result["wait_max_s"], result["late_share"]) == (3600 * (hour - 1), 0)
    assert result["co2_kg"] == pytest.approx(grams / 1000)
