"""What to buy, and surviving the loss of a site."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest

import dcsim as api
from dcsim.model.metrics import METRICS
from dcsim.report.capacity_sentences import capacity_verdict
from dcsim.report.capacity_tables import year_table
from dcsim.report.numbers import mass, roughly
from dcsim.report.savings import saving
from dcsim.report.stored import StoredRun
from dcsim.study.capacity.demand import Demand
from dcsim.study.capacity.fleets import Fleets
from dcsim.study.capacity.search import cheapest
from dcsim.study.capacity.sizing import peaks
from dcsim.study.capacity.targets import parse_targets
from scripts.validate import erlang_c
from tests.worlds import BRIEF_SEARCH, scenario
from trace_tools.job_table import JobTable

TYPES = {
    "small": {"cores": 8, "memory_gib": 32, "cost": 1000},
    "fat": {"cores": 8, "memory_gib": 256, "cost": 1700},
    "gpu": {"cores": 16, "memory_gib": 64, "gpus": 2, "cost": 4100},
}


def mixed(folder, seed, **changes):
    rng, ones = np.random.default_rng(seed), np.ones(300, int)
    memory, gpus = (
        rng.choice([8.0, 100.0], 300, p=[0.8, 0.2]),
        rng.choice([0.0, 1.0], 300, p=[0.8, 0.2]),
    )
    arrival_s, columns = (
        np.sort(rng.integers(0, 172_800, 300)),
        {"memory_gib": np.where(gpus, 8, memory), "gpus": gpus},
    )
    JobTable(arrival_s, rng.uniform(600, 9000, 300), 4.0 * ones, ones, **columns).write(
        folder / "jobs.parquet"
    )
    inventory = [own | {"type": name} for name, own in TYPES.items()]
    overrides = {
        "sites.inventory": inventory,
        "arrivals.table": folder / "jobs.parquet",
        "arrivals.scale": 1.4,
    }
    return api.load_scenario("batch", None, overrides | changes)


@pytest.mark.parametrize("seed", [0, 1])
def test_the_additions_are_those_of_brute_force(tmp_path, seed):
    made = mixed(tmp_path, seed)
    result = api.capacity(made, "wait_p95=20m")
    (row,) = result["policies"]

    def meets(counts):
        sites = made.config.sites.model_copy(
            update={"buy": (tuple(zip(TYPES, counts, strict=True)),)}
        )
        return api.simulate(made.with_config(sites=sites), "local")["wait_p95_s"] <= 1200

    def cost(counts):
        return int(np.dot(counts, [own["cost"] for own in TYPES.values()]))

    best = next(filter(meets, sorted(itertools.product(range(8), repeat=3), key=cost)))
    assert result["find"] == "additions"
    assert result["least_added"] <= row["cost"] - result["today"]["cost"] == cost(best) > 0
    assert (
        api.simulate(mixed(tmp_path, seed, **{"sites.buy": row["buy"]}), "local")["wait_p95_s"]
        == row["achieved"]
    )


def test_bought_machines_are_as_if_listed_in_the_inventory(tmp_path):
    listed = [own | {"type": name} for name, own in TYPES.items()] + [
        TYPES["fat"] | {"type": "fat", "count": 2}
    ]
    changes = {"sites.buy": [{"Fat": 2}]}, {"sites.inventory": listed}
    assert (
        len({api.simulate(mixed(tmp_path, 0, **each), "local")["digest"] for each in changes}) == 1
    )
    with pytest.raises(api.UserError, match="are small, fat, gpu"):
        mixed(tmp_path, 0, **{"sites.buy": [{"huge": 1}]})


def test_a_row_of_a_file_with_a_count_of_0_is_on_offer(tmp_path):
    rows = [own | {"type": name, "count": 1} for name, own in TYPES.items()]
    rows.append({"type": "new", "cores": 32, "memory_gib": 512, "gpus": 4, "cost": 900, "count": 0})
    pd.DataFrame(rows).to_csv(tmp_path / "hosts.csv", index=False)
    made = mixed(tmp_path, 0, **{"sites.inventory": str(tmp_path / "hosts.csv")})
    result = api.capacity(made, "wait_p95=20m")
    assert result["configured"] == 3
    assert [list(site) for site in result["policies"][0]["buy"]] == [["new"]]


def test_what_binds_is_what_the_purchase_brings(tmp_path):
    made = mixed(tmp_path, 0)
    fleets = Fleets(Demand(made), keeps=True, survives=False)

    def binds(label):
        fleet = tuple(int(lever.label == label) for lever in fleets.levers)
        return peaks(fleets, fleet)[0].binds

    assert [binds(label) for label in TYPES] == ["cores", "memory_gib", "gpus"]


def test_growth_is_named_and_set_against_the_bill_before_it(tmp_path):
    energy = {"energy": {"price": 0.2, "carbon": 400, "idle_w": 100, "peak_w": 300, "gpu_w": 50}}
    result = api.capacity(mixed(tmp_path, 0, **energy), "wait_p95=20m")
    before = api.simulate(mixed(tmp_path, 0, **energy, **{"arrivals.scale": 1}), "local")
    more = result["policies"][0]["outcome"]["totals"]["co2_kg"] - before["co2_kg"]
    assert "with 40% more demand" in result["verdict"]
    assert f"emits {mass(more * 365 * 86_400 / result['counted_s'])} more CO2" in result["verdict"]


def test_less_demand_is_named_and_set_against_the_bill_before_it(tmp_path):
    changes = {"energy": {"idle_w": 100, "peak_w": 300, "gpu_w": 50}, "sites.add": [30]}
    result = api.capacity(mixed(tmp_path, 0, **changes, **{"arrivals.scale": 0.7}), "wait_p95=20m")
    before = api.simulate(mixed(tmp_path, 0, **changes, **{"arrivals.scale": 1}), "local")
    assert result["before_growth"]["totals"]["kwh"] == pytest.approx(before["kwh"])
    assert "with 30% less demand" in result["verdict"]
    assert f"Remove {33 - result['policies'][0]['machines']} at " in result["verdict"]
    assert result["simulate_options"][-1] == "--set arrivals.scale=0.7"


def test_utilisation_is_raised_by_removing_machines_and_the_waits_are_told(tmp_path):
    made = mixed(tmp_path, 0, **{"arrivals.scale": 1, "sites.add": [30]})
    doubled = 2 * api.simulate(made, "local")["utilisation"]
    result = api.capacity(made, f"utilisation={doubled:.1%}")
    (row,) = result["policies"]
    assert row["machines"] < 33 / 2 + 1
    assert "No target limits the waits. Against today: p95 wait" in result["verdict"]


def test_a_limit_on_energy_can_be_met_by_removing_machines(tmp_path):
    energy = {
        "energy": {"idle_w": 100, "peak_w": 300, "gpu_w": 50},
        "arrivals.scale": 1,
        "sites.add": [30],
    }
    made = mixed(tmp_path, 0, **energy)
    limit = api.simulate(made, "local")["kwh"] * 0.8
    (row,) = api.capacity(made, ["wait_p95=20m", f"kwh={limit:.0f}"])["policies"]
    assert row["machines"] == api.capacity(made, "wait_p95=20m")["policies"][0]["machines"]
    assert "limit on the energy" in api.capacity(made, ["wait_p95=20m", "kwh=1"])["verdict"]


def test_a_fleet_that_evicts_jobs_over_and_over_is_too_small():
    made = scenario("fleet", sites__machines=[12, 10, 8], warmup="6h", service__headroom=0.1)

    def wasted(*targets):
        result = api.capacity(made, ["wait_p50=1h", *targets], "local", episodes=2)
        totals = result["policies"][0]["outcome"]["totals"]
        return totals["wasted"] / totals["work_arrived"]

    assert wasted() <= 0.25 < wasted("wasted=1000000000")


def test_no_energy_is_saved_against_a_fleet_that_falls_behind(tmp_path):
    energy = {"price": 0.2, "carbon": 400, "idle_w": 100, "peak_w": 300, "gpu_w": 50}
    api.capacity(mixed(tmp_path, 0, energy=energy), "wait_p95=20m", out=tmp_path / "plan")
    result = StoredRun.open(tmp_path / "plan").result
    assert "in machines and energy and emits" in capacity_verdict(result)
    totals = result.before_growth.totals
    totals["wasted"] = 0.3 * totals["work_arrived"]
    added = result.best.cost - result.today.cost
    assert f"that costs {roughly(added)} more in machines a year." in capacity_verdict(result)
    today = next(row for row in year_table(result).rows if row[0] == "(today)")
    assert today[1:] == ["6,800", "", ""]


def test_no_yearly_saving_is_given_against_a_baseline_that_falls_behind(tmp_path):
    energy = {"carbon": 400, "idle_w": 100, "peak_w": 300, "gpu_w": 50}
    made = mixed(tmp_path, 0, energy=energy, **{"sites.add": [30]})
    api.compare(made, ["local", "sleep"], metric="co2_kg", out=tmp_path / "run")
    result = StoredRun.open(tmp_path / "run").result
    assert "a year at that rate" in saving(result, result.policies[1])[0]
    totals = result.baseline_row.totals
    totals["wasted"] = 0.3 * totals["work_arrived"]
    (said,) = saving(result, result.policies[1])
    assert "no saving for a year" in said


def test_the_servers_are_those_of_erlang_c():
    arrivals = {"classes": [], "cores": 1, "duration": "600s", "load": 0.9, "daily_swing": 0}
    made = scenario("batch", sites={"machines": 10, "cores": 1}, arrivals=arrivals, warmup="1d")
    (row,) = api.capacity(made, "wait_mean=70s", episodes=4)["policies"]
    assert (
        row["machines"]
        == next(c for c in range(10, 30) if erlang_c(c, 9 / c) * 600 / (c - 9) <= 70)
        == 12
    )


@pytest.fixture(scope="module")
def survived(dcsim, company, tmp_path_factory):
    out = tmp_path_factory.mktemp("survived") / "plan"
    options = (
        *company.arguments,
        "--survive=site",
        "--outage=3h",
        "--target=served=90%",
        "-poverflow",
    )
    return options, out, dcsim.json("capacity", *options, "-o", out, "--workers=2")


def test_surviving_says_no_for_today_and_what_to_add(company, survived):
    result, total = survived[2], company.services.sum(axis=1)
    today, row = np.array(result["today"]["cores_by_site"]), result["policies"][1]
    for cores, loss in zip(today, row["today"]["losses"], strict=True):
        most = (total - (today.sum() - cores)).clip(lower=0).rolling(12).sum().max() / 4
        assert loss["totals"]["background_unserved"] == pytest.approx(most, abs=0.05)
    start = pd.Timestamp(row["outcome"]["losses"][0]["start_s"], unit="s", tz="UTC")
    assert start <= total.idxmax() < start + pd.Timedelta("3h")
    assert result["verdict"].startswith("No: today's fleet does not survive losing dallas for 3h")
    assert "What binds: cores for failover at" in result["verdict"]

    def survives(add):
        for site in result["site_names"]:
            outage = {"site": site, "start": str(start), "duration": "3h"}
            run = api.simulate(company.scenario(sites__add=add, outages=[outage]), "overflow")
            if run["background_unserved"] or run["served_share"] < 0.9:
                return False
        return True

    assert survives(row["add"])
    assert not any(survives(row["add"] - one) for one in np.eye(3, dtype=int) if one @ row["add"])
    again = api.capacity(
        company.scenario(sites__add=row["add"]),
        "served=90%",
        "overflow",
        survive="site",
        outage="3h",
    )
    assert again["verdict"].startswith("Yes")


def test_the_page_opens_with_the_decision_and_has_no_word_of_rewards(survived):
    _, out, result = survived
    page, machines = (out / "report.html").read_text(), result["policies"][1]["machines"]
    assert f"add {machines - result['configured']} machines" in re.search("<h1>(.*)</h1>", page)[1]
    assert re.findall("<h2>(.*)</h2>", page)[:3] == [
        "Demand against capacity",
        "What was assumed",
        "With more or less demand",
    ]
    assert "reward" not in re.sub(r'base64,[^"]*', "", page).lower()
    less, more = (each["fleet"]["machines"] for each in result["sensitivity"])
    assert less < machines < more


def test_a_stored_study_reuses_its_work_and_one_worker_finds_the_same(dcsim, company, survived):
    options, out, result = survived
    min((out / "parts").glob("*.part")).unlink()
    again = dcsim.json("capacity", *options, "-o", out, "--workers=1")
    assert again["parts_reused"] == len(list((out / "parts").glob("*.part"))) - 1
    assert (again["policies"], again["sensitivity"]) == (result["policies"], result["sensitivity"])


def test_an_interrupted_study_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr("dcsim.report.page.write_report", lambda folder: None)
    made = mixed(tmp_path, 0)

    def stop(done, total):
        if done > 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        api.capacity(made, "wait_p95=20m", out=tmp_path / "plan", progress=stop)
    kind, result = api.resume(tmp_path / "plan")
    assert (kind, result["parts_reused"]) == ("capacity", 6)
    assert result["policies"] == api.capacity(made, "wait_p95=20m")["policies"]


def test_tuning_to_the_target_saves_machines():
    made = scenario(
        "regions", tick="10m", search=BRIEF_SEARCH | {"generations": 4, "population": 8}
    )
    plain, tuned = (
        api.capacity(made, "high=99%", "reserve", episodes=8, tune=each)["policies"][1]
        for each in (False, True)
    )
    assert tuned["machines"] < plain["machines"]
    own = scenario("regions", tick="10m", sites__add=tuned["add"], trace__evaluate="whole")
    assert api.simulate(own, tuned["tuned"], episodes=8)["high_served_share"] == tuned["achieved"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["batch", "--survive=site"], "2 sites or more"),
        (["regions", "--outage=1h"], "--survive site"),
        (["regions", "--survive=site", "--outage=0s"], "more than 0 s"),
        (["regions", "--tune"], "parameters left to tune"),
    ],
)
def test_a_bad_option_is_refused(dcsim, options, message):
    assert message in dcsim.error("capacity", *options)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("wait_p95 ≤ 30 min", 1800),
        ("wait_p95<1 hour", 3600),
        ("wait_p95_s=90", 90),
        ("wait_max=2days", 172_800),
        ("served ≥ 99,125%", 0.99125),
        ("served=0.99", 0.99),
        ("late=0", 0),
        ("wasted=1,5", 1.5),
    ],
)
def test_a_target_as_people_type_it(text, limit):
    (target,) = parse_targets([text], list(METRICS.values()))
    assert target.limit == pytest.approx(limit)


def test_services_that_stay_home_cannot_survive(company):
    result = api.capacity(
        company.scenario(background__failover="none"), policies="local", survive="site"
    )
    assert result["policies"][0]["machines"] is None
    assert "services find no room" in result["verdict"]


def test_the_search_leaves_a_site_where_machines_hardly_help():
    made = scenario("regions", sites__machines=[300, 300, 300], background__source="none")
    fleets = Fleets(Demand(made), keeps=True, survives=False)
    scales, tried = np.array([400, 150, 60]), []

    def lack(fleet):
        return max(0, float(np.exp(-np.divide(fleet, scales)).sum()) - 0.7)

    def short(fleet):
        tried.append(fleet)
        yield []
        return lack(fleet)

    search = cheapest(fleets, short, (1500, 150, 60), (1 / 8, 0.005), 0)
    with pytest.raises(StopIteration) as end:  # noqa: PT012
        while True:
            search.send([] if tried else None)
    # At the optimum each term is in proportion to its scale, so that all slopes are equal.
    least = -(scales * np.log(0.7 * scales / scales.sum())).sum()
    assert lack(end.value.value) == 0
    assert least <= sum(end.value.value) <= 1.03 * least


def test_a_users_fleet_without_its_trace_gets_no_answer_to_send(tmp_path):
    (tmp_path / "hosts.csv").write_text("site,count,cores\na,3,64\n")
    changes = {"sites.inventory": tmp_path / "hosts.csv", "episode": "1h"}
    verdicts = [
        api.capacity(api.load_scenario("regions", None, changes | more), "served=50%")["verdict"]
        for more in ({}, {"background.source": "none"})
    ]
    assert ["made up" in verdict.split(". ")[0] for verdict in verdicts] == [True, False]
