import numpy as np
import pandas as pd
import pytest

import dcsim as api
from dcsim.study.break_even import break_evens
from dcsim.study.sizing import shared_out
from dcsim.study.sweeps import parse_vary
from tests.model.test_properties import erlang_b
from tests.worlds import scenario, write_series


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("links.cost=0,0.5,2", [0, 0.5, 2]),
        ("links.cost=0:0.3:0.1,1", [0, 0.1, 0.2, 0.3, 1]),
        ("links.delay=30s:2m:30s", ["30s", "1m", "90s", "2m"]),
        ("sites.machines=[1,2],[3,4]", [[1, 2], [3, 4]]),
    ],
)
def test_values_and_ranges(text, values):
    assert parse_vary(text)[1] == values


def test_break_even_by_hand():
    def rows(*gains):
        return [
            {"name": "p", "point": {"x": x}, "vs_baseline": g, "vs_baseline_ci": [g - e, g + e]}
            for x, (g, e) in zip((0, 10, 20), gains, strict=True)
        ]

    (crossing,) = break_evens(rows((9, 1), (3, 1), (-7, 1)), "local")
    assert (crossing["value"], crossing["ci"]) == (13, [12, 14])
    assert "p beats local below x = 13" in crossing["sentence"]
    (fading,) = break_evens(rows((9, 1), (3, 1), (0, 0)), "local")
    assert (fading["value"], fading["between"]) == (None, [10, 20])


def test_a_sweep_finds_the_cost_at_which_overflow_stops_paying(tmp_path):
    regions, policies = scenario("regions", episode="6h"), ["local", "overflow"]
    vary = {"links.cost": [0, 0.5, 1], "links.delay": ["1m", "5m"]}
    result = api.sweep(regions, vary, policies, episodes=16, out=tmp_path)
    quick, slow = (crossing["value"] for crossing in result["break_even"])
    assert quick > slow > 0
    at_it = scenario("regions", episode="6h", links__cost=quick)
    local, overflow = (api.simulate(at_it, policy, episodes=16)["reward"] for policy in policies)
    assert overflow == pytest.approx(local)  # its choices ignore the cost, so its reward is linear
    table = pd.read_parquet(tmp_path / "sweep.parquet")
    assert (len(table), set(table["links.delay_s"])) == (12, {60, 300})
    assert api.sweep(regions, vary, policies, episodes=16, out=tmp_path)["parts_reused"] == 12


def test_with_a_prohibitive_link_cost_tuned_reserve_offloads_nothing():
    budget = {"generations": 15, "population": 8, "episodes": 2}
    dear = scenario("regions", links__cost=2.9, search=budget)  # just under what a job can earn
    assert api.simulate(dear, "reserve")["jobs"]["offloaded"] > 0
    assert api.simulate(dear, api.tune(dear, "reserve")["policy"])["jobs"]["offloaded"] == 0


@pytest.fixture(scope="module")
def flat(tmp_path_factory):
    """Two sites, at each of which 10 erlangs of equal jobs meet machines with room for two."""
    trace = write_series(tmp_path_factory.mktemp("flat") / "flat.parquet", np.full((2, 576), 35.0))
    arrivals = {"load": 0.6, "cores": 30, "duration": "100m", "durations": "fixed", "high_share": 0}
    sites = {"machines": [5, 5], "cores": 100}
    return scenario("regions", trace, episode="20d", sites=sites, arrivals=arrivals)


def test_capacity_agrees_with_erlang_b(flat):
    local, overflow = api.capacity(flat, "served=99%", ["overflow"], episodes=20)["policies"]
    machines = next(n for n in range(1, 50) if erlang_b(2 * n, 10) <= 0.01)
    assert (local["machines"], local["by_site"]) == (2 * machines, [machines] * 2)
    pooled = next(n for n in range(1, 50) if erlang_b(2 * n, 20) <= 0.01)
    assert (
        pooled <= overflow["machines"] == local["machines"] - overflow["saved"] < local["machines"]
    )

    (local,) = api.capacity(flat, "served=99%", ["local"], find="load", episodes=20)["policies"]
    assert erlang_b(10, 10 * local["load_factor"]) == pytest.approx(0.01, rel=0.15)


def test_a_target_that_cannot_be_met_is_said_to_be(dcsim):
    command = "capacity", "regions", "--set=arrivals.cores=[90,99]", "--set=episode=2h", "-plocal"
    assert dcsim.json(*command)["policies"][0]["machines"] is None
    assert "can't be met" in dcsim(*command).stdout


def test_no_site_loses_a_machine_as_the_total_grows():
    counts = np.array([shared_out(total, [4, 3, 3, 2]) for total in range(4, 49)])
    assert (np.diff(counts, axis=0) >= 0).all()
    assert counts[[8, 44]].tolist() == [[4, 3, 3, 2], [16, 12, 12, 8]]
