"""Random clusters with their jobs, as the reference takes them and as a user would give them."""

import os
import random
from dataclasses import asdict, dataclass, field, replace
from itertools import product

import numpy as np
import pandas as pd

from dcsim.api import load_policy
from dcsim.model.policy import Scheduled
from dcsim.model.simulator import Simulator
from dcsim.scenario.config_tables import BACKFILLS, ORDERS
from tests.cluster.reference import CARD, Job, Machine
from tests.worlds import held_out, leaving, scenario
from trace_tools.job_table import JobTable

START_S = 1_685_664_000  # 2 June 2023
PLACEMENTS = ("first-fit", "best-fit", "worst-fit", "dot-product", "fgd")
SCHEDULERS = list(product(ORDERS, BACKFILLS, PLACEMENTS))
SEEDS = int(os.environ.get("DCSIM_SEEDS", len(SCHEDULERS)))  # more make a longer search


@dataclass
class Case:
    order: str
    backfill: str
    placement: str
    queued: bool
    sites: list  # of each one's machines
    services: bool
    spare: list  # [steps, sites, machines] the cores that the services leave
    every: int  # ticks of a step
    failover: bool
    headroom: float
    delay: list
    cost: list
    outages: list  # of a site or a set of two, with its first tick and its end
    price: np.ndarray  # [48 hours from the day before, sites]
    carbon: np.ndarray
    slack: int
    jobs: list = field(default_factory=list)
    tick_s: int = 1200
    ticks: int = 72
    retry: int = 2
    pue: float = 1.25

    def latest(self, job):
        if job.deadline is not None:
            return job.deadline - job.estimate
        return job.tick + max(0, self.slack - (job.early_s > 0))

    def tariff(self, rates, site, tick):
        return rates[24 + tick * self.tick_s // 3600 % 24, site]

    @property
    def plugs(self):
        order = f"{self.order}:backfill={self.backfill}+" if self.queued else ""
        return order + self.placement


def _machine(rng, gpus):
    return Machine(
        cores=rng.choice([8, 16, 24]),
        memory_gib=rng.choice([32, 64]),
        gpus=gpus,
        gpu_model=rng.choice("ab") if gpus else "",
        idle_w=rng.choice([50, 100]),
        peak_w=rng.choice([200, 300]),
        gpu_w=rng.choice([100, 300]),
    )


def _request(rng, case):
    """Return one that some machine could hold, so that it is not split."""
    machine = rng.choice([machine for site in case.sites for machine in site])
    gpus = rng.choice([0, 250, 300, 500, 700, CARD, CARD, 2 * CARD]) if machine.gpus else 0
    gpus = min(gpus, CARD * machine.gpus)
    cores = rng.choice([0.5, 1, 2, 3, 5, machine.cores / 2] + [0] * bool(gpus))
    models = rng.choice(["", "", machine.gpu_model]) if gpus else ""
    return {"cores": cores, "memory": rng.choice([0, 4, 12, 30]), "gpus": gpus, "models": models}


def random_jobs(rng, case, count, first, end):
    requests, sites = [_request(rng, case) for _ in range(8)], len(case.sites)
    if any(machine.gpus for site in case.sites for machine in site):
        requests += [{"cores": 1, "memory": 1, "gpus": CARD, "models": "z"}] * rng.randrange(2)
    jobs = []
    for _ in range(count):
        tick, duration = rng.randrange(first, end), rng.choice([1, 2, 3, 5, 8, 20])
        job = Job(
            origin=rng.randrange(sites),
            tick=tick,
            early_s=rng.choice([0, 0, 7, 1199]) if tick and case.queued else 0,
            pieces=rng.choice([1, 1, 1, 1, 2, 3, 5]),
            duration=duration,
            estimate=max(1, duration + rng.choice([0, 0, 1, 6, -2])),
            deadline=rng.choice([None, tick + rng.randrange(40), tick + rng.choice([30, 400])]),
            priority=rng.choice([1, 1, 2, 3]),
            actions=[rng.choice([0, *range(sites + 1), sites + 3, 500]) for _ in range(3)],
            **rng.choice(requests),
        )
        job.actions = job.actions if case.queued else [min(job.actions[0], sites)]
        jobs.append(job)
    return sorted(jobs, key=lambda job: (job.tick, -job.early_s))


def random_case(seed, queued=True, least_sites=1):
    """Any 75 seeds in a row have every order, backfill and placement together."""
    rng, (order, backfill, placement) = random.Random(seed), SCHEDULERS[seed % len(SCHEDULERS)]
    count, cards = rng.randint(least_sites, 3), [0, 1, 2, 4] if seed % 7 else [0]
    sites = [[_machine(rng, rng.choice(cards)) for _ in range(rng.randint(1, 4))] for _ in "abc"]
    sites, services, numbers = sites[:count], rng.random() < 0.7, range(count)
    if placement == "fgd":
        sites[0].append(_machine(rng, 4))
    shares = rng.choice([[1, 1, 0.75, 0.5], [1, 0.875, 0.75, 0.5, 0.125]]) if services else [1]

    def pairs(values):
        return [[rng.choice(values) if a != b else 0 for b in numbers] for a in numbers]

    def outage():
        start = rng.randrange(40)
        is_link = count > 1 and rng.random() < 0.5
        what = set(rng.sample(numbers, 2)) if is_link else rng.choice(numbers)
        return what, start, start + rng.choice([1, 3, 10, 10, 200])

    rates = np.random.default_rng(seed).integers(1, 60, (2, 48, count))
    case = Case(
        order,
        backfill,
        placement,
        queued,
        sites,
        services,
        spare=[
            [[machine.cores * rng.choice(shares) for machine in site] for site in sites]
            for _ in range(rng.choice([4, 9]) if services else 1)
        ],
        every=rng.choice([1, 3, 8]) if queued else 1,
        failover=services and rng.random() < 0.5,
        headroom=rng.choice([0, 0, 0.125, 0.25]) if services else 0,
        delay=pairs([1, 2, 4]),
        cost=pairs([0, 0.125, 0.5]),
        outages=[outage() for _ in range(rng.choice([0, 1, 3]))],
        price=(rates[0] - 10) / 100,
        carbon=rates[1] * 10.0,
        slack=rng.choice([0, 6]) if queued else 0,
    )
    case.jobs = random_jobs(rng, case, rng.choice([15, 40]), 0, rng.choice([12, 40, 72]))
    return case


def wide_case(seed):
    """Return one site whose machines fill more than one block of the index of scores."""
    rng, case = random.Random(seed), random_case(seed, queued=False)
    machines = [_machine(rng, rng.choice([0, 1, 2, 4])) for _ in range(70)]
    spare = [[[each.cores * rng.choice([1, 0.75, 0.25]) for each in machines]] for _ in range(3)]
    alone = {
        "delay": [[0]],
        "cost": [[0]],
        "price": case.price[:, :1],
        "carbon": case.carbon[:, :1],
    }
    case = replace(case, sites=[machines], spare=spare, services=True, outages=[], **alone)
    return replace(case, jobs=random_jobs(rng, case, 100, 0, 3))


def write_table(path, jobs, tick_s):
    def column(name):
        return np.array([getattr(job, name) for job in jobs], float)

    JobTable(
        arrival_s=START_S + column("tick") * tick_s - column("early_s"),
        duration_s=column("duration") * tick_s - 5,
        cores=column("cores"),
        instances=column("pieces"),
        priority=column("priority"),
        site=np.array([f"s{job.origin}" for job in jobs]),
        memory_gib=column("memory"),
        gpus=column("gpus") / CARD,
        gpu_models=np.array([job.models for job in jobs]),
        estimate_s=column("estimate") * tick_s,
        deadline_s=START_S + column("deadline") * tick_s + 3,
        gang=np.ones(len(jobs), bool),
    ).write(path)


def scenario_of(case, folder, **changes):
    def span(ticks):
        return f"{ticks * case.tick_s}s"

    folder.mkdir(exist_ok=True)
    write_table(folder / "jobs.parquet", case.jobs, case.tick_s)
    names, energy = [f"s{number}" for number in range(len(case.sites))], {}
    hours = pd.date_range("2023-06-01", periods=48, freq="h", name="time")
    for key in ("price", "carbon"):
        pd.DataFrame(getattr(case, key), hours, names).to_csv(folder / f"{key}.csv")
        energy[key] = [f"{folder / key}.csv:{name}" for name in names]
    inventory = [
        {"site": name, **asdict(machine)}
        for name, machines in zip(names, case.sites, strict=True)
        for machine in machines
    ]
    outages = [
        {"link": sorted(what)} if isinstance(what, set) else {"site": what}
        for what, _, _ in case.outages
    ]
    for outage, (_, start, end) in zip(outages, case.outages, strict=True):
        outage.update(start=span(start), duration=span(end - start))
    background = {"source": "trace" if case.services else "none"}
    background["failover"] = "spread" if case.failover else "none"
    service, arrivals = {"kind": "held"}, {"table": str(folder / "jobs.parquet")}
    if case.queued:
        service = {"kind": "queued", "wait_penalty": 0.5, "late_penalty": 2}
        service["retry"], arrivals["slack"] = span(case.retry), span(case.slack)
        background["every"] = span(case.every)
    return scenario(
        "regions",
        tick=span(1),
        sites={"inventory": inventory},
        background=background,
        arrivals=arrivals,
        service=service | {"headroom": case.headroom},
        links={"delay": [list(map(span, row)) for row in case.delay], "cost": case.cost},
        energy=energy | {"pue": case.pue, "price_weight": 2, "carbon_weight": 3},
        outages=outages,
        **changes,
    ).judged(fitted=False)


def start(case, played, policy, **options):
    """Return the case's batch, on its own background."""
    spare = [[cores for site in step for cores in site] for step in case.spare]
    return Simulator(played, policy=policy).start(held_out(1), leaving(played, spare), **options)


class AsWritten:
    """The route that gives each job's own `actions`."""

    def __init__(self, case):
        self.jobs = [[j for j in case.jobs if j.origin == n] for n in range(len(case.sites))]
        for jobs in self.jobs:
            for index, job in enumerate(jobs):
                job.index = index

    def act(self, obs):
        return [self.jobs[obs.site[0]][obs.index[0]].action(obs.tick[0])]


def as_written(case, played, plugs=None):
    return Scheduled(AsWritten(case), load_policy(plugs or case.plugs, played).scheduler)


def by_origin(case):
    """Return the jobs in the order of a batch's rows."""
    return sorted(case.jobs, key=lambda job: job.origin)
