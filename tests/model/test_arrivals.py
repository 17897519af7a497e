"""Jobs offer the load that was asked for, and none of their numbers wraps around."""

import numpy as np
import pytest

import dcsim
from dcsim.model.simulator import Simulator
from dcsim.scenario.arrivals import mean_cores
from tests.worlds import held_out, scenario
from trace_tools.job_table import JobTable


@pytest.mark.parametrize(
    ("cores", "load"),
    [(0.001, 0.001), (0.0057, 0.001), ([0, 0.006], 0.001), ([0.009, 0.01], 0.004)],
)
def test_the_load_is_offered_however_the_cores_are_rounded(cores, load):
    small = scenario("regions", arrivals__cores=cores, arrivals__load=load, arrivals__duration="1h")
    work = dcsim.simulate(small, "local", episodes=4)["work_arrived"]
    assert work == pytest.approx(load * 12 * 96 * 24, rel=0.03)


@pytest.mark.parametrize("steps", [(0, 0.4), (0, 2), (0.7, 1.6), (2.4, 7.9), (3.3, 3.3)])
def test_the_mean_size_is_that_of_the_rounded_sizes(steps):
    rounded = np.maximum(1, np.rint(np.linspace(*steps, 100_001)))
    assert mean_cores(steps[0] / 256, steps[1] / 256) * 256 == pytest.approx(rounded.mean(), 1e-4)


@pytest.mark.parametrize("kind", ["switching", "poisson"])
@pytest.mark.parametrize(
    ("duration", "durations"), [("2000000d", "fixed"), ("100000d", "geometric")]
)
def test_a_duration_that_could_wrap_around_is_refused(kind, duration, durations):
    arrivals = {"kind": kind, "duration": duration, "durations": durations}
    with pytest.raises(dcsim.UserError, match=r"arrivals\.duration is over the limit"):
        scenario("regions", arrivals=arrivals, warmup="0s")


def test_the_longest_duration_counts_whole():
    arrivals = {"kind": "switching", "cores": 1, "duration": "1000000000m", "durations": "fixed"}
    longest = scenario("regions", arrivals=arrivals, warmup="0s", episode="1h")
    assert dcsim.simulate(longest, "local", episodes=1)["work_arrived"] == pytest.approx(1e9)


def table(path, **first_task):
    columns = {name: np.ones(1000) for name in ("cores", "instances", "priority")}
    columns |= {"arrival_s": np.arange(1000.0) * 600, "duration_s": np.full(1000, 60.0)}
    for name, value in first_task.items():
        columns[name][0] = value
    JobTable(**columns).write(path / "jobs.parquet")
    return str(path / "jobs.parquet")


@pytest.mark.parametrize("record", [False, True])
@pytest.mark.parametrize(
    "stray",
    [
        {"arrival_s": -(2**63)},
        {"duration_s": 1e300},
        {"cores": 1e308, "instances": 100},
        {"priority": 1e39},
        {"instances": 2**62},
    ],
    ids=str,
)
def test_a_stray_number_in_a_job_table_is_refused(tmp_path, stray, record):
    arrivals = {"table": table(tmp_path, **stray), "record": record, "load": "as-recorded"}
    with pytest.raises(dcsim.UserError, match="the limit is"):
        scenario("regions", arrivals=arrivals)


def test_a_burst_past_the_limit_of_jobs_is_refused(tmp_path):
    arrivals = {"table": table(tmp_path, cores=24, instances=1e8), "load": "as-recorded"}
    bursty = scenario("regions", arrivals=arrivals)
    with pytest.raises(dcsim.UserError, match="a burst"):
        dcsim.tune(bursty, "reserve")


def test_training_on_a_record_refuses_a_warm_up_that_would_wrap_around(tmp_path):
    arrivals = {"table": table(tmp_path), "record": True}
    with pytest.raises(dcsim.UserError, match="warmup takes an episode past the limit"):
        dcsim.tune(scenario("regions", arrivals=arrivals, warmup="2000000d"), "reserve")


def test_round_robin_still_takes_turns_after_17_million_jobs():
    regions = scenario("regions", episode="1h")
    batch = Simulator(regions).start(held_out(1))
    jobs = batch.own_jobs
    jobs["index"] += 2**25
    batch.run(dcsim.load_policy("round-robin", regions))
    assert np.array_equal(jobs["destination"], (jobs["origin"] + jobs["index"]) % 4)
