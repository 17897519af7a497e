"""A site believes only what a peer could have sent."""

import numpy as np
import pytest
from msgspec.structs import force_setattr

from dcsim.errors import RunError
from dcsim.runtime.messages import Act, Goodbye, ListCheckpoints, Ready, Restore, Save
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
@pytest.mark.parametrize("where", ["mail", "outcomes"])
def test_a_job_that_is_dropped_or_repeated_ends_the_run(where, change):
    def meddle(step, message):
        if step == where == "mail":
            message.offloads = list(map(change, message.offloads))
        elif step == where:
            force_setattr(message, "jobs", change(message.jobs))

    with pytest.raises(RunError, match="a peer sent"):
        run_with(scenario("regions", **SHORT), "random", meddle)


@pytest.mark.parametrize("change", [lambda a: a[1:], lambda a: a[:, 1:], lambda a: a * np.nan])
@pytest.mark.parametrize("where", ["background", "begin"])
@pytest.mark.parametrize("name", ["spare", "demand"])
def test_a_background_that_does_not_fit_ends_the_run(name, where, change):
    def meddle(step, message):
        if step == where:
            shared = message.background if step == "begin" else message
            force_setattr(shared, name, change(getattr(shared, name)))

    failing = scenario("regions", outages=[{"site": 0, "start": "5m", "duration": "5m"}], **SHORT)
    with pytest.raises(RunError, match="background does not fit"):
        run_with(scenario("thesis") if "spare" in name else failing, "random", meddle)


def test_crossings_that_do_not_match_end_the_training():
    def meddle(step, message):
        if step == "results" and "transitions/Landed.job" in message.sent:
            message.sent["transitions/Landed.job"] += 10**6

    learning = scenario("regions", learning=BRIEF_LEARNING, **SHORT)
    with pytest.raises(RunError, match="not those that landed"):
        run_with(learning, "ssd", meddle)


@pytest.mark.parametrize(
    ("step", "name", "array"),
    [
        ("results", "gradients/a", np.ones(1)),
        ("results", "weights/a/b", np.ones(())),
        ("results", "q_values/a", np.ones(1, bool)),
        ("begin", "transitions/a", np.ones(1)),
        ("begin", "weights/a/b", np.ones((1,) * 5)),
        ("begin", "weights/a/b", np.ones(1, np.float16)),
    ],
)
def test_an_array_that_no_built_in_learner_sends_ends_the_run(step, name, array):
    def meddle(seen, message):
        if seen == step:
            (message.sent if step == "results" else message.weights)[name] = array

    with pytest.raises(RunError, match="a peer sent a malformed message"):
        run_with(scenario("regions", **SHORT), "random", meddle)


@pytest.mark.parametrize(
    ("step", "message", "reason"),
    [
        ("mail", Ready(), "site 0 sent Ready in place of Posted"),
        ("results", Goodbye(), "site 0 sent Goodbye in place of Results"),
        *(
            ("window", message, f"sent {type(message).__name__}, which does not fit")
            for message in (Ready(), Act(0, {}), ListCheckpoints(), Save(1, []), Restore(1))
        ),
    ],
)
def test_a_misplaced_message_ends_the_run(step, message, reason):
    with pytest.raises(RunError, match=reason):
        run_with(scenario("regions", **SHORT), "random", lambda seen, _: seen == step and message)
