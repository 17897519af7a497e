"""Laws that hold in every scenario whose jobs hold capacity."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcsim.api import load_policy, simulate
from dcsim.envs.single import DataCenterEnv
from dcsim.learners.table import parse_policy
from dcsim.model.accounting import digest
from dcsim.model.bound import hindsight_bound
from dcsim.model.records import OUTAGE, OUTCOMES
from dcsim.model.simulator import Simulator
from dcsim.policies.heuristics import HEURISTICS
from dcsim.runtime.backends.inline import run_sites
from dcsim.runtime.centers import CenterPlan
from dcsim.runtime.events import BatchDone
from dcsim.scenario.loading import load_scenario
from tests.model.reference import Job, Reference
from tests.worlds import held_out, leaving, totals_of

REGIONS = load_scenario("regions", overrides={"energy": {"idle_w": 1, "peak_w": 2}}).config
policies = st.sampled_from([name for name, own in HEURISTICS.items() if not own.obstacle(REGIONS)])


@st.composite
def configs(draw, conditions=True):
    count = draw(st.integers(2, 4))

    def each(values):
        return st.lists(values, min_size=count, max_size=count)

    def minutes(most):
        return st.integers(1, most).map("{}m".format)

    stream = {"kind": "switching"} if draw(st.integers(0, 4)) == 0 else {}
    site = st.integers(0, count - 1)
    what = st.fixed_dictionaries({"site": site}) | st.fixed_dictionaries(
        {"link": st.lists(site, min_size=2, max_size=2, unique=True)}
    )
    when = st.fixed_dictionaries({"start": minutes(230), "duration": minutes(90)})
    outages = st.lists(st.builds(operator.or_, what, when), max_size=3 * conditions)
    prices = {name: draw(each(st.sampled_from([-0.1, 0.1, 0.4]))) for name in ("price", "carbon")}
    weight = draw(st.sampled_from([0, 500 * conditions]))
    return {
        "outages": draw(outages),
        "energy": {"idle_w": 100, "peak_w": 400, "price_weight": weight} | prices,
        "tick": "5m",
        "episode": "4h",
        "trace": {"span": "busiest", "start": f"{draw(st.integers(0, 100))}h"},
        "sites.machines": draw(each(st.integers(1, 3))),
        "sites.cores": draw(each(st.sampled_from([48, 64, 96]))),
        "sites.add": draw(each(st.sampled_from([0, 0, 2]))),
        "background.scale": draw(each(st.sampled_from([1, 1, 0.5, 2]))),
        "background.limit": draw(st.sampled_from([1, 0.8])),
        "background.failover": draw(st.sampled_from(["spread", "none"])),
        "sites.shift": draw(each(minutes(200))),
        "arrivals": stream or {"load": draw(each(st.sampled_from([0.3, 0.7, 1.5])))},
        "arrivals.duration": draw(st.sampled_from(["5m", "20m", "1h", "6h"])),
        "arrivals.durations": draw(st.sampled_from(["fixed", "geometric"])),
        "service.placement": draw(st.sampled_from(["first-fit", "best-fit", "worst-fit"])),
        "service.overload_penalty": draw(st.sampled_from([0, 1, 10])),
        "links.delay": draw(minutes(20) | each(each(minutes(40)))),
        "links.cost": draw(each(each(st.sampled_from([0, 0.15, 2])))),
        "links.report_every": draw(minutes(20)),
    }


def played(changes, policy):
    scenario = load_scenario("regions", overrides=changes)
    batch = Simulator(scenario).start(held_out(1), keep_log=True)
    batch.run(load_policy(policy, scenario))
    return scenario, batch


def spare_by_site(batch):
    world = batch.world
    spare = world.spare[np.arange(batch.first_tick, batch.end_tick) % len(world.spare)].astype(
        float
    )
    return np.split(spare, world.sites["end_machine"][:-1], axis=1)


@given(configs(), policies)
def test_every_job_is_accounted_for_and_holds_only_room_that_was_there(changes, policy):
    _, batch = played(changes, policy)
    world, counted = batch.world, totals_of(batch.tally()[0])["jobs"]
    assert counted["arrived"] == np.sum(batch.own_jobs["tick"] >= 0)
    assert counted["arrived"] == counted["local"] + counted["offloaded"] + counted["lost"]

    spare = spare_by_site(batch)
    held = [np.zeros_like(site) for site in spare]
    placed = batch.own_jobs[batch.own_jobs["machine"] >= 0]
    finished = (placed["outcome"] != OUTAGE) & (placed["tick"] >= 0)
    assert finished.sum() == counted["local"] + counted["offloaded"]
    starts = placed["tick"] + world.links["delay"][placed["origin"], placed["destination"]]
    starts, warmup = starts - batch.first_tick, -batch.first_tick
    down = np.zeros((len(spare), 3000), bool)
    for site, _, start, end, _ in world.outages[world.outages["peer"] < 0].tolist():
        down[site, warmup + start : warmup + end] = True
    for job, start in zip(placed, starts, strict=True):
        hit = np.flatnonzero(down[job["destination"], start : start + job["duration"]])
        assert (job["outcome"] == OUTAGE) == (len(hit) > 0)
        end = start + (hit[0] if len(hit) else job["duration"])
        assert end > start
        held[job["destination"]][start:end, job["machine"]] += job["cores"]
    for job, start in zip(placed, starts, strict=True):
        where = start, job["machine"]
        assert held[job["destination"]][where] <= spare[job["destination"]][where]

    # Exactly the running jobs are held, at every tick: whatever ended has come back.
    by_site = np.array([site.sum(axis=1) for site in held])
    assert np.array_equal(world.log["held"][0], by_site[:, : world.log.shape[2]])
    assert np.array_equal(world.held[0], np.hstack(held)[-1])


@given(configs(conditions=False), st.sampled_from(["random", "overflow"]))
def test_a_plain_reference_agrees(changes, policy):
    scenario, batch = played(changes, policy)
    fields = ["origin", "tick", "cores", "duration", "priority", "draw"]
    jobs = [Job(*row) for row in batch.own_jobs[fields].tolist()]
    reference = Reference(
        scenario.config, spare_by_site(batch), range(batch.first_tick, batch.end_tick)
    )
    reference.run(jobs, policy)
    assert [(j.destination, j.machine, OUTCOMES.index(j.outcome)) for j in jobs] == batch.own_jobs[
        ["destination", "machine", "outcome"]
    ].tolist()
    assert batch.tally()[0]["reward"].sum() == pytest.approx(reference.reward, rel=1e-5, abs=1e-3)


@settings(max_examples=60)
@given(configs())
def test_the_services_demand_is_either_on_a_machine_or_counted_as_unserved(changes):
    scenario, batch = played(changes, "local")
    plain = changes | {"sites.add": 0, "background": {"scale": 1, "limit": 1}, "outages": []}
    recorded = played(plain, "local")[1].world.log["background"][0, :, -scenario.config.ticks :]
    demand = recorded.sum(axis=1) @ changes["background.scale"] / 12
    running = batch.world.log["background"][0, :, -scenario.config.ticks :].sum() / 12
    totals = totals_of(batch.tally()[0])
    assert totals["background"] == pytest.approx(demand, rel=1e-5)
    assert running + totals["background_unserved"] == pytest.approx(demand, rel=2e-4)


@settings(max_examples=40)
@given(configs(), policies)
def test_no_policy_beats_the_bound(changes, policy):
    scenario, batch = played(changes, policy)
    bound = hindsight_bound(Simulator(scenario), held_out(1)[0])
    assert batch.tally()[0]["reward"].sum() <= bound * (1 + 1e-6) + 1e-6


@settings(max_examples=40)
@given(configs(), policies)
def test_sites_on_their_own_give_the_result_of_one_world(changes, policy):
    scenario = load_scenario("regions", overrides=changes)
    events = []
    run_sites(CenterPlan(scenario=scenario, policy=parse_policy(policy), episodes=3), events.append)
    tallies = np.concatenate([e.scores.tallies for e in events if isinstance(e, BatchDone)])
    apart = totals_of(tallies) | {"digest": digest(tallies)}
    together = simulate(scenario, policy, episodes=3)
    for key in ("digest", "background_unserved", "kwh"):
        assert apart[key] == together[key]


@settings(max_examples=40)
@given(configs(), policies)
def test_gymnasium_scores_what_simulate_scores(changes, policy):
    if changes["arrivals.duration"] == "6h":  # the environment skips an episode with no job
        changes["arrivals.duration"] = "1h"
    env = DataCenterEnv("regions", split="test", overrides=changes)
    rule, total = load_policy(policy, env.scenario), 0
    for seed in (0, None):
        env.reset(seed=seed)
        over = False
        while not over:
            features, reward, _, over, _ = env.step(rule.act(env.observation)[0])
            assert features in env.observation_space
            total += reward
    assert total / 2 == pytest.approx(simulate(env.scenario, policy, episodes=2)["reward"])


def erlang_b(servers, erlangs):
    blocked = 1
    for count in range(1, servers + 1):
        blocked = erlangs * blocked / (count + erlangs * blocked)
    return blocked


@pytest.mark.parametrize(
    ("load", "durations"), [(0.5, "fixed"), (0.8, "fixed"), (0.5, "geometric")]
)
def test_local_loses_jobs_as_erlang_b_says(load, durations):
    arrivals = {"load": load, "cores": 30, "duration": "100m", "durations": durations}
    changes = {"episode": "50d", "sites.machines": [5, 5], "sites.cores": 100, "arrivals": arrivals}
    scenario = load_scenario("regions", overrides=changes)
    batch = Simulator(scenario).start(held_out(10), leaving(scenario, np.full((72_000, 10), 65)))
    batch.run(load_policy("local", scenario))
    jobs = batch.own_jobs[batch.own_jobs["tick"] > 1000]
    assert (jobs["machine"] < 0).mean() == pytest.approx(erlang_b(10, load * 500 / 30), rel=0.05)
