"""Machines that are switched off, and what a lower figure for energy may be called."""

import numpy as np
import pytest

import dcsim
from dcsim.model.simulator import Simulator
from tests.worlds import held_out, scenario

MACHINE = {"cores": 8, "idle_w": 100, "peak_w": 500}


def pool(table, count=2, **energy):
    changes = {"sites.inventory": [MACHINE | {"count": count}], "arrivals.table": table}
    return dcsim.load_scenario("batch", None, changes | {"energy": {"carbon": 500} | energy})


def test_a_worked_example(log, tmp_path):
    """Both machines go off at 00:10. One wakes from 01:00 to 01:07, and is off again at 03:17."""
    made = pool(log([3600], 7200, cores=8.0), wake="7m", pue=1.5)
    run = dcsim.simulate(made, "sleep:spare=0,idle_minutes=10")
    assert run["wait_max_s"] == 7 * 60
    assert run["kwh"] == pytest.approx(1.5 * (0.1 * (2 * 10 + 7 + 120 + 10) / 60 + 0.4 * 2))
    assert dcsim.simulate(made, "local")["kwh"] == pytest.approx(1.5 * (0.1 * 48 + 0.4 * 2))


def test_spare_machines_take_a_job_at_once_and_a_gang_wakes_all_that_it_needs(log):
    table = log([3600, 4 * 3600], 600, cores=np.array([8.0, 32.0]))
    run = dcsim.simulate(pool(table, 5), "sleep:spare=0.2")
    assert (run["wait_mean_s"], run["wait_max_s"]) == (150, 300)


@pytest.fixture(scope="module")
def fleet():
    outage = {"site": 0, "start": "9h", "duration": "2h"}
    return scenario(
        "fleet", sites__machines=[30, 24, 18], warmup="6h", arrivals__load=0.3, outages=[outage]
    )


@pytest.mark.parametrize(
    "policy", ["overflow+sleep", "greenest+sjf+worst-fit+sleep:spare=0,idle_minutes=0"]
)
def test_no_job_runs_on_a_machine_that_is_asleep_and_all_end(fleet, policy):
    built, slept = dcsim.load_policy(policy, fleet), 0
    batch = Simulator(fleet, policy=built).start(held_out(1))
    for tick in range(0, 288, 3):
        batch.run(built, tick)
        machines, state = batch.cluster.machines[0], batch.world.states[0]
        asleep = machines[machines["asleep"] > 0]
        assert (asleep["piece"] == -1).all()
        assert state["asleep"].sum() == len(asleep)
        slept += len(asleep)
    batch.run(built)
    assert slept > 100
    assert (batch.own_jobs["served"] == 1).all()


def test_sleep_gives_one_result_in_every_runtime(fleet):
    runs = [
        dcsim.simulate(fleet, "overflow+sleep", episodes=1, runtime=each)
        for each in ("inline", "processes")
    ]
    assert (runs[0]["digest"], runs[0]["kwh"]) == (runs[1]["digest"], runs[1]["kwh"])
    assert runs[0]["kwh"] < dcsim.simulate(fleet, "overflow", episodes=1)["kwh"]


def test_services_that_rise_faster_than_machines_wake_go_unserved(company):
    def unserved(policy):
        outage = {"site": "dallas", "start": "2024-05-09 06:00", "duration": "1h"}
        made = company.scenario(service={"kind": "queued"}, energy__wake="30m", outages=[outage])
        return dcsim.simulate(made, policy)["background_unserved"]

    assert unserved("local") == 0 < unserved("sleep:spare=0")


@pytest.mark.parametrize(
    ("preset", "policy", "message"),
    [
        ("regions", "sleep", "queued"),
        ("fleet", "sleep:spare=2", "from 0 to 1"),
        ("fleet", "sleep:x=1", "idle_minutes"),
    ],
)
def test_a_bad_sleep_is_refused(preset, policy, message):
    with pytest.raises(dcsim.UserError, match=message):
        dcsim.simulate(scenario(preset), policy)


def test_a_saving_is_given_for_a_year_beside_the_bound(log):
    made = pool(log([3600, 86_400 + 3600], 7200, cores=8.0), pue=1.5)
    result = dcsim.compare(made, ["local", "sleep:spare=0,idle_minutes=10"], metric="co2_kg")
    saved = 0.5 * 1.5 * 0.1 * (2 * 48 - (2 * 10 + 2 * (5 + 120 + 10)) / 60)
    assert f"saves {saved:.3g} kg of CO2 over the span" in result["verdict"]
    assert (
        f"{saved * 365 / 2 / 1000:.3g} tonnes a year at that rate, with a PUE of 1.5"
        in result["verdict"]
    )
    assert result["least"] == pytest.approx(0.5 * 1.5 * 0.4 * 4)
    assert dcsim.compare(made, ["local"], metric="co2_kg")["least"] == pytest.approx(
        0.5 * 1.5 * (0.4 * 4 + 0.2 * 48)
    )


class Refuser:
    def act(self, obs):
        return np.full(len(obs), obs.room.shape[1])


def test_doing_less_work_is_no_saving(company):
    alone = dcsim.compare(company.scenario(), ["local", Refuser()], metric="co2_kg")["verdict"]
    assert "no saving, as it serves less of the work" in alone
    assert "beats" not in alone
    both = dcsim.compare(company.scenario(), ["local", Refuser(), "overflow"], metric="co2_kg")
    assert "Refuser beats" not in both["verdict"]
