"""Energy, outages and a trace's own sites."""

import numpy as np
import pytest

import dcsim
from dcsim.cli.main import main
from dcsim.model.layout import tariff_table
from dcsim.model.records import OUTCOMES
from tests.worlds import Actions, by_hand, scenario, totals_of
from trace_tools.errors import TraceError

HOURLY = {"tick": "1h", "sites__machines": [2, 1], "sites__cores": 100, "links__cost": 0}
POWER = {"idle_w": 100, "peak_w": [300, 600]}


def day_of_prices(path, header="time,berlin (EUR/kWh)\n", row="2026-01-05 {0:02}:00,{1}\n"):
    path.write_text(header + "".join(row.format(hour, hour + 1) for hour in range(24)))
    return str(path)


def test_energy_by_hand(tmp_path):
    rates = {"price": [day_of_prices(tmp_path / "p.csv"), 10], "carbon": [500, 100]}
    energy = POWER | rates | {"price_weight": 2, "carbon_weight": 4}
    three_hours = scenario("regions", **HOURLY, episode="3h", energy=energy)
    batch = by_hand(three_hours, [[100, 50, 80]], [(0, 1, 50, 2, 1)])
    batch.run(policy := Actions(0))
    tallies = batch.tally()[0][0]
    home_kwh = np.array([0.2 + 0.1, 0.2 + 0.2, 0.2 + 0.2])  # two idle machines, and 2 W a busy core
    assert tallies["kwh"] == pytest.approx([home_kwh.sum(), 3 * (0.1 + 0.1)])
    assert tallies["energy_cost"] == pytest.approx([home_kwh @ [1, 2, 3], 6])
    assert tallies["co2_kg"] == pytest.approx([0.55, 0.06])
    assert tallies["reward"][0] == pytest.approx(100 - 0.1 * (2 * (2 + 3) + 4 * 2 * 0.5))
    assert policy.seen[0].charge[0] == pytest.approx([0.002 * (4 + 2), 0.005 * (20 + 0.4)])


def test_cheapest_and_greenest_get_what_they_say():
    energy = POWER | {"peak_w": 400, "price": [0.1, 0.3], "carbon": [600, 50]}
    light = scenario("regions", energy=energy, arrivals__load=0.1, episode="6h")
    local, cheapest, greenest = (
        dcsim.simulate(light, p) for p in ("local", "cheapest", "greenest")
    )
    assert cheapest["energy_cost"] < local["energy_cost"] < greenest["energy_cost"]
    assert greenest["co2_kg"] < local["co2_kg"] < cheapest["co2_kg"]


@pytest.mark.parametrize(
    ("header", "row", "column"),
    [
        ("Prices in EUR/kWh\n\nTime;Berlin;Ohio\n", "25.01.2026 {0:02}:00;{1},0;7\n", ":berlin"),
        ("hour\tEUR/kWh\r\n", "{0}\t{1}\r\n\r\n", ""),
    ],
)
def test_a_price_file_as_people_save_it(tmp_path, header, row, column):
    prices = day_of_prices(tmp_path / "p.csv", header, row) + column
    made = scenario("regions", **HOURLY, energy=POWER | {"price": prices})
    table = tariff_table(made, made.test_s)
    assert table["price"][:-1, 1].tolist() == [*range(1, 25)] * 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("time,a,b\n0,1,2\n60,1,2\n", "FILE:COLUMN"),
        ("seconds,price\n0,1\n60,2\n", "cover that"),
        ("seconds,price\n0,1\n0,2\n", "two values"),
        ("seconds,price\n0,1\n60,dear\n120,3\n", "line 3.*no readable value"),
    ],
)
def test_a_price_file_in_doubt_is_refused(tmp_path, content, message):
    (tmp_path / "p.csv").write_text(content)
    with pytest.raises((dcsim.UserError, TraceError), match=message):
        scenario("regions", energy=POWER | {"price": str(tmp_path / "p.csv")})


def outcomes(batch):
    return [OUTCOMES[outcome] for outcome in batch.own_jobs["outcome"]]


def test_a_site_outage_loses_its_running_jobs_and_shows_only_in_later_reports():
    outage = [{"site": 1, "start": "2h", "duration": "2h"}]
    down = scenario("regions", **HOURLY, episode="6h", outages=outage, energy=POWER)
    away = [(0, tick, 10, 1, 1) for tick in (2, 3, 5)]
    there = [(1, 0, 10, 2, 1), (1, 1, 10, 5, 1), (1, 4, 100, 1, 1)]
    batch = by_hand(down, [[100, 100, 100]], away + there)
    batch.run(policy := Actions(0, 0, 1, 0, 0, 0))
    assert outcomes(batch) == ["outage", "local", "local", "local", "outage", "local"]
    assert [obs.room[0, 1] for obs in policy.seen if obs.site[0] == 0] == [80, 0, 0]
    totals = totals_of(batch.tally()[0][:, 1])
    assert (totals["reward"], totals["lost"]["outage"]["low"]) == (20 + 100, 1)
    assert batch.tally()[0]["kwh"][0, 1] == pytest.approx(4 * 0.1 + 0.005 * (10 + 20 + 100))


def test_a_link_outage_loses_what_is_on_its_way():
    outage = [{"link": [1, 0], "start": "2h", "duration": "1h"}]
    cut = scenario("regions", **HOURLY, episode="6h", outages=outage)
    batch = by_hand(cut, [[100, 100, 100]], [(0, tick, 1, 1, 1) for tick in range(5)])
    batch.run(policy := Actions(*[1] * 5))
    assert outcomes(batch) == ["offloaded", "outage", "outage", "offloaded", "offloaded"]
    assert [(obs.room[0, 1] > 0, obs.age[0, 1]) for obs in policy.seen[1:]] == [
        *[(True, 1), (False, 2), (False, 3), (True, 1)]
    ]


def test_digests_agree_across_runtimes_with_outages_and_prices(tmp_path):
    energy = POWER | {"price": day_of_prices(tmp_path / "p.csv"), "price_weight": 5}
    outages = [{"site": 2, "start": "1h", "duration": "20m"}]
    outages += [{"link": [0, 1], "start": "30m", "duration": "1h"}]
    rough = scenario("regions", episode="2h", energy=energy, outages=outages)
    inline, processes = (
        dcsim.simulate(rough, "overflow", runtime=r) for r in ("inline", "processes")
    )
    assert inline["lost"]["outage"]["low"] > 0
    assert (inline["digest"], inline["kwh"]) == (processes["digest"], processes["kwh"])


def test_a_site_column_maps_machines_to_sites(tmp_path):
    hosts = {"a": ("tokyo", 40), "b": ("berlin", 2), "c": ("berlin", 50), "d": ("ohio", 30)}
    rows = [f"{h},{300 * n},{cpu},{site}" for h, (site, cpu) in hosts.items() for n in range(576)]
    (tmp_path / "export.csv").write_text("\n".join(["host,timestamp,cpu,site", *rows]))
    trace = str(tmp_path / "ours.parquet")
    main(["trace", "import", str(tmp_path / "export.csv"), "-o", trace], standalone_mode=False)
    ours = scenario("regions", trace, outages=[{"site": "ohio", "start": "0s", "duration": "1d"}])
    assert ours.machine_ids == (("b", "c"), ("d",), ("a",))
    assert ours.config.shift_ticks == [0, 0, 0]
    assert [site["work_served"] > 0 for site in dcsim.simulate(ours, "local")["sites"]] == [1, 0, 1]
    assert scenario("regions", trace, sites__names=["tokyo", "ohio"]).machine_ids == (
        ("a",),
        ("d",),
    )


def test_sites_named_by_numbers_and_a_machine_with_a_hole(tmp_path):
    hosts = {"a": (1, 576), "b": (1, 300), "c": (2, 576), "d": (2, 576)}
    rows = [f"{h},{300 * n},40,{site}" for h, (site, bins) in hosts.items() for n in range(bins)]
    (tmp_path / "export.csv").write_text("\n".join(["host,timestamp,cpu,site", *rows]))
    trace = str(tmp_path / "ours.parquet")
    main(["trace", "import", str(tmp_path / "export.csv"), "-o", trace], standalone_mode=False)
    ours = scenario("regions", trace)
    assert ours.machine_ids == (("a", "b"), ("c", "d"))
    assert ours.config.site_number(1) == 0


def test_a_tariff_in_times_of_day(tmp_path):
    (tmp_path / "p.csv").write_text("time,price\n07:00,0.3\n22:00,0.1\n")
    made = scenario("regions", **HOURLY, energy=POWER | {"price": str(tmp_path / "p.csv")})
    prices = tariff_table(made, made.test_s)["price"][:-1, 0]
    assert prices.tolist() == ([0.1] * 7 + [0.3] * 15 + [0.1] * 2) * 2
