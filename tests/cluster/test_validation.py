"""The results of docs/validation.md, on the public files."""

import os
from pathlib import Path

import pandas as pd
import pytest

from scripts import validate

PAGE = (Path(__file__).parents[2] / "docs" / "validation.md").read_text()


@pytest.fixture
def public():
    if "DCSIM_TRACES" not in os.environ:
        pytest.skip("DCSIM_TRACES is not set")
    return Path(os.environ["DCSIM_TRACES"]).parent


@pytest.mark.parametrize(("log", "order"), validate.STARTS)
def test_the_hashes_are_those_of_the_other_simulators_starts(log, order, public):
    theirs = pd.read_csv(public / "validation" / f"{log.lower()}_starts.csv.gz")
    assert validate.starts_hash(theirs[f"start_{order}"]) == validate.STARTS[log, order]


@pytest.mark.parametrize(
    ("check", "count"), [(validate.queues, 5), (validate.packing, 4), (validate.deferral, 2)]
)
def test_a_table_meets_its_target_and_is_the_one_in_the_manual(check, count, public, tmp_path):
    rows = list(check(public, tmp_path))
    assert [row.met for row in rows] == [True] * count, rows
    assert all(" | ".join(row.cells) in PAGE for row in rows), rows
