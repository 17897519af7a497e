"""The kernel and the plain reference agree on random clusters."""

import numpy as np
import pytest

from dcsim.model.metrics import METRICS
from dcsim.model.records import NO_ROOM, OFFLOADED
from tests.cluster.cases import (
    SEEDS,
    as_written,
    by_origin,
    random_case,
    scenario_of,
    start,
    wide_case,
)
from tests.cluster.reference import Reference


def play(case, folder):
    played = scenario_of(case, folder)
    batch = start(case, played, policy := as_written(case, played))
    batch.run(policy)
    return batch


def bill(case, kwh_by_tick):
    """Return the kWh, their cost and their kilograms of CO2."""
    return sum(
        kwh * np.array([1, case.tariff(case.price, *key), case.tariff(case.carbon, *key) / 1000])
        for key, kwh in kwh_by_tick.items()
    ) + np.zeros(3)


def metrics_of(case, reference):
    jobs, tick_h = [job for job in case.jobs if job.site >= 0], case.tick_s / 3600
    waits_s = np.array([(job.start - job.tick) * case.tick_s + job.early_s for job in jobs])
    runs_s = np.array([job.duration * case.tick_s for job in jobs])
    late = [
        job.start > job.tick and wait_s > case.slack * case.tick_s
        if job.deadline is None
        else job.start + job.duration > job.deadline
        for job, wait_s in zip(jobs, waits_s, strict=True)
    ]
    links = sum(case.cost[job.origin][job.site] * job.size * job.duration * tick_h for job in jobs)
    own = sum(bill(case, job.kwh_by_tick) for job in jobs)
    whole = own + bill(case, reference.site_kwh)
    return dict(zip(("kwh", "energy_cost", "co2_kg"), whole, strict=True)) | {
        "reward": -links - 2 * own[1] - 3 * own[2] - 0.5 * waits_s.sum() / 3600 - 2 * sum(late),
        "link_cost": links,
        "wait_mean_s": waits_s.mean(),
        "wait_p95_s": np.quantile(waits_s, 0.95),
        "slowdown": np.mean(1 + waits_s / runs_s),
        "late_share": np.mean(late),
        "evictions": sum(job.evictions for job in jobs),
        "wasted": sum(job.wasted * job.size * tick_h for job in jobs),
        "stranded": sum(job.stranded for job in jobs),
    }


@pytest.mark.parametrize("seed", range(SEEDS))
def test_queued_jobs(seed, tmp_path):
    batch = play(case := random_case(seed), tmp_path)
    (reference := Reference(case)).play_queued()
    for ours, job in zip(batch.own_jobs, by_origin(case), strict=True):
        if job.site < 0:
            assert ours["outcome"] == NO_ROOM, job
        else:
            found = ours[["destination", "machine", "start", "evictions"]].item()
            assert found == (job.site, job.machine, job.start, job.evictions), job
            assert ours["outcome"] <= OFFLOADED
    expected, tallies = metrics_of(case, reference), batch.tally()[0]
    found = {name: METRICS[name].total(tallies) for name in expected}
    assert found == pytest.approx(expected, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("seed", range(SEEDS // 5))
def test_held_jobs_on_an_inventory(seed, tmp_path):
    batch = play(case := random_case(seed, queued=False), tmp_path)
    Reference(case).play_held()
    expected = [(job.site, job.machine) for job in by_origin(case)]
    assert batch.own_jobs[["destination", "machine"]].tolist() == expected


@pytest.mark.parametrize("seed", range(5, 5 + SEEDS // 15))
def test_many_machines(seed, tmp_path):
    batch = play(case := wide_case(seed), tmp_path)
    Reference(case).play_held()
    assert batch.own_jobs["machine"].tolist() == [job.machine for job in case.jobs]
