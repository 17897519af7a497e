"""A batch of episodes in progress, and the policies that can drive it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Protocol

import numpy as np

from dcsim.errors import RunError, UserError
from dcsim.model import accounting, driving
from dcsim.model.boundary import (
    Setting,
    checked_views,
    illegal_action,
    machine_counts,
    whole_actions,
)
from dcsim.model.compiled import callback
from dcsim.model.mail import Mail, record_outcomes
from dcsim.model.observation import Observation
from dcsim.model.records import JOB, JOBS, MAX_ROWS, NONE, OFFLOADS, POSTED, RULE, World
from dcsim.model.reward import check_rewards, reward_address
from dcsim.scenario.arrivals import Extremes
from dcsim.scenario.problem import OwnFunction

RAW_JOB = np.dtype((np.void, JOB.itemsize))  # numpy copies these far faster than records
CALL_WORK = 50_000_000  # numbers that one compiled call may read, in about a tenth of a second
SITE_WORK = 50  # those that a tick or a decision reads for each site


class Policy(Protocol):
    def act(self, obs: Observation) -> np.ndarray:
        """Return an action for each job of the batch."""


@dataclass
class Rule:
    """A policy that is compiled into the simulation loop. `function` has the signature RULE."""

    function: Callable[..., int]
    parameters: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    networks: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    setting: Setting | None = None  # None where it makes sense in any

    def __post_init__(self) -> None:
        self.parameters = np.ascontiguousarray(self.parameters, np.float32)

    def act(self, obs: Observation) -> np.ndarray:
        return self.decide(*checked_views(obs, self.setting))

    def decide(self, *views: np.ndarray) -> np.ndarray:
        """Take the three arrays that `function` reads a row of, which must have been checked."""
        actions = np.zeros(len(views[0]), np.int64)
        driving.decide(_address(self.function), *views, self.parameters, self.networks, actions)
        return actions


@cache
def _address(function: Callable[..., int]) -> int:
    """An address holds in one process only, so no rule keeps it."""
    return callback(function, RULE).address


def _check_rows(rows: int) -> None:
    if rows > MAX_ROWS:
        raise UserError(
            f"{rows:,} jobs would be played side by side, and the limit is {MAX_ROWS:,}: "
            "play fewer or shorter episodes at a time"
        )


class Batch:
    """Episodes that advance together, for the sites that one world runs."""

    def __init__(
        self,
        world: World,
        extremes: Extremes,
        numbers: Sequence[int],
        reward: OwnFunction | None = None,
    ) -> None:
        _check_rows(len(world.jobs))
        self.world, rules, sites = world, world.rules, world.sites
        self.own_count, self.numbers = len(world.jobs), np.array(numbers)  # of the episodes
        self._most = np.array(extremes, float)
        self.first_tick, self.end_tick = int(rules["first_tick"]), int(rules["end_tick"])
        machines = machine_counts(sites["cores"], sites["machine_cores"])
        self.setting = Setting(bool(rules["holds"]), machines)
        self._step_work = world.held.shape[1] + len(sites) * (SITE_WORK + 3 * len(world.outages))
        self._keeps_views = bool(rules["keeps_views"])
        self._regions: dict[int, range] = {}  # rows of jobs set aside for a place
        self._reward = reward
        self._link_reward()
        self.restart()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._link_reward()  # which has another address in another process

    def _link_reward(self) -> None:
        if self._reward:
            rules = self.world.rules.copy()
            rules["has_own_reward"], rules["own_reward"] = True, reward_address(self._reward)
            self.world = self.world._replace(rules=rules)

    def check_rewards(self) -> None:
        """Raise if a user's reward has failed, which compiled code can't."""
        if self._reward:
            check_rewards(self._reward, self.world.states, self.world.jobs)

    def restart(self, places: slice = slice(None)) -> None:
        """Go back to empty sites at the first tick, with the same jobs to come."""
        world = self.world
        world.counts[JOBS] = self.own_count
        clocks, states, reports = world.clocks[places], world.states[places], world.reports[places]
        clocks["tick"], clocks["site"] = self.first_tick, NONE
        first, end = states["first_job"].copy(), states["end_job"].copy()
        for array in (
            states,
            reports,
            world.meters[places],
            world.held[places],
            world.ending[places],
        ):
            array.view(np.uint8).fill(0)
        states["first_job"], states["next_job"], states["end_job"] = first, first, end
        world.landing[places]["first"] = NONE
        reports["load"] = 1  # a peer counts as full until it is heard from

    def restart_with(self, place: int, jobs: np.ndarray) -> None:
        """Restart one place with new jobs, to whose rows its site states point."""
        region = self._regions.get(place, range(0))
        if len(jobs) > len(region):
            region = range(self.own_count, self.own_count + len(jobs) * 3 // 2)
            self._regions[place], self.own_count = region, region.stop
            self._make_room(region.stop)
        jobs["episode"] = place
        self.world.jobs.view(RAW_JOB)[region.start :][: len(jobs)] = jobs.view(RAW_JOB)
        for name in ("first_job", "end_job"):
            self.world.states[name][place] += region.start
        self.restart(slice(place, place + 1))

    def run(self, policy: Policy, until: int | None = None) -> None:
        """Run to the start of tick `until`, or to the end."""
        world, episodes = self.world, len(self.world.clocks)
        until = self.end_tick if until is None else min(until, self.end_tick)
        if len(world.posted):
            reports = (until - world.clocks["tick"].item(0)) * episodes
            if world.counts[POSTED] + reports > len(world.posted):
                raise RunError("a site can't run past its window before it has sent its mail")
        if isinstance(policy, Rule):
            self._play(policy, until)
        else:
            self._consult(policy, until)
        self.check_rewards()

    def _budget(self, more_work: int = 0) -> int:
        """Return the ticks and decisions of a compiled call that leaves Ctrl-C a quick answer."""
        return max(1, CALL_WORK // (self._step_work + more_work))

    def _play(self, rule: Rule, until: int) -> None:
        if rule.setting and rule.setting != self.setting:
            raise rule.setting.refusal(self.setting)
        policy = _address(rule.function), rule.parameters, rule.networks
        episode, budget = 0, self._budget(rule.networks.size)
        while episode < len(self.world.clocks):
            episode = driving.play(self.world, episode, until, budget, *policy)

    def _consult(self, policy: Policy, until: int) -> None:
        rows, budget = np.full(len(self.world.clocks), NONE), self._budget()
        actions, count = np.zeros_like(rows), len(self.world.sites) + self.setting.holds
        while True:
            episode = 0
            while episode < len(rows):
                episode = driving.step(self.world, episode, until, budget, rows, actions)
            (waiting,) = np.nonzero(rows != NONE)
            if not len(waiting):
                return
            obs = self.observation(rows[waiting] if self._keeps_views else waiting)
            actions[waiting] = whole_actions(policy.act(obs), len(waiting))
            worst = actions.view(np.uint64).argmax()  # a negative one counts as huge
            if not 0 <= actions[worst] < count:
                raise illegal_action(actions[worst], count)

    def observation(self, slots: np.ndarray) -> Observation:
        world = self.world
        views = world.job_views, world.site_views, world.cpu_views
        jobs, sites, cpu_pct = (view.take(slots, axis=0) for view in views)
        places = world.jobs["episode"][slots] if self._keeps_views else slots
        return Observation(jobs, sites, cpu_pct, self.numbers[places])

    def take_mail(self) -> Mail:
        world, counts = self.world, self.world.counts
        mail = Mail(world.offloads[: counts[OFFLOADS]], world.posted[: counts[POSTED]])
        counts[OFFLOADS] = counts[POSTED] = 0
        return mail

    def deliver(self, mail: Mail) -> None:
        self._make_room(self.world.counts[JOBS] + len(mail.offloads))
        (offloads, reports), budget = mail, self._budget()
        for first in range(0, max(len(offloads), len(reports)), budget):
            part = slice(first, first + budget)
            if not driving.deliver(self.world, offloads[part], reports[part], self._most):
                raise RunError("a peer sent a job or a report that is not part of this batch")
        self.check_rewards()

    def _make_room(self, rows: int) -> None:
        if rows <= len(self.world.jobs):
            return
        _check_rows(rows)
        rows = min(rows + len(self.world.jobs) // 2, MAX_ROWS)
        views = ["job_views", "site_views", "cpu_views"] if self._keeps_views else []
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
        if (self.world.clocks["tick"] < self.end_tick).any():
            raise RunError("a peer sent outcomes before the episodes had ended")
        record_outcomes(self.world, self.own_jobs, settled)

    def tally(self, places: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """Return [episodes, sites run] TALLY, and the jobs sent, [sites run, K]."""
        tallies, flows = self._count(places, 1)
        return tallies[:, :, 0], flows

    def tally_blocks(self) -> np.ndarray:
        """Return the first episode's [blocks, sites run] TALLY."""
        return self._count(slice(1), self.world.meters.shape[1])[0][0].T

    def _count(self, places: slice, blocks: int) -> tuple[np.ndarray, np.ndarray]:
        episodes, _, hosted = self.world.meters.shape
        first, end, _ = places.indices(episodes)
        tallies = np.zeros((end - first, hosted, blocks), accounting.TALLY)
        flows = np.zeros((hosted, len(self.world.sites)), np.int64)
        accounting.count(self.world, first, tallies, flows)
        return tallies, flows
