import numpy as np
import pytest

import dcsim
from dcsim.errors import UserError
from dcsim.model.arrivals import Episode
from dcsim.model.simulator import Simulator
from dcsim.model.streams import Purpose
from dcsim.study.assumptions import assumptions
from tests.worlds import BRIEF_SEARCH, scenario
from trace_tools.job_table import JobTable

# Of 8 days, 2 are held out. So the first 6 hours are for training and the last 2 for testing.
TASKS = [  # arrival, duration, cores, instances
    (0, 90, 2, 1),
    (3600, 600, 10, 6),
    (6 * 3600, 60, 7, 1),
    (8 * 3600 - 1, 60, 7, 1),
]


def replay(tmp_path, tasks=TASKS, priority=None, **changes):
    arrival, duration, cores, instances = np.array(tasks).T
    table = JobTable(arrival, duration.astype(float), cores.astype(float), instances, priority)
    table.write(tmp_path / "jobs.parquet")
    return scenario("regions", arrivals__table=str(tmp_path / "jobs.parquet"), **changes)


def jobs_of(scenario, purpose, episodes=1):
    return Simulator(scenario).start([Episode(0, purpose, n) for n in range(episodes)]).own_jobs


def test_tasks_are_split_and_rounded_and_the_run_says_how_much(tmp_path):
    recorded = replay(tmp_path, episode="6h", arrivals__load="as-recorded")
    jobs = np.sort(jobs_of(recorded, Purpose.TRAIN), order="cores")
    assert jobs[["cores", "duration"]].tolist() == [(2, 2), (20, 10), (20, 10), (20, 10)]
    assert set((jobs["tick"][1:] - jobs["tick"][0]) % 360) == {60}
    work = 2 * 90 + 60 * 600 + 2 * 7 * 60
    assert recorded.arrivals.alterations == pytest.approx(
        {
            "split_share": 60 * 600 / work,
            "rounded_up_share": 2 * 30 / work,
            "cut_share": 0,
            "train_scale": 1,
            "test_scale": 1,
        }
    )
    assert "97.2% was split" in assumptions(recorded)[-1]


@pytest.mark.parametrize(("purpose", "sizes"), [(Purpose.TRAIN, {2, 20}), (Purpose.TEST, {7})])
def test_each_part_keeps_to_its_own_tasks_and_offers_the_load(tmp_path, purpose, sizes):
    jobs = jobs_of(replay(tmp_path), purpose, episodes=10)
    assert set(jobs["cores"]) == sizes
    work = np.bincount(jobs["origin"], jobs["cores"] * jobs["duration"]) / (10 * 1440)
    assert work / (96 * np.array([4, 3, 3, 2])) == pytest.approx([0.6] * 4, rel=0.04)
    assert len({jobs["tick"][jobs["episode"] == n].min() for n in range(10)}) > 5


def test_a_tables_own_priorities_are_kept(tmp_path):
    jobs = jobs_of(replay(tmp_path, priority=np.array([5.0, 2, 1, 1])), Purpose.TRAIN)
    assert set(jobs[["cores", "priority"]].tolist()) == {(2, 5), (20, 2)}


def test_a_table_of_one_moment_is_refused(tmp_path):
    with pytest.raises(UserError, match="too short"):
        replay(tmp_path, TASKS[:1])


def test_a_stray_arrival_does_not_become_the_whole_test_part(tmp_path):
    tasks = [(second, 60, 1, 1) for second in range(2000)] + [(10**9, 60, 1, 1)]
    with pytest.raises(UserError, match="only 1 of its 2,001 tasks"):
        replay(tmp_path, tasks)


def test_a_stored_run_keeps_its_settings_and_is_not_tested_on_its_training_jobs(tmp_path):
    brief = {"episode": "6h", "arrivals__load": "as-recorded", "search": BRIEF_SEARCH}
    recorded = replay(tmp_path, **brief)
    dcsim.train(recorded, "search", tmp_path / "run", report=False)
    assert dcsim.load_scenario(tmp_path / "run" / "config.toml").fingerprint == recorded.fingerprint
    with pytest.raises(UserError, match="jobs of the table"):
        dcsim.load_policy(
            str(tmp_path / "run"),
            replay(tmp_path, trace__span="busiest", sites__shift="0s", **brief),
        )
