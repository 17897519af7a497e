"""Planning on a user's own exports, against what pandas makes of the same exports."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dcsim as api
from dcsim.model.simulator import Simulator
from dcsim.scenario.streams import Purpose
from tests.company import SITES, TIMES

CORES = pd.Series({site: sum(about[0]) for site, about in SITES.items()})
HOSTS = np.array([len(about[0]) for about in SITES.values()])
OUTAGE = "outages=[{site=Dallas, start=2024-05-07 18:00, duration=4h}]"


def meets(result, share=0.99):
    return result["served_share"] >= share and not result["background_unserved"]


def test_the_whole_span_counts_with_each_machines_own_size(company):
    result = api.simulate(company.scenario(), "local")
    asked = {site["name"]: site["background"] for site in result["sites"]}
    assert asked == pytest.approx((company.services.sum() / 4).to_dict(), rel=1e-4)


@pytest.mark.parametrize("few_jobs", [False, True])
def test_capacity_holds_the_services_peak_and_no_machine_is_spare(company, few_jobs, tmp_path):
    if few_jobs:
        company = company.but(tmp_path, jobs=company.jobs[::150].assign(cpus=1))
    for row in api.capacity(company.scenario(), "served=99%", ["overflow"])["policies"]:
        assert (row["cores_by_site"] >= company.services.max()).all()
        assert row["add"] == (row["by_site"] - HOSTS).tolist()
        played = api.simulate(company.scenario(sites__add=row["add"]), row["name"])
        assert meets(played)
        assert played["served_share"] == pytest.approx(row["achieved"])
        for one in np.eye(3, dtype=int):
            fewer = company.scenario(sites__machines=row["by_site"] - one)
            assert not meets(api.simulate(fewer, row["name"]))


def test_work_above_a_machines_limit_is_not_served(company):
    result = api.simulate(company.scenario(background__limit=0.9), "local")
    assert result["overload"] > 10
    served = (result["work_served"] - result["overload"]) / result["work_arrived"]
    assert result["served_share"] == pytest.approx(served)
    by_site = [site["served_share"] * site["work_arrived"] for site in result["sites"]]
    assert sum(by_site) == pytest.approx(served * result["work_arrived"])


@pytest.mark.parametrize("failover", ["spread", "none"])
def test_a_lost_sites_services_move_and_what_finds_no_room_leads(dcsim, company, failover):
    hours = company.services["2024-05-07 18:00":"2024-05-07 21:45"]
    beyond = (hours.sum(axis=1) - CORES.drop("dallas").sum()).clip(lower=0)
    expected = (beyond if failover == "spread" else hours.dallas).sum() / 4
    options = *company.arguments, "--set", OUTAGE, "--set", f"background.failover={failover}"
    inline, processes = (
        dcsim.json("simulate", *options, "-poverflow", "--runtime", runtime)
        for runtime in ("inline", "processes")
    )
    assert inline["background_unserved"] == pytest.approx(expected, abs=0.05)
    assert expected > 500
    for key in ("digest", "background_unserved", "co2_kg"):
        assert inline[key] == processes[key]
    for command in (
        ["simulate", "-plocal", "--runtime=inline"],
        ["compare", "-plocal"],
        ["capacity", "-plocal"],
        ["sweep", "-plocal", "--vary=links.cost=0"],
    ):
        first = dcsim(*command, *options).stdout.splitlines()[0]
        assert "core-hours of the services' demand go unserved" in first
        assert float(first.split()[0].replace(",", "")) == pytest.approx(expected, abs=0.6)


def test_capacity_buys_the_room_that_failover_needs(dcsim, company):
    (row,) = dcsim.json("capacity", *company.arguments, "--set", OUTAGE, "-plocal")["policies"]
    peak = company.services["2024-05-07 18:00":"2024-05-07 21:45"].sum(axis=1).max()
    assert peak <= row["cores_by_site"][0] + row["cores_by_site"][2] < peak + 64


def test_failover_takes_the_same_share_of_every_running_sites_room(company, tmp_path):
    outage = [{"site": "bergen", "start": "2024-05-08 12:00", "duration": "15m"}]
    api.simulate(company.scenario(outages=outage), "local", out=tmp_path)
    then = pd.Timestamp("2024-05-08 12:00", tz="UTC")
    ticks = pd.read_parquet(tmp_path / "ticks.parquet").set_index(["time_s", "site_name"])
    own, room = company.services.loc[then], (CORES - company.services.loc[then]).drop("bergen")
    expected = (own + own.bergen * room / room.sum()).fillna(0)
    moved = ticks.background_cores[int(then.timestamp())]
    assert moved.to_dict() == pytest.approx(expected.to_dict(), abs=0.05)


def test_greenest_saves_no_more_than_hindsight_could(company):
    """With hindsight and no limit on room, each job runs where its hours emit least."""
    machines = pd.Series(HOSTS, CORES.index)
    kg = company.carbon / 1000 * (0.3 * machines / CORES) / 4  # of a core for a tick
    saved = 0
    for job in company.jobs.itertuples():
        first = (job.submit_time - TIMES[0]) // pd.Timedelta("15min")
        home, sent = (
            kg.iloc[tick : tick + job.duration_s // 900].sum() for tick in (first, first + 1)
        )
        saved += job.cpus * max(0, home[job.site] - sent.drop(job.site).min())
    roomy = company.scenario(sites__add=[18, 0, 8], service__placement="worst-fit")
    local, greenest = (api.simulate(roomy, policy) for policy in ("local", "greenest"))
    assert min(local["served_share"], greenest["served_share"]) > 0.999
    assert 0.95 * saved < local["co2_kg"] - greenest["co2_kg"] <= saved * (1 + 1e-6)

    idle = (company.carbon / 1000 * 0.1 * (machines + np.array([18, 0, 8])) / 4).to_numpy().sum()
    assert local["co2_kg"] > idle + (kg * company.services).to_numpy().sum()
    local, greenest = (api.simulate(company.scenario(), policy) for policy in ("local", "greenest"))
    assert 0 < local["co2_kg"] - greenest["co2_kg"] < saved


def test_a_host_with_a_hole_stays_and_follows_its_site(company, tmp_path):
    usage = company.usage
    hole = (usage.host == "dallas-9") & usage.time.between("2024-05-07 17:00Z", "2024-05-07 21:45Z")
    holed = company.but(tmp_path, usage=usage[~hole]).scenario()
    result = api.simulate(holed, "local")
    assert holed.config.machine_counts == HOSTS.tolist()
    assert "5.0 machine-hours on 1 machine (dallas-9)" in " ".join(result["notes"])
    assert result["filled_share"] == pytest.approx(20 / len(usage))
    demand = Simulator(holed).background(Purpose.TEST).demand[:, 1]
    assert demand == pytest.approx(company.services.dallas.to_numpy(), abs=4)


def test_a_fleet_keeps_its_mix_and_its_demand_as_it_shrinks_and_grows(company):
    before = []
    for add in (-8, -4, 0, 8, 16):
        made = company.scenario(sites__add={"dallas": add})
        machines = made.fleet[1]
        assert (machines.cores == 64).sum() == pytest.approx((16 + add) * 10 / 16, abs=0.5)
        assert set(before) <= set(before := machines.models.tolist())
        spare = Simulator(made).background(Purpose.TEST).spare[:, 6:-8]
        room = (machines.total_cores - company.services.dallas).clip(lower=0)
        assert spare.sum(axis=1) == pytest.approx(room.to_numpy(), abs=0.1)


def test_a_records_interval_is_over_its_days(company, tmp_path):
    row = api.compare(company.scenario(), ["local", "least-loaded"])["policies"][1]
    days = []
    for policy in ("local", "least-loaded"):
        api.simulate(company.scenario(), policy, out=tmp_path / policy)
        days.append(
            pd.read_parquet(tmp_path / policy / "blocks.parquet").groupby("block").reward.sum()
        )
    interval = stats.ttest_rel(days[1], days[0]).confidence_interval()
    assert row["vs_baseline_ci"] == pytest.approx([6 * interval.low, 6 * interval.high])


@pytest.mark.parametrize(
    ("key", "value"),
    [("sites.names", ["poznan", "bergen", "dallas"]), ("sites.machines", [9, 9, 9])],
)
def test_a_sweep_means_by_a_key_what_set_means(company, key, value):
    (point,) = api.sweep(company.scenario(), {key: [value]}, ["overflow"])["points"]
    alone = api.simulate(company.scenario(**{key: value}), "overflow")
    assert (point["reward"], point["co2_kg"]) == pytest.approx((alone["reward"], alone["co2_kg"]))


def test_the_highest_load_of_a_record_is_one_that_it_carries(company):
    (row,) = api.capacity(company.scenario(), "served=90%", ["local"], find="load")["policies"]
    for step, met in zip((0, 0.005), (True, False), strict=True):
        grown = company.scenario(arrivals__scale=row["load_factor"] + step)
        assert meets(api.simulate(grown, "local"), 0.9) == met


def test_a_stored_config_runs_as_it_is(company, tmp_path):
    made = company.scenario(
        sites__add={"bergen": -1}, outages=[{"site": 1, "start": "2024-05-08", "duration": "1h"}]
    )
    first = api.simulate(made, "overflow", out=tmp_path)
    assert "2024-05-08 00:00" in (tmp_path / "config.toml").read_text()
    again = api.load_scenario(tmp_path / "config.toml", company.trace)
    assert api.simulate(again, "overflow")["digest"] == first["digest"]


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("sites.add={dalas=3}", "the sites are bergen, dallas, poznan"),
        ("sites.add.bergen=-6", "leaves bergen with no machine"),
        ("outages=[{site=dallas,start=2025-01-01,duration=1h}]", "2024-05-06 to 2024-05-11"),
        ("trace.start=2d", "must lie in the trace, 2024-05-06 to 2024-05-11"),
    ],
)
def test_a_mistake_is_named_with_sites_and_dates(dcsim, company, assignment, message):
    command = "simulate", *company.arguments, "-plocal", "--runtime=inline", "--set", assignment
    assert message in dcsim.error(*command)


def test_a_value_by_name_leaves_the_other_sites_as_they_were(company):
    lower = company.scenario(energy={"idle_w": {"Dallas": 50}, "peak_w": {"dallas": 350}})
    before, after = (api.simulate(made, "local")["kwh"] for made in (company.scenario(), lower))
    assert before - after == pytest.approx(16 * 0.05 * 144)


def test_samples_too_far_apart_are_not_filled_into_a_flat_line(company, tmp_path):
    sparse = company.but(tmp_path, usage=company.usage[company.usage.time.dt.minute == 0])
    with pytest.raises(api.UserError, match="--step"):
        sparse.scenario()


def test_replaced_hosts_count_once_and_their_load_stays(dcsim, company, tmp_path):
    usage = company.usage
    renamed = (usage.site == "poznan") & (usage.time >= "2024-05-09")
    ours = company.but(
        tmp_path, usage=usage.assign(host=usage.host.mask(renamed, usage.host + "b"))
    )
    before, after = (
        dcsim.json("simulate", *each.arguments, "--set", OUTAGE, "-plocal")
        for each in (company, ours)
    )
    assert ours.scenario().config.machine_counts == HOSTS.tolist()
    for key in ("background", "background_unserved", "filled_share"):
        assert after[key] == pytest.approx(before[key])
    assert "Retired earlier: poznan-0," in " ".join(after["notes"])


def test_a_dated_outage_counts_in_full_where_jobs_are_made_up(dcsim, company):
    command = (
        "simulate",
        "regions",
        "--set=tick=15m",
        "--trace",
        company.trace,
        "--set",
        OUTAGE,
        "-plocal",
    )
    recorded = dcsim.json("simulate", *company.arguments, "--set", OUTAGE, "-plocal")
    assert dcsim.json(*command)["verdict"].split(". ")[0] == recorded["verdict"].split(". ")[0]
    assert "a multiple of 6" in dcsim.error(*command, "--episodes=2")


def test_a_sites_column_of_carbon_follows_it(company):
    backwards = company.scenario(sites__names=list(SITES)[::-1])
    emitted = [api.simulate(made, "local")["co2_kg"] for made in (company.scenario(), backwards)]
    assert emitted[0] == pytest.approx(emitted[1])
    with pytest.raises(api.UserError, match="column of another site"):
        company.scenario(energy__carbon=["carbon.csv:poznan", "carbon.csv:bergen"])


def test_an_unreachable_target_names_its_cause(company, tmp_path):
    jobs = company.jobs.assign(cpus=company.jobs.cpus.replace(26, 48))
    result = api.capacity(company.but(tmp_path, jobs=jobs).scenario(), policies=["local"])
    assert "fit on no machine" in result["verdict"]
    count = ((jobs.cpus == 48) & (jobs.site == "poznan")).sum()
    assert f"{count} ask for all of their site's largest machine" in " ".join(result["notes"])
