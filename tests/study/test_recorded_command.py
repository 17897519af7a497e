"""The command in a run's record repeats the run."""

import json
from pathlib import Path

import pytest

from dcsim.study.sweep import parse_vary, vary_text


@pytest.mark.parametrize(
    "values",
    [
        [0.5, 1e-9, 2, True],
        ["1h", "best-fit", "sjf:backfill=easy", "12", "true", "my prices, März.csv"],
        [[], [{"site": "north", "start": "2023-06-08 14:00", "duration": "5m"}]],
        [{"São Paulo": 2, "north": [1, 2]}],
    ],
)
def test_the_values_of_a_sweep_are_read_back(values):
    assert parse_vary(vary_text("key", values)) == ("key", values)


def test_a_sweep_of_outages_against_a_labelled_baseline_is_repeated(dcsim, tiny, monkeypatch):
    monkeypatch.setattr("dcsim.report.page.write_report", lambda folder: None)
    vary = "--vary=outages=[],[{site=1,start=5m,duration=1h}]"
    rows = "-plocal", "-preward=overflow", "--baseline=reward"
    dcsim("sweep", tiny, vary, *rows, "--episodes=2", "--workers=1", "-o", "first")
    monkeypatch.chdir("first")
    first = json.loads(Path("run.json").read_bytes())
    dcsim(*first["command"][1:], "--workers=1", "-o", "../again")
    again = json.loads(Path("../again/run.json").read_bytes())
    assert again["result"]["baseline"] == "reward"
    assert again["result"]["points"] == first["result"]["points"]
