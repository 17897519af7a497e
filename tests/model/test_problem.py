import pickle
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
import tomli_w

import dcsim
from dcsim.errors import UserError
from dcsim.learners.table import parse_policy
from dcsim.model.simulator import Simulator
from dcsim.policies.spec import Context
from dcsim.runtime.backends.hosts import _config_hash
from dcsim.runtime.centers import CenterPlan
from dcsim.scenario.arrivals import Episode
from dcsim.scenario.streams import Purpose
from tests.worlds import BRIEF_LEARNING, BRIEF_SEARCH

MINE = """
import numpy as np

def mixed(job):
    fate = job.served + 10 * job.offloaded - 100 * job.rejected + 1000 * job.site
    return fate + job.priority * job.work - job.link_cost - job.charge - job.reward

def same(job):
    return job.reward

def divides(job):
    return job.work / job.served

def untyped(job):
    return job.size

def few(obs):
    return np.column_stack([obs.cores, obs.room])

def thesis(obs):
    return np.column_stack([obs.cpu_pct, obs.cores, obs.site])

def flattened(obs):
    return obs.cores

def relative(obs):
    return obs.room / obs.room.max()

def holed(obs):
    return np.column_stack([obs.cores, obs.cores * np.nan])

def steady(rng, site, times_s):
    return {"time_s": times_s[::-2] + 59, "cores": site + 1, "duration_s": 61, "priority": 2}

def drawn(rng, site, times_s):
    time_s = np.repeat(times_s, rng.poisson(2, len(times_s)))
    return {"time_s": time_s, "cores": rng.uniform(4, 40, len(time_s)), "duration_s": 600}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("own").mkdir()
    Path("own/mine.py").write_text(MINE)


def config(base="regions", **problem):
    named = {k: f"mine.py:{v}" if isinstance(v, str) else v for k, v in problem.items()}
    brief = {"episode": "1h", "learning": BRIEF_LEARNING, "search": BRIEF_SEARCH}
    sites = {"sites": {"count": 2}, "warmup": "0s"} if base == "regions" else {}
    tree = {"base": base, "problem": named} | brief | sites
    Path("own/mine.toml").write_text(tomli_w.dumps(tree))
    return "own/mine.toml"


def scenario(base="regions", overrides=None, **problem):
    return dcsim.load_scenario(config(base, **problem), overrides=overrides)


def environment(**problem):
    return gymnasium.make("Regions-v0", config=config(**problem), split="test").unwrapped


def edit():
    Path("own/mine.py").write_text(MINE + "\n# changed")


def test_without_a_problem_nothing_of_it_is_stored():
    assert "problem" not in scenario().model_dump_json(exclude={"typed"})


def test_a_pinned_scale_holds_in_another_scenario():
    scale, slower = dcsim.Features(scenario()).scale, {"links.delay": "10m"}
    assert not np.array_equal(dcsim.Features(scenario(overrides=slower)).scale, scale)
    pinned = scenario(overrides=slower | {"problem.feature_scale": scale})
    assert np.array_equal(Context(pinned).features.scale, scale)
    plain, doubled = (environment(feature_scale=(k * scale).tolist()) for k in (1, 2))
    assert np.array_equal(2 * plain.reset(seed=0)[0], doubled.reset(seed=0)[0])
    with pytest.raises(UserError, match="each of 20 features"):
        dcsim.simulate(scenario(feature_scale=[1, 2]), "local")


def test_the_environment_shows_own_features_and_pays_the_own_reward():
    problem = {"features": "few", "reward": "mixed", "arrivals": "drawn"}
    env, total, over = environment(**problem, feature_scale=[1, 2, 2]), 0, False
    shown, _ = env.reset(seed=0)
    env = pickle.loads(pickle.dumps(env))
    while not over:
        obs = env.observation
        assert shown.tolist() == [obs.cores[0], *2 * obs.room[0]]
        shown, reward, _, over, _ = env.step(0)
        total += reward
    assert total == pytest.approx(dcsim.simulate(env.scenario, "local", episodes=1)["reward"])


def test_a_learner_given_the_built_in_features_and_reward_as_its_own_learns_the_same():
    plain = dcsim.train(scenario("thesis"), "ssd", "plain", report=False)
    own = scenario("thesis", features="thesis", reward="same")
    assert dcsim.train(own, "ssd", "run", report=False)["digest"] == plain["digest"]


@pytest.mark.parametrize(("base", "agent"), [("regions", "dqn"), ("thesis", "ssd")])
def test_weights_fit_only_the_features_that_they_learnt_from(base, agent):
    own = scenario(base, features="few")
    trained = dcsim.train(own, agent, "run", report=False)
    played = dcsim.simulate(own, "run", episodes=trained["test"]["episodes"])
    assert played["digest"] == trained["test"]["digest"]
    assert "mine.py:few" in " ".join(played["notes"])
    edit()
    for other in (scenario(base), scenario(base, features="few")):
        with pytest.raises(UserError, match="other features"):
            dcsim.simulate(other, "run")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("flattened", r"shape \(2,\)"),
        ("holed", "column 1"),
        ("relative", "its own job"),
        ("no", "It has"),
    ],
)
def test_bad_features_are_named(name, message):
    with pytest.raises(UserError, match=message):
        environment(features=name).reset(seed=0)


def test_own_arrivals_are_played_as_given():
    result = dcsim.simulate(scenario(arrivals="steady"), "local", episodes=2)
    assert result["jobs"]["arrived"] == 2 * 2 * 30
    assert result["work_arrived"] == pytest.approx(30 * (1 + 2) * 2 / 60)
    assert "mine.py:steady" in " ".join(result["notes"])
    warmed = Simulator(scenario(overrides={"warmup": "4m"}, arrivals="steady"), site=1)
    jobs = warmed.start([Episode(0, Purpose.TEST, 0)]).own_jobs
    assert jobs["tick"].tolist() == list(range(-3, 60, 2))
    assert set(jobs[["cores", "duration", "priority"]].tolist()) == {(2, 2, 2)}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ("time_s=times_s + 60", "runs from"),
        ("time_s=times_s[:, None]", "time_s has shape"),
        ("cores=[1, 2]", r"cores has shape \(2,\) for 60 jobs"),
        ("cores=0", "cores has 0"),
        ("duration_s=float('nan')", "duration_s has nan"),
        ("duration_s='5m'", "plain numbers"),
        ("prio=3", "prio"),
        ("cores=__import__('random').uniform(1, 40)", "asked again"),
        ("cores=1 / 0", "line 2.*ZeroDivisionError"),
    ],
)
def test_bad_arrivals_are_named(changes, message):
    sound = "dict(time_s=times_s, cores=1, duration_s=60)"
    code = f"def bad(rng, site, times_s):\n    return {sound} | dict({changes})"
    Path("own/mine.py").write_text(code)
    with pytest.raises(UserError, match=message):
        scenario(arrivals="bad")


def test_what_own_arrivals_would_ignore_is_refused():
    with pytest.raises(UserError, match="changes nothing"):
        scenario(overrides={"arrivals.load": 0.9}, arrivals="drawn")
    with pytest.raises(UserError, match="no load to raise"):
        dcsim.capacity(scenario(arrivals="drawn"), find="load")
    with pytest.raises(UserError, match="held"):
        scenario("thesis", arrivals="drawn")


def test_each_job_earns_what_the_function_says_and_a_report_runs_none_of_it(dcsim):
    own = config(reward="mixed", arrivals="drawn", features="few")
    options = ["-p", "reserve", "--episodes", 2, "--set", "service.overload_penalty=0"]
    result = dcsim.json("simulate", own, *options, "-o", "run", "--decisions")
    jobs = pd.read_parquet("run/decisions.parquet")
    sent, rejected = jobs.destination.fillna(jobs.site) != jobs.site, jobs.outcome == "rejected"
    assert sent.any()
    assert rejected.any()
    lost_work = (1 - jobs.served_share) * jobs.cores * jobs.duration_ticks / 60
    expected = jobs.served_share + 10 * sent - 100 * rejected + 1000 * jobs.site + lost_work
    assert np.allclose(jobs.reward, expected, rtol=0, atol=1e-3)
    assert result["reward"] == pytest.approx(expected.sum() / 2)
    spread = dcsim.json("simulate", own, *options, "--runtime", "processes")
    assert spread["digest"] == result["digest"]

    shutil.rmtree("own")
    dcsim("report", "run")
    assert "mine.py:mixed" in Path("run/report.html").read_text()


@pytest.mark.parametrize(
    ("name", "message"), [("divides", "no finite number.*served = 0"), ("untyped", "size")]
)
def test_a_bad_reward_is_named(name, message):
    with pytest.raises(UserError, match=message):
        dcsim.simulate(scenario(reward=name, arrivals="drawn"), "local", episodes=1)


@pytest.mark.parametrize(("base", "refused"), [("regions", "ssd"), ("thesis", "optimal")])
def test_what_assumes_the_built_in_reward_is_refused_or_left_out(base, refused):
    own = scenario(base, reward="same")
    with pytest.raises(UserError, match="built-in reward"):
        dcsim.compare(own, ["local", refused])
    result = dcsim.compare(own, episodes=2, seeds=1)
    names = {row["name"] for row in result["policies"]}
    assert "dqn" in names
    assert refused not in names
    assert result["bound"] is None


def test_a_file_counts_by_its_content_and_not_its_place():
    first = scenario(features="few")
    shutil.copytree("own", "moved")
    moved = dcsim.load_scenario("moved/mine.toml")
    assert moved.fingerprint == first.fingerprint != scenario(features="thesis").fingerprint
    assert _config_hash(moved.config) == _config_hash(first.config)
    edit()
    assert scenario(features="few").fingerprint != first.fingerprint
    assert _config_hash(moved.config) != _config_hash(first.config)


def test_a_stopped_study_resumes_only_with_its_files_and_reuses_nothing(monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("dcsim.report.page.write_report", lambda folder: None)
    with pytest.raises(KeyboardInterrupt):
        dcsim.compare(scenario(reward="same"), ["local", "random"], out="run", progress=stop)
    edit()
    with pytest.raises(UserError, match=r"mine\.py.* has changed"):
        dcsim.resume("run")
    Path("own/mine.py").write_text(MINE)
    assert dcsim.resume("run")[1]["parts_reused"] == 0


def test_the_files_are_not_sent_to_ray():
    plan = CenterPlan(scenario=scenario(features="few"), policy=parse_policy("local"))
    with pytest.raises(UserError, match="without Ray"):
        plan.bundle([0])
