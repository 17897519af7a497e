"""Laws that hold on every cluster, under every built-in route and placement."""

import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from dcsim.api import load_policy, simulate
from dcsim.learners.table import parse_policy
from dcsim.model import small_sites
from dcsim.model.accounting import digest
from dcsim.model.records import NO_ROOM, NONE, VIEWS
from dcsim.model.simulator import Simulator
from dcsim.policies.heuristics import HEURISTICS
from dcsim.runtime.backends.inline import run_sites
from dcsim.runtime.centers import CenterPlan
from dcsim.runtime.events import BatchDone
from dcsim.scenario.config_tables import PLACEMENTS
from tests.cluster.cases import SEEDS, by_origin, random_case, random_jobs, scenario_of, start
from tests.cluster.reference import CARD
from tests.worlds import held_out, scenario

ROUTES = [name for name in HEURISTICS if name != "optimal"]


def route_of(seed):
    return ROUTES[seed % len(ROUTES)]


def placed(batch):
    """Return for each machine the job's row and the card of every piece that it has."""
    machines, table = [], batch.cluster.pieces
    for at in batch.cluster.machines["piece"][0]:
        machines.append([])
        while at != NONE:
            machines[-1] += [table[["row", "card"]][at].item()] * table["count"][at]
            at = table["after"][at]
    return machines


def check_machine(machine, spare, pieces):
    assert sum(job.cores for job, _ in pieces) <= spare
    assert sum(job.memory for job, _ in pieces) <= machine.memory_gib
    assert all(job.models in ("", machine.gpu_model) for job, _ in pieces)
    shares = Counter()
    for job, card in pieces:
        if job.gpus % CARD:
            shares[card] += job.gpus
    assert max(shares.values(), default=0) <= CARD
    assert len(shares) + sum(job.gpus // CARD for job, _ in pieces) <= machine.gpus


@pytest.mark.parametrize("seed", range(SEEDS // 3))
def test_nothing_is_over_committed_and_every_job_ends_once(seed, tmp_path):
    case = replace(random_case(5 * seed + 4), placement=PLACEMENTS[seed % len(PLACEMENTS)])
    played, jobs = scenario_of(case, tmp_path), by_origin(case)
    policy = load_policy(f"{route_of(seed)}+{case.plugs}", played)
    batch, starts, ends, before = start(case, played, policy), set(), Counter(), set()
    while (tick := batch.due) < batch.end_tick:
        batch.run(policy, until=tick + 1)
        layout, spare = placed(batch), case.spare[tick // case.every % len(case.spare)]
        own = iter(layout)
        for number, state in enumerate(batch.world.states[0]):
            for machine, cores in zip(case.sites[number], spare[number], strict=True):
                pieces = [(jobs[row], card) for row, card in next(own)]
                check_machine(machine, machine.cores if state["stranded"] else cores, pieces)
        counts = Counter(row for pieces in layout for row, _ in pieces)
        assert all(count == jobs[row].pieces for row, count in counts.items())
        running = {(row, batch.own_jobs["start"][row]) for row in counts}
        ends.update(row for row, began in before - running if tick == began + jobs[row].duration)
        starts, before = starts | running, running

    batch.run(policy)
    ours, (able,) = batch.own_jobs, np.nonzero(batch.own_jobs["outcome"] != NO_ROOM)
    assert not before
    assert ends == dict.fromkeys(able, 1)
    assert Counter(row for row, _ in starts) == {row: 1 + ours["evictions"][row] for row in able}
    assert batch.world.states["earned"].sum() == pytest.approx(ours["reward"].sum(dtype=float))


def until(case, folder, route, tick, **changes):
    """Return all that was seen and done before a tick, and the rows of the jobs that have ended."""
    played = scenario_of(case, folder, **changes)
    policy = load_policy(f"{route}+{case.plugs}", played)
    (batch := start(case, played, policy, keep_views=True)).run(policy, until=tick)
    world, views = batch.world, batch.world.counts[VIEWS]
    jobs = batch.own_jobs[batch.own_jobs["tick"] < tick]
    done = jobs[["destination", "sent", "machine", "start", "evictions"]].tolist()
    seen = world.job_views[:views].tolist(), world.site_views[:views].tolist()
    return (done, batch.cluster.asked["action"][:views].tolist(), seen), batch.own_jobs[
        "served"
    ] > 0


def with_other_tariffs(case, tick):
    later = (np.arange(48) >= 24 + tick * case.tick_s / 3600)[:, None]
    price = np.where(later, 0.6 - case.price, case.price)
    return replace(case, price=price, carbon=np.where(later, 1400 - case.carbon, case.carbon))


@pytest.mark.parametrize("seed", range(max(len(ROUTES), SEEDS // 3)))
def test_no_route_reads_the_future(seed, tmp_path):
    """`fgd` is left out: it is told which requests are common in the whole table."""
    case, tick, rng = random_case(seed), 21, random.Random(seed)
    case = replace(case, placement=PLACEMENTS[seed % 5], slack=12)
    past, ended = until(case, tmp_path / "one", route_of(seed), tick)
    is_over = dict(zip(by_origin(case), ended, strict=True))
    earlier = [job for job in case.jobs if job.tick < tick]
    longer = [replace(job, duration=job.duration + 9 * (not is_over[job])) for job in earlier]
    jobs = longer + random_jobs(rng, case, 20, tick, case.ticks)
    other = replace(with_other_tariffs(case, tick), jobs=jobs)
    assert past[0]
    assert until(other, tmp_path / "other", route_of(seed), tick)[0] == past


def test_the_exact_forecast_does_read_it(tmp_path):
    case = replace(random_case(1), slack=40)
    one, other = (
        until(each, tmp_path / str(n), "greenest-hour", 21, energy__forecast="exact")[0]
        for n, each in enumerate((case, with_other_tariffs(case, 21)))
    )
    assert one[1] != other[1]


@pytest.mark.parametrize("seed", range(SEEDS // 5))
def test_sites_on_their_own_give_the_result_of_one_world(seed, tmp_path):
    case = random_case(seed, queued=seed % 4 > 0, least_sites=2)
    played = scenario_of(case, tmp_path, links__report_every=f"{case.tick_s * (1 + seed % 3)}s")
    policy = f"{route_of(seed + 3) if case.queued else 'overflow'}+{case.plugs}"
    events = []
    run_sites(CenterPlan(scenario=played, policy=parse_policy(policy), episodes=1), events.append)
    (tallies,) = (event.scores.tallies for event in events if isinstance(event, BatchDone))
    together = simulate(played, policy)
    assert (digest(tallies), tallies["kwh"].sum()) == (together["digest"], together["kwh"])


@pytest.mark.parametrize("policy", ["overflow", "reserve+first-fit", "least-loaded+worst-fit"])
def test_regions_gives_one_digest_with_and_without_the_index(policy, monkeypatch):
    outages = [{"site": 1, "start": "1h", "duration": "30m"}]
    regions = scenario("regions", episode="3h", outages=outages)
    scanned = simulate(regions, policy, episodes=2)
    monkeypatch.setattr(small_sites, "MOST_MACHINES", 0)
    assert Simulator(regions).cluster_plan
    assert simulate(regions, policy, episodes=2)["digest"] == scanned["digest"]


@pytest.mark.parametrize("plugs", ["easy+random-fit", "saf:backfill=easy+value-fit"])
def test_an_episode_is_the_same_alone_beside_others_and_once_more(plugs):
    played = scenario("fleet", episode="3h", warmup="3h", sites__machines=12, arrivals__load=2)
    policy, simulator = load_policy(f"power-of-two+{plugs}", played), Simulator(played)

    def digests(batch):
        batch.run(policy)
        return batch.tally()[0]["digest"].tolist()

    together = digests(batch := simulator.start(held_out(3)))
    assert [digests(simulator.start([each]))[0] for each in held_out(3)] == together
    batch.restart()
    assert digests(batch) == together
