"""Tables with one column a machine."""

import numpy as np
import pandas as pd
import pytest

from trace_tools.errors import TraceError
from trace_tools.tables import sources
from trace_tools.tables.reader import MALFORMED

WIDE = "time,m_1,m_2\n0,12.5,0.5\n300,50,\n600,75,0.25\n"
BINS = [("m_1", 0, 12.5), ("m_1", 300, 50), ("m_1", 600, 75), ("m_2", 0, 0.5), ("m_2", 600, 0.25)]
HEADER = {"machine": "@header"}


@pytest.mark.parametrize(
    "text",
    [
        WIDE,
        "CPU\n\n" + WIDE.replace(",", ";").replace(".", ","),
        ",m_2,Time,m_1\n0,0.5%,0,12.5%\n1,,300,50%\n2,0.25%,600,75%\n",
        "date,time,m_1,m_2\n1970-01-01,0:00,12.5,0.5\n1970-01-01,0:05,50,\n1970-01-01,0:10,75,.25",
    ],
)
def test_names_of_machines_in_the_header_need_no_option(run_import, text):
    result = run_import(text)
    assert (result.bins, result.skipped) == (BINS, {"no CPU value": 1})


def test_machines_may_be_numbers(run_import):
    assert run_import(WIDE.replace("m_", "")).bins == [(m[2:], *rest) for m, *rest in BINS]


@pytest.mark.parametrize("names", [("db", "web"), ("load1", "load5"), ("cpu0", "cpu1")])
def test_other_names_need_the_option(run_import, names):
    text = WIDE.replace("m_1,m_2", ",".join(names))
    with pytest.raises(TraceError, match="machine=@header"):
        run_import(text)
    assert [row[0] for row in run_import(text, columns=HEADER).bins[2:4]] == list(names)


def test_each_cell_counts_as_a_row(run_import):
    good = "0,10,20,30\n" * 9
    result = run_import(f"time,m_1,m_2,Total\n{good}0,10,down,10\n\n300,-1,30,30\n600,5\n")
    assert result.bins == [("m_1", 0, 10), ("m_2", 0, 20), ("m_2", 300, 30)]
    assert {why: (lost.rows, lost.line) for why, lost in result.report.rows.skipped.items()} == {
        MALFORMED: (3, 14),
        "a row of totals": (11, 2),
        "CPU unreadable": (1, 11),
        "CPU marked invalid (-1 or 101)": (1, 13),
    }
    assert result.report.rows.read == 12 * 3


def test_two_columns_of_one_name_are_not_merged(run_import):
    with pytest.raises(TraceError, match="2 columns for machine 'm_1'"):
        run_import(WIDE.replace("m_2", "m_1"))


def test_a_pivot_of_many_machines_gives_the_long_tables_bins(run_import, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 20_000)
    cpu = np.random.default_rng(0).integers(101, size=(30, 1_200))
    pivot = pd.DataFrame(cpu, pd.Index(np.arange(30) * 60, name="time")).add_prefix("node-")
    long = pivot.reset_index().melt("time", var_name="host", value_name="cpu")
    assert run_import(pivot.to_csv()).bins == run_import(long.to_csv()).bins
