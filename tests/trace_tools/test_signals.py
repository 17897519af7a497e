"""Prices and carbon: their units, their clocks, and what counts only within a run's span."""

import pytest

from trace_tools.errors import TraceError
from trace_tools.signal_file import read_signal

HOUR, DAY = 3_600, 86_400
MAY_13 = 1_747_094_400


@pytest.fixture
def read(tmp_path):
    def run(text, options=""):
        (tmp_path / "p.csv").write_text(text)
        return read_signal(f"{tmp_path / 'p.csv'}{options}")

    return run


def hourly(days, but=None):
    """Return prices of 0.1 from 13 May, with some hours' cells replaced, or with None left out."""
    cells = dict.fromkeys(range(24 * days), "0.1") | (but or {})
    lines = [f"2025-05-{13 + h // 24} {h % 24}:00,{c}" for h, c in cells.items() if c is not None]
    return "\n".join(["time,price", *lines])


@pytest.mark.parametrize(
    ("name", "cell", "value"),
    [
        ("Price [EUR/MWh]", "80", 0.08),
        ("Preis (ct/kWh)", "12.5", 0.125),
        ("LMP $/MWh", "$40", 0.04),
        ("price_cents", "20", 0.2),
        ("p/kWh", "20", 0.2),
        ("Price (mills/kWh)", "45", 0.045),
        ("co2_lbs_per_mwh", "1000", 453.59237),
        ("tCO2/MWh", "0.4", 400),
        ("kgCO2e per kWh", "0.4", 400),
        ("carbon_g_per_kwh", "400", 400),
        ("carbon,unit", "0.4,kg/kWh", 400),
        ("PRICE (EUR/MWH)", "(80)", -0.08),
        ("site_c", "0.4", 0.4),
    ],
)
def test_units_become_those_of_a_kwh(read, name, cell, value):
    assert read(f"time,{name}\n00:00,{cell}\n").values.tolist() == [pytest.approx(value)]


@pytest.mark.parametrize(
    "text",
    [
        "time,price\n00:00,1\n12:00,2\n",
        "00:00,1\n12:00,2\n",
        "Hour Ending,price\n12:00,1\n24:00,2\n",
        "period,price\n00:00-12:00,1\n12:00-24:00,2\n",
        "date,time,price\n2025-05-13,00:00,1\n2025-05-13,12:00,2\n",
        "date,from,to,price\n2025-05-13,00:00,12:00,1\n2025-05-13,12:00,00:00,2\n",
        "interval_end,price\n2025-05-13 12:00,1\n2025-05-14 00:00,2\n",
        ",0\n2025-05-13 00:00:00+00:00,1\n2025-05-13 12:00:00+00:00,2\n",
        "issued,datetime,price\n2025-05-12,2025-05-13 00:00,1\n2025-05-12,2025-05-13 12:00,2\n",
        "time    price\n00:00       1\n12:00       2\n",
    ],
)
def test_one_day_repeats_however_its_times_are_written(read, text):
    part = read(text).over((DAY, 2 * DAY - 1))
    assert (part.time_s.tolist(), part.values.tolist()) == ([DAY, DAY + 12 * HOUR], [1, 2])


def test_times_of_day_follow_their_zones_summer_time(read):
    signal = read("time,price\n00:00,1\n12:00,2\n", " --time-zone Europe/Berlin")
    for day_s, offset in ((MAY_13, 2), (MAY_13 - 100 * DAY, 1)):
        assert signal.over((day_s, day_s + 13 * HOUR)).time_s[1] == day_s + (12 - offset) * HOUR


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (hourly(3, dict.fromkeys(range(30, 36))), "no value from 2025-05-14 06:00"),
        (hourly(3, dict.fromkeys(range(30, 36), "-")), "no value from 2025-05-14 06:00"),
        (hourly(3, {30: "-9999"}), "line 32: -9999 is no possible price"),
        (hourly(3, {30: "1e20"}), "line 32: 1e.20 is no possible price"),
        (hourly(3, {30: "#REF!"}), "line 32.*no readable value"),
        (
            hourly(3) + "\n2025-05-14 6:00,0.3",
            "two values for 2025-05-14 06:00, in lines 32 and 74",
        ),
    ],
)
def test_a_flaw_stops_only_a_span_that_holds_it(read, text, message):
    signal = read(text)
    assert set(signal.over((MAY_13, MAY_13 + DAY), "price").values) == {0.1}
    with pytest.raises(TraceError, match=message):
        signal.over((MAY_13, MAY_13 + 2 * DAY), "price")


def test_a_short_gap_is_held_and_said(read):
    (note,) = read(hourly(2, {30: None})).over((MAY_13, MAY_13 + 2 * DAY)).report.notes
    assert "lacks 1h of values, first at 2025-05-14 06:00" in note


def test_a_price_too_high_for_a_kwh_needs_its_unit(read):
    with pytest.raises(TraceError, match="--unit EUR/MWh"):
        read("time,price\n00:00,80\n").over((0, DAY), "price")
    assert read("time,price\n00:00,80\n", " --unit EUR/MWh").values.tolist() == [0.08]
    with pytest.raises(TraceError, match="holds price, not carbon"):
        read("time,price\n00:00,8\n").over((0, DAY), "carbon")


def test_rows_of_several_zones_need_a_choice(read):
    text = "time,zone,price\n00:00,N,1\n00:00,S,2\n12:00,N,1\n12:00,S,2\n"
    with pytest.raises(TraceError, match="--where zone=N"):
        read(text).over((0, DAY))
    assert read(text, ":price --where zone=S").values.tolist() == [2, 2]


@pytest.mark.parametrize("name", ["price", "price per kWh"])
def test_a_price_that_could_be_cents_needs_its_money(read, name):
    text = f"time,{name}\n00:00,14\n"
    with pytest.raises(TraceError, match="--unit ct/kWh"):
        read(text).over((0, DAY), "price")
    assert read(text, " --unit ct/kWh").over((0, DAY), "price").values[0] == pytest.approx(0.14)
    assert read(text, " --unit Rs/kWh").over((0, DAY), "price").values[0] == 14
