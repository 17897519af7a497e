"""The options that depart from the thesis, on small copies of the presets that need them."""

import pytest

import dcsim as api
from dcsim.study.tasks import task_of

SHORT = {"episodes": 200, "stage1_episodes": 40, "exploration_episodes": 50}


def gap_closed(preset, size, agent, out):
    grid = api.load_gridworld(preset, {"grid.size": size, "learning": SHORT})
    return api.train(grid, agent, out, report=False)["gap_closed"]


def test_ssd_solves_four_rooms(tmp_path):
    assert gap_closed("four-rooms", 7, "ssd", tmp_path) >= 0.99


@pytest.mark.parametrize("agent", ["ssd", "dqn"])
def test_the_single_goal_maze_is_learnt(agent, tmp_path):
    assert gap_closed("single-goal", 13, agent, tmp_path) > 0.95


def test_a_run_names_its_departures_and_a_discount_that_cannot_work():
    def notes(preset, **changes):
        return task_of(api.load_gridworld(preset, changes)).notes()[1:]

    assert notes("maze") == notes("two-goals") == []
    (departs,) = notes("four-rooms")
    assert departs == "Learning departs from the thesis: combiner_reads = values-and-state."
    (too_low,) = notes("maze", grid={"reward": "single-goal"})
    assert "discount of 0.8, even exact Q-values close only 58%" in too_low
    assert len(notes("single-goal")) == 1


def test_only_a_departure_that_is_taken_changes_where_studies_are_filed():
    released = "361e538c7fb14ec4c45e9abc4f1a2019419e2d392ecf32eb698e503942ae326d"  # by dedc4ff
    assert api.load_gridworld("maze").fingerprint == released
    assert api.load_gridworld("maze", {"learning.input_bins": 8}).fingerprint != released


def test_data_centers_refuse_them(dcsim):
    error = dcsim.error("simulate", "thesis", "-plocal", "--set=learning.input_bins=8")
    assert "learning.input_bins applies only to a gridworld" in error
