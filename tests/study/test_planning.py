import itertools

import numpy as np
import pandas as pd
import pytest

import dcsim as api
from dcsim.report.sentences import as_json
from dcsim.study.capacity.demand import Demand
from dcsim.study.capacity.fleets import Fleets
from dcsim.study.capacity.search import cheapest
from dcsim.study.results import Sweep, SweepRow
from dcsim.study.sweep import break_evens, parse_vary
from tests.model.test_properties import erlang_b
from tests.worlds import scenario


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
    def crossing(*gains):
        def row(x, gain, error):
            paired = {
                "ci": (0, 0),
                "vs_baseline": gain,
                "vs_baseline_ci": (gain - error, gain + error),
            }
            rest = {"detectable": True, "by_day": [], "seeds": 1, "reward_by_seed": []}
            return SweepRow(name="p", point={"x": x}, reward=0, **paired, **rest)

        rows = [row(x, *gain) for x, gain in zip((0, 10, 20), gains, strict=True)]
        sweep = Sweep(
            baseline="local", parts_reused=0, seconds=0, seeds=1, vary={"x": []}, points=rows
        )
        return as_json(sweep.model_copy(update={"break_even": break_evens(sweep)}))["break_even"][0]

    clear = crossing((9, 1), (3, 1), (-7, 1))
    assert (clear["value"], clear["ci"]) == (13, [12, 14])
    assert "p beats local below x = 13" in clear["sentence"]
    fading = crossing((9, 1), (3, 1), (0, 0))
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
def flat():
    """Two sites, at each of which 10 erlangs of equal jobs meet machines with room for two."""
    arrivals = {"load": 0.6, "cores": 30, "duration": "100m", "durations": "fixed", "high_share": 0}
    sites, background = {"machines": [5, 5], "cores": 100}, {"source": "none", "limit": 0.65}
    return scenario("regions", episode="20d", sites=sites, arrivals=arrivals, background=background)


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


def plain_fleets(machines):
    made = scenario("regions", sites={"machines": machines}, background={"source": "none"})
    return Fleets(Demand(made), keeps=False, survives=False)


def test_no_site_loses_a_machine_as_the_total_grows():
    fleets = plain_fleets([5, 4, 4, 3])
    counts = np.array([fleets.in_proportion(fleets.today, more) for more in range(-12, 37)])
    assert (np.diff(counts, axis=0) >= 0).all()
    assert counts[[0, 12, 48]].tolist() == [[-4, -3, -3, -2], [0, 0, 0, 0], [12, 9, 9, 6]]


@pytest.mark.parametrize("erlangs", [(2, 30, 9), (40, 1, 1), (12, 12, 25)])
def test_the_search_finds_the_fleet_that_brute_force_finds(erlangs):
    today = (5, 20, 30)

    def short(added):
        lost = sum(
            e * erlang_b(n + more, e) for n, more, e in zip(today, added, erlangs, strict=True)
        )
        return max(0, lost / sum(erlangs) - 0.01)

    def at_once(added):
        yield from ()
        return short(added)

    ranges = [range(e - n, 2 * e + 6 - n) for n, e in zip(today, erlangs, strict=True)]
    best = min(sum(added) for added in itertools.product(*ranges) if not short(added))
    with pytest.raises(StopIteration) as end:
        next(cheapest(plain_fleets(list(today)), at_once, (0, 0, 0), (1 / 4, 0.005), 0))
    assert (sum(end.value.value), short(end.value.value)) == (best, 0)


def test_long_jobs_meet_in_short_episodes_the_loss_of_the_steady_state():
    arrivals = {"load": 1.5, "cores": 50, "duration": "2d"}
    sites = {"machines": [4, 4], "cores": 100}
    changes = {"tick": "1h", "sites": sites, "arrivals": arrivals, "background__source": "none"}
    warm = api.simulate(scenario("regions", **changes), "local", episodes=3000)
    assert warm["served_share"] == pytest.approx(1 - erlang_b(8, 12), rel=0.02)
    assert warm["work_arrived"] == pytest.approx(1.5 * 800 * 24, rel=0.02)
    assert warm["work_served"] == pytest.approx(warm["utilisation"] * 800 * 24)
    assert "warms up for 9.79 days" in " ".join(warm["notes"])
    cold = api.simulate(scenario("regions", **changes, warmup="0s"), "local", episodes=300)
    assert cold["served_share"] > 0.95


def test_a_sweep_shows_demand_where_it_differs(dcsim):
    command = "sweep", "regions", "--set=episode=2h", "-plocal", "--episodes=4", "--vary"
    grows = dcsim(*command, "sites.machines=2,4").stdout
    assert "jobs' demand" in grows
    assert "services' demand" in grows
    assert "Demand is the same" in " ".join(dcsim(*command, "sites.add=0,4").stdout.split())


@pytest.mark.parametrize(
    ("key", "values", "changed"),
    [
        ("sites.add", [0, 3], "machines"),
        ("arrivals.scale", [1, 2], "work_arrived"),
        ("background.scale", [1, 2], "background"),
    ],
)
def test_each_key_changes_one_thing(key, values, changed):
    before, after = api.sweep(scenario("regions"), {key: values}, ["local"], episodes=8)["points"]
    for name in ("machines", "work_arrived", "background"):
        expected = pytest.approx(2 * before[name], rel=0.02) if name == changed else before[name]
        assert after[name] == expected


def test_capacity_judges_every_day_of_a_preset_and_says_how_to_play_its_fleet(dcsim):
    command = "regions", "--set=tick=10m", "-poverflow"
    result = dcsim.json("capacity", *command, "--target=served=90%", "--episodes=8")
    assert "day 1 to day 8" in " ".join(result["notes"])
    row, options = result["policies"][1], " ".join(result["simulate_options"]).split()
    again = dcsim.json(
        "simulate", *command, f"--set=sites.add={row['add']}", *options, "--runtime=inline"
    )
    assert again["served_share"] == pytest.approx(row["achieved"])
