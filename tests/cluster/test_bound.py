import numpy as np
import pytest

import dcsim
from dcsim.model.cluster.bound import fluid_bound
from tests.cluster.cases import SEEDS, as_written, random_case, scenario_of, start
from tests.worlds import scenario
from trace_tools.job_table import JobTable

ROUTES = ("local", "greenest", "greenest-hour", "cheapest-hour", "threshold", "least-loaded")


@pytest.mark.parametrize("seed", range(0, SEEDS, 3))
def test_no_policy_beats_the_bound(seed, tmp_path):
    case = random_case(seed)
    played = scenario_of(case, tmp_path)
    policies = [dcsim.load_policy(f"{route}+{case.plugs}", played) for route in ROUTES]
    batch = start(case, played, policies[0])
    anyone, punctual = (fluid_bound(batch.world, batch.cluster, each) for each in (False, True))
    for policy in [*policies, as_written(case, played)]:
        batch = start(case, played, policy)
        batch.run(policy)
        tallies, jobs = batch.tally()[0], batch.own_jobs[batch.own_jobs["able"] > 0]
        assert tallies["reward"].sum() <= anyone + 1e-4
        if tallies["late"].sum() == np.sum(jobs["tick"] + jobs["duration"] > jobs["deadline"]):
            assert tallies["reward"].sum() <= punctual + 1e-4


def test_the_bound_of_jobs_that_share_one_clean_hour(tmp_path):
    """Two jobs of 1 kWh, room for one, and an hour at 100 g among hours at 500 g."""
    hours = "".join(f"{hour:02}:00,{100 if hour == 2 else 500}\n" for hour in range(24))
    (tmp_path / "carbon.csv").write_text(f"time,carbon_g_per_kwh\n{hours}")
    JobTable(np.zeros(2), np.full(2, 3600), np.ones(2), np.ones(2)).write(tmp_path / "jobs.parquet")
    energy = {"idle_w": 0, "peak_w": 1000, "carbon_weight": 1, "forecast": "exact"}
    played = scenario(
        "batch",
        tick="1h",
        sites__cores=1,
        arrivals={"table": str(tmp_path / "jobs.parquet"), "slack": "5h"},
        service={"wait_penalty": 0, "late_penalty": 0.1},
        energy=energy | {"carbon": str(tmp_path / "carbon.csv")},
    )
    result = dcsim.compare(played, ["local", "greenest-hour"])
    assert [row["reward"] for row in result["policies"]] == pytest.approx([-1.0, -0.6])
    assert result["bound"] == pytest.approx(-0.3)  # the second is late, and waits for the next day
    assert "or -0.60 with no job late" in result["bound_note"]
