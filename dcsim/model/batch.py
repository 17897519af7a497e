"""A batch of episodes in progress."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dcsim.errors import RunError
from dcsim.model import accounting, driving, growth
from dcsim.model.boundary import Setting, illegal_action, machine_counts, whole_actions
from dcsim.model.cluster import sums
from dcsim.model.cluster.setup import ClusterPlan, as_bytes
from dcsim.model.compiled import DirectCalls
from dcsim.model.observation import Observation
from dcsim.model.policy import Policy, Rule, Scheduled
from dcsim.model.records import (
    BUDGET,
    JOBS,
    LANDS,
    LONGEST_HOLD,
    NONE,
    POSTED,
    VIEWS,
    World,
)
from dcsim.model.reward import check_rewards, reward_address
from dcsim.model.scheduler import Callbacks, Scheduler, keeps_scores
from dcsim.scenario.arrivals import Episode
from dcsim.scenario.config_tables import Placing
from dcsim.scenario.scenario import Scenario

CALL_WORK = 50_000_000  # numbers that one compiled call may read, in about a tenth of a second
SITE_WORK = 50  # those that a tick or a decision reads for each site
KEPT_IN_A_CALL = 4096  # views of queued jobs, for which there must be room before it
FIRST = np.zeros(1, np.intp)
NO_PARAMETERS, NO_NETWORKS = np.zeros(0, np.float32), np.zeros((0, 0), np.float32)


class Batch:
    """Episodes that advance together, for the sites that one world runs."""

    def __init__(
        self,
        world: World,
        plan: ClusterPlan | None,
        scenario: Scenario,
        episodes: Sequence[Episode],
    ) -> None:
        growth.check_rows(len(world.jobs))
        self.world, rules, sites = world, world.rules, world.sites
        self.config, self.plan = scenario.config, plan
        self.cluster = plan.arrays(len(episodes), len(world.jobs)) if plan else None
        self.own_count, self.episodes = len(world.jobs), list(episodes)
        self.numbers = np.array([episode.number for episode in episodes])
        self.first_tick, self.end_tick = int(rules["first_tick"]), int(rules["end_tick"])
        machines = machine_counts(sites["cores"], sites["machine_cores"])
        self.setting = Setting(bool(rules["holds"]), machines, self.config.has_resources)
        self._step_work = sum(machines) + len(sites) * (SITE_WORK + 3 * len(world.outages))
        self._keeps_views = bool(rules["keeps_views"])
        self._regions: dict[int, range] = {}  # rows of jobs set aside for a place
        self._reward = scenario.own("reward")
        self.call: Callable[..., Any] = DirectCalls() if len(world.posted) else operator.call
        self._link_reward()
        self.schedule(Scheduler())
        self.restart()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._link_reward()  # which has another address in another process

    def _set_rules(self, **values: object) -> None:
        rules = self.world.rules.copy()
        for name, value in values.items():
            rules[name] = value
        self.world = self.world._replace(rules=rules)

    def _link_reward(self) -> None:
        if self._reward:
            self._set_rules(has_own_reward=True, own_reward=reward_address(self._reward))

    def schedule(self, scheduler: Scheduler) -> None:
        """Order and place jobs this way, from the first tick."""
        self.scheduler, service = scheduler, self.config.service
        self._router: tuple[Policy, int] | None = None  # with its callback's address
        self._callbacks = Callbacks(self._arrays) if scheduler.has_own_code else None
        if not isinstance(service, Placing):
            return
        self._set_rules(**scheduler.rules(service, self.config.tick_s, self._callbacks))
        rules = self.world.rules
        rules["keeps_scores"] = keeps_scores(rules, max(self.setting.machines))
        if self.cluster and self.plan and rules["keeps_scores"]:
            self.cluster = scheduler.with_scores(self.cluster, self.plan, rules["placement"])

    def check_rewards(self) -> None:
        """Raise if a user's reward has failed, which compiled code can't."""
        if self._reward:
            check_rewards(self._reward, self.world.states, self.world.jobs)

    def restart(self, places: slice = slice(None)) -> None:
        """Go back to empty sites at the first tick, with the same jobs to come."""
        world = self.world
        world.counts[JOBS], world.counts[VIEWS] = self.own_count, 0
        world.counts[LANDS] = self.first_tick
        clocks, states, reports = world.clocks[places], world.states[places], world.reports[places]
        clocks["tick"], clocks["site"] = self.first_tick, NONE
        first, end = states["first_job"].copy(), states["end_job"].copy()
        for array in (states, reports, world.meters[places], world.held[places], world.log[places]):
            as_bytes(array).fill(0)
        states["first_job"], states["next_job"], states["end_job"] = first, first, end
        world.landing[places]["first"] = world.ending[places] = NONE
        reports["load"], reports["tick"] = 1, -(2**31)  # a peer counts as full until it is heard
        if self.plan and self.cluster:
            for place in range(*places.indices(len(self.episodes))):
                self.plan.restart(world, self.cluster, place, self.episodes[place])

    def restart_with(self, place: int, episode: Episode, jobs: np.ndarray) -> None:
        """Restart one place with new jobs, to whose rows its site states point."""
        region = self._regions.get(place, range(0))
        if len(jobs) > len(region):
            region = range(self.own_count, self.own_count + len(jobs) * 3 // 2)
            self._regions[place], self.own_count = region, region.stop
            self.make_room(region.stop)
        jobs["episode"] = place
        self.episodes[place], self.numbers[place] = episode, episode.number
        as_bytes(self.world.jobs[region.start :][: len(jobs)])[:] = as_bytes(jobs)
        for name in ("first_job", "end_job"):
            self.world.states[name][place] += region.start
        self.restart(slice(place, place + 1))

    @property
    def due(self) -> int:
        """The next tick in which anything can happen here, unless mail comes."""
        world, rules = self.world, self.world.rules
        if not rules["queues"]:
            return world.clocks["tick"].item(0)
        return int(world.states["due"][:, rules["first_site"] : rules["end_site"]].min())

    def run(self, policy: Policy, until: int | None = None, places: slice = slice(None)) -> None:
        """Run to the start of tick `until`, or to the end. Only a rule can run some `places`."""
        if isinstance(policy, Scheduled):
            if policy.scheduler is not self.scheduler:
                self.schedule(policy.scheduler)
            policy = policy.route
        world, (first, end, _) = self.world, places.indices(len(self.episodes))
        until = self.end_tick if until is None else min(until, self.end_tick)
        rows, actions = np.full(end, NONE), np.zeros(end, np.int64)
        if isinstance(policy, Rule):
            if policy.setting and policy.setting != self.setting:
                raise policy.setting.refusal(self.setting)
            world.rules["looks_ahead"] = policy.looks_ahead
            world.rules["reads_rates"] = policy.reads_rates
            world.rules["stays_home"] = policy.stays_home and not self._keeps_views
            address = policy.address(world.job_views.dtype, world.site_views.dtype)
            self._play(until, rows, actions, address, policy.parameters, policy.networks, first)
            policy.check()
        else:
            world.rules["looks_ahead"], world.rules["stays_home"] = True, False
            self._consult(policy, until, rows, actions)
        self.check_rewards()
        if world.counts.item(POSTED) > len(world.posted):
            raise RunError("a site can't run past its window before it has sent its mail")
        if until == self.end_tick and self.config.queues and world.states["waiting"][places].any():
            raise RunError("some jobs never found room, though an empty site seemed to have it")

    def budget(self, more_work: int = 0) -> int:
        """Return the ticks and decisions of a compiled call that leaves Ctrl-C a quick answer."""
        budget = max(1, CALL_WORK // (self._step_work + more_work))
        asks_often = self._callbacks or (self._keeps_views and self.config.queues)
        return min(budget, KEPT_IN_A_CALL) if asks_often else budget

    def _play(
        self,
        until: int,
        rows: np.ndarray,
        actions: np.ndarray,
        rule: int = 0,
        parameters: np.ndarray = NO_PARAMETERS,
        networks: np.ndarray = NO_NETWORKS,
        episode: int = 0,
    ) -> None:
        budget = self.budget(networks.size)
        while episode < len(rows):
            if self._keeps_views and self.config.queues and self.cluster:
                count = budget + len(self.world.jobs)
                self.world, self.cluster = growth.with_views(self.world, self.cluster, count)
            self.world.counts[BUDGET] = budget
            episode = self.call(
                driving.play,
                self.world,
                self.cluster,
                episode,
                until,
                rows,
                actions,
                rule,
                parameters,
                networks,
            )
            if self._callbacks:
                self._callbacks.check()

    def _consult(self, policy: Policy, until: int, rows: np.ndarray, actions: np.ndarray) -> None:
        count = len(self.world.sites) + self.setting.holds
        most = LONGEST_HOLD if self.config.queues else count
        if len(rows) == 1 and not self._keeps_views:
            return self._consult_from_within(policy, until, rows, actions, count, most)
        while True:
            self._play(until, rows, actions)
            (waiting,) = np.nonzero(rows != NONE)
            if not len(waiting):
                return None
            obs = self.observation(self.world.clocks["slot"][waiting])
            actions[waiting] = whole_actions(policy.act(obs), len(waiting))
            worst = actions.view(np.uint64).argmax()  # a negative one counts as huge
            if not 0 <= actions[worst] < most:
                raise illegal_action(actions[worst], count)

    def _consult_from_within(
        self,
        policy: Policy,
        until: int,
        rows: np.ndarray,
        actions: np.ndarray,
        count: int,
        most: int,
    ) -> None:
        """One episode has one job at a time, so returning to Python for each costs too much."""
        if self._router is None or self._router[0] is not policy:
            world, numbers = self.world, self.numbers

            def decide(slot: int) -> int:
                views = world.job_views.take(FIRST), world.site_views.take(FIRST, 0)
                obs = Observation(*views, world.cpu_views.copy(), numbers.copy())
                if not 0 <= (action := whole_actions(policy.act(obs), 1).item()) < most:
                    raise illegal_action(action, count)
                return action

            self._callbacks = self._callbacks or Callbacks(self._arrays)
            self._router = policy, self._callbacks.routing(decide)
        self.world.rules["asks_python"] = True
        try:
            self._play(until, rows, actions, self._router[1])
        finally:
            self.world.rules["asks_python"] = False

    def _arrays(self) -> tuple[World, Any]:
        return self.world, self.cluster

    def rows_of(self, slots: np.ndarray) -> np.ndarray:
        """Return the jobs that kept views are of."""
        return self.cluster.asked["row"][slots] if self.cluster and self.config.queues else slots

    def observation(self, slots: np.ndarray) -> Observation:
        world = self.world
        views = world.job_views, world.site_views, world.cpu_views
        jobs, sites, cpu_pct = (view.take(slots, axis=0) for view in views)
        places = world.jobs["episode"][self.rows_of(slots)] if self._keeps_views else slots
        return Observation(jobs, sites, cpu_pct, self.numbers[places])

    def make_room(self, rows: int) -> None:
        if rows > len(self.world.jobs):
            self.world, self.cluster = growth.with_jobs(self.world, self.cluster, rows)

    @property
    def log(self) -> np.ndarray:
        """[episodes, sites run, rows] TICK, without the warm-up."""
        return self.world.log[:, :, -self.world.rules["first_logged"] :]

    @property
    def own_jobs(self) -> np.ndarray:
        return self.world.jobs[: self.own_count]

    @property
    def landed_jobs(self) -> np.ndarray:
        """The jobs that came from other worlds."""
        return self.world.jobs[self.own_count : self.world.counts[JOBS]]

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
        kind = sums.CLUSTER_TALLY if self.config.has_resources else accounting.TALLY
        tallies = np.zeros((end - first, hosted, blocks), kind)
        flows = np.zeros((hosted, len(self.world.sites)), np.int64)
        accounting.count(self.world, first, tallies, flows)
        if self.config.has_resources:
            sums.count_cluster(self.world, first, tallies)
        return sums.with_waits(self.world, first, tallies) if self.config.queues else tallies, flows
