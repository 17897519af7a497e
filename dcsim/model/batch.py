"""A batch of episodes in progress, and the policies that can drive it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from dcsim.errors import RunError
from dcsim.model import accounting, driving
from dcsim.model.compiled import callback
from dcsim.model.observation import Observation
from dcsim.model.records import JOB, JOBS, NONE, OFFLOADS, OUTCOMES, POSTED, REPORT, RULE, World

RAW_JOB = np.dtype((np.void, JOB.itemsize))  # numpy copies these far faster than records
RESULT_FIELDS = ["machine", "outcome", "served", "reward"]


class Policy(Protocol):
    def act(self, obs: Observation) -> np.ndarray:
        """Return an action for each job of the batch."""


@dataclass
class Rule:
    """A policy that is compiled into the simulation loop. `function` has the signature RULE."""

    function: Callable[..., int]
    parameters: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    networks: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))

    def __post_init__(self) -> None:
        self.parameters = np.ascontiguousarray(self.parameters, np.float32)

    @cached_property
    def address(self) -> int:
        return callback(self.function, RULE).address

    def act(self, obs: Observation) -> np.ndarray:
        actions = np.zeros(len(obs), np.int64)
        views = obs.job_views, obs.site_views, obs.cpu_pct
        driving.decide(self.address, *views, self.parameters, self.networks, actions)
        return actions


class Mail(NamedTuple):
    """What sites send each other after a window."""

    offloads: np.ndarray  # JOB
    reports: np.ndarray  # REPORT


def route(sent: list[Mail]) -> list[Mail]:
    """Turn what each site sent into what each site gets, in the order in which jobs land."""
    offloads = joined([mail.offloads for mail in sent], JOB)
    reports = joined([mail.reports for mail in sent], REPORT)
    offloads = offloads.take(np.argsort(offloads["tick"], kind="stable"))
    return [Mail(jobs, reports) for jobs in by_site(offloads, "destination", len(sent))]


def joined(tables: list[np.ndarray], dtype: np.dtype) -> np.ndarray:
    """Concatenate records, without numpy's slow comparison of their fields."""
    return np.frombuffer(bytearray().join(table.tobytes() for table in tables), dtype)


def by_site(jobs: np.ndarray, role: str, sites: int) -> list[np.ndarray]:
    """Split jobs by their origin or destination, keeping their order."""
    jobs = jobs.take(np.argsort(jobs[role], kind="stable"))
    edges = np.searchsorted(jobs[role], np.arange(sites + 1)).tolist()
    return [jobs[edges[site] : edges[site + 1]] for site in range(sites)]


class Batch:
    """Episodes that advance together, for the sites that one world runs."""

    def __init__(self, world: World) -> None:
        self.world = world
        self.own_count = len(world.jobs)
        self.first_tick, self.end_tick = (
            int(world.rules["first_tick"]),
            int(world.rules["end_tick"]),
        )
        self._regions: dict[int, range] = {}  # rows of jobs set aside for a place
        self.restart()

    def restart(self, places: slice = slice(None)) -> None:
        """Go back to empty sites at the first tick, with the same jobs to come."""
        world = self.world
        world.counts[JOBS] = self.own_count
        clocks, lanes, reports = world.clocks[places], world.lanes[places], world.reports[places]
        clocks["tick"], clocks["site"] = self.first_tick, NONE
        first, end = lanes["first_job"].copy(), lanes["end_job"].copy()
        for array in (
            lanes,
            reports,
            world.meters[places],
            world.held[places],
            world.ending[places],
        ):
            array.view(np.uint8).fill(0)
        lanes["first_job"], lanes["next_job"], lanes["end_job"] = first, first, end
        world.landing[places]["first"] = NONE
        reports["load"] = 1  # a peer counts as full until it is heard from

    def restart_with(self, place: int, jobs: np.ndarray) -> None:
        """Restart one place with new jobs, to whose rows its lanes point."""
        region = self._regions.get(place, range(0))
        if len(jobs) > len(region):
            region = range(self.own_count, self.own_count + len(jobs) * 3 // 2)
            self._regions[place], self.own_count = region, region.stop
            self._make_room(region.stop)
        jobs["episode"] = place
        self.world.jobs.view(RAW_JOB)[region.start :][: len(jobs)] = jobs.view(RAW_JOB)
        for name in ("first_job", "end_job"):
            self.world.lanes[name][place] += region.start
        self.restart(slice(place, place + 1))

    def run(self, policy: Policy, until: int | None = None) -> None:
        """Run to the start of tick `until`, or to the end."""
        world, until = self.world, self.end_tick if until is None else until
        if isinstance(policy, Rule):
            driving.play(world, until, policy.address, policy.parameters, policy.networks)
            return
        rows = np.full(len(world.clocks), NONE)
        actions = np.zeros_like(rows)
        while True:
            driving.step(world, until, rows, actions)
            (waiting,) = np.nonzero(rows != NONE)
            if not len(waiting):
                return
            actions[waiting] = policy.act(self.observation(waiting))

    def observation(self, slots: np.ndarray) -> Observation:
        world = self.world
        views = world.job_views, world.site_views, world.cpu_views
        return Observation(*(view.take(slots, axis=0) for view in views))

    def take_mail(self) -> Mail:
        world, counts = self.world, self.world.counts
        mail = Mail(world.offloads[: counts[OFFLOADS]], world.posted[: counts[POSTED]])
        counts[OFFLOADS] = counts[POSTED] = 0
        return mail

    def deliver(self, mail: Mail) -> None:
        self._make_room(self.world.counts[JOBS] + len(mail.offloads))
        if not driving.deliver(self.world, *mail):
            raise RunError("a peer sent a job or a report that is not part of this batch")

    def _make_room(self, rows: int) -> None:
        if rows <= len(self.world.jobs):
            return
        rows += len(self.world.jobs) // 2
        views = ["job_views", "site_views", "cpu_views"] if self.world.rules["keeps_views"] else []
        for name in ["jobs", *views]:
            old = getattr(self.world, name)
            new = np.zeros((rows, *old.shape[1:]), old.dtype)
            new[: len(old)] = old
            self.world = self.world._replace(**{name: new})

    @property
    def own_jobs(self) -> np.ndarray:
        return self.world.jobs[: self.own_count]

    @property
    def landed_jobs(self) -> np.ndarray:
        """The jobs that came from other worlds."""
        return self.world.jobs[self.own_count : self.world.counts[JOBS]]

    def record_outcomes(self, settled: np.ndarray) -> None:
        """Take in what became of this world's offloads."""
        if not np.isin(settled["outcome"], range(len(OUTCOMES))).all():
            raise RunError("a peer sent an outcome that no job can have")
        rows = self.world.lanes["first_job"][settled["episode"], settled["origin"]]
        for name in RESULT_FIELDS:
            self.own_jobs[name][rows + settled["index"]] = settled[name]

    def tally(self) -> tuple[np.ndarray, np.ndarray]:
        """Return [episodes, sites run] TALLY, and the jobs sent, [sites run, K]."""
        tallies, flows = self._count(1)
        return tallies[:, :, 0], flows

    def tally_blocks(self) -> np.ndarray:
        """Return the first episode's [blocks, sites run] TALLY."""
        return self._count(self.world.meters.shape[1])[0][0].T

    def _count(self, blocks: int) -> tuple[np.ndarray, np.ndarray]:
        episodes, _, hosted = self.world.meters.shape
        tallies = np.zeros((episodes, hosted, blocks), accounting.TALLY)
        flows = np.zeros((hosted, len(self.world.sites)), np.int64)
        accounting.count(self.world, tallies, flows)
        return tallies, flows
