"""A site believes only what a peer could have sent."""

import numpy as np
import pytest

from dcsim.errors import RunError
from tests.peers import run_with, setting
from tests.worlds import BRIEF_LEARNING, scenario

SHORT = {"episode": "20m", "warmup": "0s"}
WRONG = {
    ("mail", "offloads"): {
        "duration": [0, -5, 201],
        "cores": [0, -1, 44, 0.3, np.nan],
        "priority": [-1, 4, np.nan],
        "index": [-1, 10**6],
        "tick": [-1, 15, 2**31 - 1],
        "episode": [-1, 2],
        "origin": [-1, 4],
        "destination": [-1, 4],
    },
    ("mail", "reports"): {"site": [4], "episode": [2], "tick": [-1, 15], "room": [np.nan]},
    ("outcomes", "outcomes"): {
        "index": [-1, 10**6],
        "episode": [-1, 2],
        "origin": [4],
        "destination": [9],
        "outcome": [-1, 0, 6],
        "machine": [-2, 4],
        "served": [2, np.nan],
        "reward": [np.inf],
    },
}


@pytest.mark.parametrize(
    "change",
    [
        (*where, field, value)
        for where, fields in WRONG.items()
        for field, values in fields.items()
        for value in values
    ],
    ids=str,
)
def test_an_impossible_value_ends_the_run(change):
    with pytest.raises(RunError, match="a peer sent"):
        run_with(scenario("regions", **SHORT), "random", setting(*change))


@pytest.mark.parametrize(
    "change", [lambda a: a[1:], lambda a: np.concatenate([a[:1], a[:-1]]), lambda a: a["tick"]]
)
@pytest.mark.parametrize("where", [("mail", "offloads"), ("outcomes", "outcomes")])
def test_a_job_that_is_dropped_or_repeated_ends_the_run(where, change):
    def meddle(subject, arrays):
        if subject == where[0]:
            arrays[where[1]] = change(arrays[where[1]])

    with pytest.raises(RunError, match="a peer sent"):
        run_with(scenario("regions", **SHORT), "random", meddle)


@pytest.mark.parametrize("change", [lambda a: a[1:], lambda a: a[:, 1:], lambda a: a * np.nan])
@pytest.mark.parametrize("where", ["background", "begin"])
@pytest.mark.parametrize("name", ["reports/spare", "reports/demand"])
def test_a_background_that_does_not_fit_ends_the_run(name, where, change):
    def meddle(subject, arrays):
        if subject == where:
            arrays[name] = change(arrays[name])

    failing = scenario("regions", outages=[{"site": 0, "start": "5m", "duration": "5m"}], **SHORT)
    with pytest.raises(RunError, match="background does not fit"):
        run_with(scenario("thesis") if "spare" in name else failing, "random", meddle)


def test_crossings_that_do_not_match_end_the_training():
    def meddle(subject, arrays):
        if "transitions/Landed.job" in arrays:
            arrays["transitions/Landed.job"] += 10**6

    learning = scenario("regions", learning=BRIEF_LEARNING, **SHORT)
    with pytest.raises(RunError, match="not those that landed"):
        run_with(learning, "ssd", meddle, trains=True)
