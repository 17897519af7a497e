"""Dates in parts, in digits and in ctime's order, and hours that are counted from midnight."""

from datetime import datetime

import numpy as np
import pytest

from trace_tools.errors import TraceError
from trace_tools.signal_file import read_signal

NINE = 1_747_126_800  # 2025-05-13 09:00 UTC


@pytest.fixture
def prices(tmp_path):
    def run(header, rows, options=""):
        (tmp_path / "p.csv").write_text("\n".join([header, *rows]))
        return read_signal(f"{tmp_path / 'p.csv'}{options}")

    return run


def numbered(days):
    cells = [f"{day},{number}" for day, numbers in days.items() for number in numbers]
    return [f"{cell},{row}" for row, cell in enumerate(cells)]


def upto(last):
    return [*range(1, last + 1)]


@pytest.mark.parametrize(
    ("name", "days", "step_s"),
    [
        ("hour", {"2025-03-29": upto(24), "2025-03-30": upto(23), "2025-03-31": upto(24)}, 3_600),
        ("hour", {"2025-03-30": upto(23)}, 3_600),
        ("hour", {"2025-03-30": range(23), "2025-03-31": range(24)}, 3_600),
        ("hour", {"2025-10-26": upto(25), "2025-10-27": upto(24)}, 3_600),
        ("period", {"2025-03-30": upto(46), "2025-03-31": upto(48)}, 1_800),
        ("period", {"2025-10-26": upto(100), "2025-10-27": upto(96)}, 900),
        # These follow the clock.
        ("hour", {"2025-03-30": [1, 2, *upto(24)[3:]], "2025-03-31": upto(24)}, 3_600),
        ("hour", {"2025-10-26": [1, 2, 3, *upto(24)[2:]], "2025-10-27": upto(24)}, 3_600),
        ("hour", {"2025-10-26": [1, 2, 3, 25, *upto(24)[3:]], "2025-10-27": upto(24)}, 3_600),
    ],
)
def test_numbered_hours_run_evenly_across_a_change_of_the_clock(prices, name, days, step_s):
    rows = numbered(days)
    signal = prices(f"date,{name},EUR/kWh", rows, " --time-zone Europe/Berlin")
    first = min(days)
    start_s = datetime.fromisoformat(f"{first}T00:00+0{1 if '-03-' in first else 2}:00").timestamp()
    assert signal.values.tolist() == [*range(len(rows))]
    assert signal.time_s.tolist() == (start_s + step_s * np.arange(len(rows))).tolist()


@pytest.mark.parametrize(("day", "hours"), [("2025-03-30", 23), ("2025-10-26", 25)])
def test_a_short_or_long_day_needs_its_zone(prices, day, hours):
    with pytest.raises(TraceError, match=f"{day} has {hours} hours.*--time-zone"):
        prices("date,hour,EUR/kWh", numbered({day: upto(hours), "2025-10-27": upto(24)}))


def test_a_settlement_date_with_a_time_ends_its_period(prices):
    header = "REGION,SETTLEMENTDATE,TOTALDEMAND,RRP,PERIODTYPE"
    rows = [f"NSW1,2025/05/13 19:{m:02}:00,7000.{m},{m},TRADE" for m in (5, 10, 15)]
    with pytest.raises(TraceError, match=r"--time-zone \+10:00"):
        prices(header, rows, ":RRP")
    signal = prices(header, rows, ":RRP --time-zone +10:00 --unit AUD/MWh")
    assert signal.time_s.tolist() == [NINE, NINE + 300, NINE + 600]
    days = prices("Settlement Date,price", ["2025-05-13,1", "2025-05-14,2"])
    assert days.time_s[0] == NINE - 9 * 3_600


@pytest.mark.parametrize(
    ("names", "cell", "order"),
    [
        ("Year,Month,Day,Hour", "2025,5,13,{:d}", None),
        ("day,month,year,hour,minute", "13,May,25,{:d},0", None),
        ("Year,Month,Day,Time", "2025,05,13,{:02}:00", None),
        ("time", "Tue May 13 {:02}:00:00 2025", None),
        ("time", "Tue May 13 {:02}:00:00 UTC 2025", None),
        ("time", '"Tue, 13 May 2025 {:02}:00:00 +0000"', None),
        ("time", "250513{:02}00", "ymd"),
        ("time", "250513{:02}0000", "ymd"),
        ("time", "250513-{:02}00", "ymd"),
        ("time", "13052025{:02}0000", "dmy"),
        ("date,hour", "250513,{:d}", "ymd"),
        ("date,hour", "51325,{:d}", "mdy"),
    ],
)
def test_every_kind_of_table_reads_these_dates(prices, run_import, run_jobs, names, cell, order):
    cells, times_s = [cell.format(hour) for hour in (9, 10)], [NINE, NINE + 3_600]
    usage = "\n".join([f"{names},cpu_pct", *(f"{own},20" for own in cells)])
    jobs = "\n".join([f"{names},duration_s,cores", *(f"{own},60,2" for own in cells)])
    for run, text in ((run_import, usage), (run_jobs, jobs)) if order else ():
        with pytest.raises(TraceError, match=f"--date-order {order}"):
            run(text)
    assert [own[1] for own in run_import(usage, date_order=order).bins] == times_s
    assert run_jobs(jobs, date_order=order)[1].arrival_s.tolist() == times_s
    option = f" --date-order {order}" if order else ""
    signal = prices(f"{names},price", [f"{own},1" for own in cells], option)
    assert signal.time_s.tolist() == times_s


def test_ctime_pads_its_day_with_a_space(prices):
    assert prices("time,price", ["Sat May  3 09:00:00 2025,1"]).time_s[0] == NINE - 10 * 86_400
