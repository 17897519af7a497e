"""A job table with dates or sites is replayed as it was recorded."""

import gymnasium
import numpy as np
import pandas as pd
import pytest

import dcsim
from dcsim.model.simulator import Simulator
from dcsim.scenario.arrivals import Episode
from dcsim.scenario.config_file import preset_text
from dcsim.scenario.streams import Purpose
from tests.company import TIMES
from tests.worlds import BRIEF_LEARNING, BRIEF_SEARCH, scenario
from trace_tools.job_table import JobTable

START_S = int(TIMES[0].timestamp())


def work(jobs):
    return jobs.cpus * jobs.duration_s / 3600


def notes(result):
    return " ".join(result["notes"])


def test_every_job_keeps_its_site_time_and_size(company, tmp_path):
    result = dcsim.simulate(company.scenario(), "local", out=tmp_path, decisions=True)
    played, jobs = pd.read_parquet(tmp_path / "decisions.parquet").sort_values("job"), company.jobs
    submitted_s = (jobs.submit_time - TIMES[0]).dt.total_seconds()
    assert played.job.tolist() == list(range(len(jobs)))
    assert played.site_name.tolist() == jobs.site.tolist()
    assert played.tick.tolist() == (submitted_s // 900).tolist()
    assert played.arrival_s.tolist() == (START_S + submitted_s).tolist()
    assert played.cores.tolist() == jobs.cpus.tolist()
    assert set(played.priority) == {1}
    by_site = {site["name"]: site["work_arrived"] for site in result["sites"]}
    assert by_site == pytest.approx(work(jobs).groupby(jobs.site).sum().to_dict())
    page = (tmp_path / "report.html").read_text()
    assert "replayed once, as recorded" in page
    assert "6 blocks of 1d" in page
    assert "dallas" in (tmp_path / "report" / "load.svg").read_text()


def test_instances_stay_apart_and_only_what_fits_no_machine_is_split(company, tmp_path):
    jobs = company.jobs[:3].assign(
        cpus=[2, 64, 80], instances=[3, 1, 1], duration_s=[60, 900, 10**6]
    )
    made = company.but(tmp_path, jobs=jobs).scenario().judged(fitted=False)
    played = Simulator(made).start([Episode(0, Purpose.TEST, 0)]).own_jobs
    sizes = sorted(played[["cores", "duration"]].tolist())
    assert sizes == [(2, 1)] * 3 + [(8, 1112)] * 10 + [(64, 1)]


def test_only_a_load_of_the_users_own_asks_for_drawn_episodes(company):
    drawn = dcsim.simulate(company.scenario(arrivals__load=0.1), "local", episodes=60)
    assert drawn["work_arrived"] == pytest.approx(0.1 * 1472 * 24, rel=0.1)
    assert "remove arrivals.load" in notes(drawn)
    with pytest.raises(dcsim.UserError, match="replayed once"):
        dcsim.simulate(company.scenario(), "local", episodes=5)


@pytest.mark.parametrize("scale", [0.5, 1.4, 3])
def test_scale_grows_each_sites_work_and_keeps_its_hours(company, scale):
    made = company.scenario(arrivals__scale={"poznan": scale}).judged(fitted=False)
    jobs = Simulator(made).start([Episode(0, Purpose.TEST, 0)]).own_jobs
    grown = np.bincount(jobs["origin"], jobs["cores"] * jobs["duration"] / 4)
    recorded = work(company.jobs).groupby(company.jobs.site).sum().to_numpy()
    assert grown == pytest.approx(recorded * [1, 1, scale], abs=work(company.jobs).max())
    assert grown[:2] == pytest.approx(recorded[:2])
    assert set(jobs["tick"] % 96 // 4) == {1, 2}


def test_a_fitted_policy_is_judged_on_the_test_days_with_what_was_left_running(company, tmp_path):
    times = [TIMES[0] + pd.Timedelta(hours=hours) for hours in (1, 84, 110)]
    jobs = pd.DataFrame({"submit_time": times, "site": "bergen", "cpus": [1, 2, 4]})
    ours = company.but(tmp_path, jobs=jobs.assign(duration_s=[3600, 86_400, 3600]))
    made = ours.scenario(search=BRIEF_SEARCH)
    fitted = dcsim.compare(made, ["local", "reserve"], seeds=1)
    assert fitted["policies"][0]["work_arrived"] == 2 * 12 + 4
    assert "testing on 2024-05-10 to 2024-05-11" in notes(fitted)
    assert dcsim.compare(made, ["local", "overflow"])["policies"][0]["work_arrived"] == 1 + 48 + 4

    lasting = Simulator(ours.scenario(episode="6d")).start([Episode(0, Purpose.TRAIN, 0)])
    assert sorted(lasting.own_jobs["cores"]) == [1, 2]
    with pytest.raises(dcsim.UserError, match="own training days"):
        dcsim.compare(ours.scenario(trace__evaluate="whole"), ["reserve"])


def test_a_learner_trains_on_a_record_alike_in_both_runtimes(company, tmp_path):
    outage = [{"site": "dallas", "start": "2024-05-07 01:30", "duration": "2h"}]
    made = company.scenario(learning=BRIEF_LEARNING, outages=outage, warmup="3h")
    inline, processes = (
        dcsim.train(made, "ssd", tmp_path / runtime, runtime=runtime, report=False)
        for runtime in ("inline", "processes")
    )
    assert inline["digest"] == processes["digest"]
    assert dcsim.simulate(made, str(tmp_path / "inline"))["reward"] == inline["reward"]


def test_gymnasium_pays_only_for_the_test_days_of_a_record(company):
    env = gymnasium.make(
        "dcsim:Regions-v0", config=company.config, trace=company.trace, split="test"
    )
    env.reset(seed=0)
    rewards, over = [], False
    while not over:
        _, reward, _, over, _ = env.step(0)
        rewards.append(reward)
    assert len(rewards) == len(company.jobs)
    tested = dcsim.simulate(company.scenario(trace__evaluate="test"), "local")
    assert sum(rewards) == pytest.approx(tested["reward"])


def test_a_shorter_span_says_what_it_leaves_out(company):
    days = {"start": "2024-05-07 02:00", "end": "2024-05-09"}
    result = dcsim.simulate(company.scenario(trace=days), "local")
    start, end = (pd.Timestamp(day, tz="UTC") for day in days.values())
    jobs = company.jobs
    ends = jobs.submit_time + pd.to_timedelta(jobs.duration_s, unit="s")
    assert result["jobs"]["arrived"] == jobs.submit_time.between(start, end, "left").sum()
    assert result["replay"]["outside_span"] == ((ends <= start) | (jobs.submit_time >= end)).sum()
    assert "Left out for lying outside the span" in notes(result)


def test_sites_and_clocks_that_do_not_match_are_refused(company, tmp_path_factory):
    jobs = company.jobs
    renamed = company.but(tmp_path_factory.mktemp("a"), jobs=jobs.replace({"poznan": "posen"}))
    with pytest.raises(dcsim.UserError, match="jobs at posen"):
        renamed.scenario()
    two = renamed.scenario(sites__names=["dallas", "bergen"], energy__carbon=0)
    assert two.arrivals.alterations["at_other_sites"] == (jobs.site == "poznan").sum()

    later = jobs.assign(
        submit_time=jobs.submit_time + pd.Timedelta("70D"), site=jobs.site.str.upper()
    )
    moved = company.but(tmp_path_factory.mktemp("b"), jobs=later)
    with pytest.raises(dcsim.UserError, match=r"2024-05-06 to 2024-05-11.*arrivals.start"):
        moved.scenario()
    back = dcsim.simulate(moved.scenario(arrivals__start="2024-05-06"), "overflow")
    assert back["digest"] == dcsim.simulate(company.scenario(), "overflow")["digest"]


def test_an_undated_trace_stands_in_under_a_records_own_days(tmp_path):
    arrival_s = START_S + np.array([5, 20 * 86_400])
    table = JobTable(arrival_s, np.full(2, 60.0), np.ones(2), np.ones(2), site=["x", "y"])
    table.write(tmp_path / "jobs.parquet")
    made = scenario("regions", arrivals__table=tmp_path / "jobs.parquet")
    result = dcsim.simulate(made, "local")
    assert {site["name"]: site["jobs"]["local"] for site in result["sites"]} == {"x": 1, "y": 1}
    assert "2024-05-06 to 2024-05-26" in notes(result)
    assert "repeat under the jobs" in notes(result)


def test_exports_without_sites_are_one_site_with_every_host(company, tmp_path):
    tables = {name: getattr(company, name).drop(columns="site") for name in ("usage", "jobs")}
    made = company.but(tmp_path, **tables).scenario(
        energy__carbon=100, learning=BRIEF_LEARNING, search=BRIEF_SEARCH
    )
    assert made.config.machine_counts == [30]
    result = dcsim.compare(made, seeds=1)
    assert {row["offloaded_share"] for row in result["policies"]} == {0}


def test_no_preset_lends_a_record_its_load_or_its_machines(company, tmp_path):
    (tmp_path / "init.toml").write_text(preset_text("regions"))
    changes = {"arrivals.table": company.folder / "jobs.parquet", "sites.count": 3}
    made = dcsim.load_scenario(tmp_path / "init.toml", company.trace, changes)
    assert (made.record, made.config.arrivals.high_share) == (True, 0)
    assert made.config.machine_counts == [6, 16, 8]
    with pytest.raises(dcsim.UserError, match="does not say where its machines are"):
        company.but(tmp_path, usage=company.usage.drop(columns="site")).scenario()


def test_test_days_without_a_job_are_refused(company, tmp_path):
    with pytest.raises(dcsim.UserError, match="no job on the test days"):
        dcsim.compare(company.but(tmp_path, jobs=company.jobs[:300]).scenario(), ["reserve"])
