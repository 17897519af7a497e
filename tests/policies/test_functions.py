"""A user's function of one job."""

import pytest

import dcsim
from tests.worlds import BRIEF_SEARCH, scenario

SOURCE = """
import numpy as np

def route(job, sites, spare=0):
    best = 0
    for number in range(len(sites)):
        if sites[number].room > sites[best].room:
            best = number
    return 0 if job.cores + spare <= sites[0].room else best

route.ranges = {"spare": (0, 50)}

class Alike:
    def act(self, obs):
        return np.where(obs.cores + 7 <= obs.room[:, 0], 0, obs.room.argmax(axis=1))

def too_far(job, sites):
    return sites[9].room

def too_high(job, sites):
    return 7 if job.tick > 4 else 0

def misspelt(job, sites):
    return job.corse

def alone(job):
    return 0
"""


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "mine.py").write_text(SOURCE)
    return f"{tmp_path}/mine.py:"


@pytest.mark.parametrize("episodes", [1, 3])
def test_it_plays_as_the_same_policy_in_a_class_does(mine, episodes):
    made = scenario("regions", episode="3h")
    runs = [
        dcsim.simulate(made, mine + each, episodes=episodes) for each in ("route:spare=7", "Alike")
    ]
    assert runs[0]["digest"] == runs[1]["digest"]
    assert runs[0]["offloaded_share"] > 0.05


def test_it_is_tuned(mine):
    tuned = dcsim.tune(scenario("regions", episode="2h", search=BRIEF_SEARCH), mine + "route")
    assert 0 <= tuned["parameters"]["spare"] <= 50


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("too_far", "indexed too far"),
        ("too_high", r"tick \d+, returned 7. Return a whole number from 0 .local. to 4"),
        ("misspelt", "(?s)can't be compiled.*A job has site"),
        ("alone", "must take job, sites"),
        ("route:other=1", "Its parameters: spare"),
    ],
)
def test_a_mistake_is_named(mine, name, message):
    with pytest.raises(dcsim.UserError, match=message):
        dcsim.simulate(scenario("regions", episode="1h"), mine + name, episodes=1)


def test_simulate_stays_in_one_process_unless_told_otherwise(dcsim):
    command = "simulate", "regions", "-plocal", "--set=episode=1h"
    assert "decisions inline in" in dcsim(*command).stdout
    assert dcsim.json(*command, "--stall=5m")["processes"] == 5
