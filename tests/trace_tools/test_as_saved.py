"""A file as people save it gives the clean result, or a message with the option that does."""

import numpy as np
import pyarrow as pa
import pytest

from trace_tools.errors import TraceError
from trace_tools.tables.dates import date_order, parse_dates
from trace_tools.tables.numerals import parse_numbers

CLEAN = "machine_id,time_stamp,cpu\nm_1,1200,12.5\nm_1,1500,50\nm_1,1800,75\n"
BINS = [("m_1", 1200, 12.5), ("m_1", 1500, 50), ("m_1", 1800, 75)]


def table(header, row, times=(1200, 1500, 1800), cpus=(12.5, 50, 75)):
    rows = (row.format(i=i, t=t, c=c) for i, (t, c) in enumerate(zip(times, cpus, strict=True)))
    return "\n".join([header, *rows] if header else rows) + "\n"


MINUTES = (20, 25, 30)
FRACTIONS = (0.125, 0.5, 0.75)
MILLISECONDS = (1_200_000, 1_500_000, 1_800_000)
SAME = {
    "clean": CLEAN,
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "BOM, no header": "\ufeff" + table("", "m_1,{t},{c},90,,,1,2,3"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " "),
    "comma and tab": CLEAN.replace(",", ",\t"),
    "quoted": table('"machine","time","cpu"', '"m_1","{t}","{c}"'),
    "decimal comma": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": table(
        "host;time;cpu", "m_1;{t};{c}", ("1.200", "1.500", "1.800"), ("12,5", 50, 75)
    ),
    "percent signs": table("Host,Time,CPU Usage", "m_1,{t},{c} %"),
    "title": "CPU by machine and time,,\nExported,2024-01-05,\n\n" + CLEAN,
    "empty rows": "\n\n" + CLEAN.replace("\n", "\n\n  \n,,\n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "reordered, index last": table("CpuUtilization,TIMESTAMP,NodeName,", "{c},{t},m_1,{i}"),
    "pandas' numbered header": table(",0,1,2,3,4,5,6,7,8", "{i},m_1,{t},{c},90,,,1,2,3"),
    "index, no header": table("", "{i},m_1,{t},{c},90,,,1,2,3"),
    "unused columns empty, no header": table("", "m_1,{t},{c},,,,,,"),
    "dates, no header": table("", "m_1,1970-01-01 00:{t}:00,{c},90,,,1,2,3", MINUTES),
    "title, no header": "Cluster usage\n\n" + table("", "m_1,{t},{c},90,,,1,2,3"),
    "dropped columns": table("MACHINE_ID,Time_Stamp,CPU_UTIL_PERCENT,mkpi", "m_1,{t},{c},"),
    "no machine column": table("time,cpu,mem", "{t},{c},9{i}"),
    "ISO dates": table("date,cpu", "1970-01-01T00:{t}:00Z,{c}", MINUTES),
    "date and time apart": table("Date,Time,CPU", "1970/1/1,0:{t},{c}", MINUTES),
    "named units": table("time_ms,cpu_fraction", "{t},{c}", MILLISECONDS, FRACTIONS),
    "node table": table("timestamp,nodeid,cpu_utilization", "{t},m_1,{c}", MILLISECONDS, FRACTIONS),
    "other CPU columns": table("time,CPU cores,CPU usage [MHZ],CPU usage [%]", "{t},2,80,{c}"),
    "Latin-1 elsewhere": table("time,cpu,note", "{t},{c},café").encode("latin-1"),
}


@pytest.mark.parametrize("name", SAME)
def test_same_result_as_the_clean_file(run_import, name):
    result = run_import(SAME[name])
    assert [row[:3] for row in result.bins] == BINS
    assert (result.report.rows.read, result.skipped) == (3, {})


SERIAL_DAYS = [f"{25_569 + minutes / 1_440:.8f}" for minutes in MINUTES]
BY_NUMBER = {"columns": {"machine": "1", "time": "2", "cpu": "3"}}
AMBIGUOUS = {
    "--cpu-unit": (table("time,cpu", "{t},{c}", cpus=FRACTIONS), {"cpu_unit": "fraction"}),
    "--time-unit ms": (table("time,cpu", "{t},{c}", MILLISECONDS), {"time_unit": "ms"}),
    "spreadsheet": (table("time,cpu", "{t},{c}", SERIAL_DAYS), {"time_unit": "spreadsheet"}),
    "--date-order": (table("date,cpu", "01/01/1970 00:{t},{c}", MINUTES), {"date_order": "mdy"}),
    "several cpu columns": (
        table("time,cpu_usage,cpu_total", "{t},3,{c}"),
        {"columns": {"cpu": "CPU total"}},
    ),
    "no header": (table("", "m_1,{t},{c}"), BY_NUMBER),
    "4 names but the rows have 3": (table("index,time,machine,cpu", "m_1,{t},{c}"), BY_NUMBER),
}


@pytest.mark.parametrize("message", AMBIGUOUS)
def test_an_ambiguous_file_names_the_option_that_settles_it(run_import, message):
    text, options = AMBIGUOUS[message]
    with pytest.raises(TraceError, match=message):
        run_import(text)
    assert run_import(text, **options).bins == BINS


def test_a_mark_that_could_group_thousands_is_not_guessed(run_import):
    text = "time;cpu\n1.200;20\n1.500;30\n"
    with pytest.raises(TraceError, match="--decimal"):
        run_import(text)
    assert run_import(text, decimal="comma").bins == [("m_1", 1200, 20), ("m_1", 1500, 30)]


@pytest.mark.parametrize("ids", [("a", "b"), (7, 8)])
def test_machines_under_an_unknown_name_are_not_averaged_as_one(run_import, ids):
    text = "box,time,cpu\n{0},0,10\n{1},0,30\n{0},300,10\n{1},300,30\n".format(*ids)
    with pytest.raises(TraceError, match="--columns machine=box"):
        run_import(text)
    assert run_import(text, columns={"machine": "box"}).report.machines == 2
    assert run_import(text, columns={"machine": "@file"}).bins == [("m_1", 0, 20), ("m_1", 300, 20)]


def test_milliseconds_since_1970_need_no_option(run_import):
    result = run_import("time,cpu\n1700000100999,20\n1700000400000,30\n")
    assert result.bins == [("m_1", 1_700_000_100, 20), ("m_1", 1_700_000_400, 30)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("machine,time,cpu\n", "no rows of data"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("time,mem\n0,50\n", "no cpu column"),
        ("time,cpu_steal\n0,50\n", "no cpu column"),
        ("c_1,m_1,10,5,60,1.1,0.2,1,0.1,0.1,4\n", "container_usage"),
        ("m_1,0,21,7,96,100,USING\n", "machine_meta"),
    ],
)
def test_another_kind_of_file_is_named(run_import, text, message):
    with pytest.raises(TraceError, match=message):
        run_import(text)


@pytest.mark.parametrize(
    ("cell", "order", "moment"),
    [
        ("2024-02-03 16:05:06.9", "ymd", "2024-02-03T16:05:06"),
        ("2024-02-03T16:05:06-05:30", "ymd", "2024-02-03T21:35:06"),
        ("2/3/2024 12:05 AM", "mdy", "2024-02-03T00:05"),
        ("2/3/24 4:05 PM", "dmy", "2024-03-02T16:05"),
        ("24/3/2", "ymd", "2024-03-02"),
        ("3-Feb-24", "dmy", "2024-02-03"),
        ("February 3, 2024 16:05", "ymd", "2024-02-03T16:05"),
        ("2/3/2024", "ymd", None),
        ("2023-02-29", "ymd", None),
        ("2/13/2024", "dmy", None),
        ("noon", "ymd", None),
    ],
)
def test_date_spellings(cell, order, moment):
    expected = np.datetime64(moment, "s").astype(float) if moment else np.nan
    np.testing.assert_equal(parse_dates(pa.array([cell]), order), [expected])


def test_one_telling_date_settles_the_order():
    assert date_order(["01/02/2024", "13/02/2024"]) == "dmy"
    assert date_order(["01/02/2024", "01/13/2024"]) == "mdy"
    assert date_order(["01/13/2024", "13/01/2024"]) is None


def test_number_spellings():
    cells = pa.array(["1,234", "1.234", "12,5", "1\u00a0234", " 1e2 %", "0,125", "1 2"])
    np.testing.assert_equal(
        parse_numbers(cells, "."), [1234, 1.234, 12.5, 1234, 100, 0.125, np.nan]
    )
    np.testing.assert_equal(
        parse_numbers(cells, ","), [1.234, 1234, 12.5, 1234, 100, 0.125, np.nan]
    )
