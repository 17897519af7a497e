"""A batch of episodes in progress."""

import operator
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from dcsim.errors import RunError, UserError
from dcsim.model import accounting, driving
from dcsim.model.boundary import Setting, illegal_action, machine_counts, whole_actions
from dcsim.model.cluster import sums
from dcsim.model.cluster.records import KINDS
from dcsim.model.cluster.setup import ClusterPlan, as_bytes
from dcsim.model.cluster.value import value_weights
from dcsim.model.compiled import DirectCalls
from dcsim.model.mail import Outbox, as_records, record_outcomes
from dcsim.model.observation import Observation
from dcsim.model.policy import Policy, Rule, Scheduled
from dcsim.model.records import (
    BUDGET,
    DOT_PRODUCT,
    FGD,
    JOBS,
    LANDS,
    LONGEST_HOLD,
    MAX_ROWS,
    NONE,
    OFFLOADS,
    OWN_SCORE,
    POSTED,
    VALUE_FIT,
    VIEWS,
    World,
)
from dcsim.model.reward import check_rewards, reward_address
from dcsim.model.scheduler import Callbacks, Scheduler
from dcsim.scenario.arrivals import Episode, Extremes
from dcsim.scenario.config_tables import BACKFILLS, ORDERS, PLACEMENTS, Placing, parse_order
from dcsim.scenario.scenario import Scenario

CALL_WORK = 50_000_000  # numbers that one compiled call may read, in about a tenth of a second
SITE_WORK = 50  # those that a tick or a decision reads for each site
KEPT_IN_A_CALL = 4096  # views of queued jobs, for which there must be room before it
FEW_MACHINES = 256  # at a site, among which a search of the tree is quick whatever it looks for
FIRST = np.zeros(1, np.intp)
NO_PARAMETERS, NO_NETWORKS = np.zeros(0, np.float32), np.zeros((0, 0), np.float32)


def _check_rows(rows: int) -> None:
    if rows > MAX_ROWS:
        raise UserError(
            f"{rows:,} jobs would be played side by side, and the limit is {MAX_ROWS:,}: "
            "play fewer or shorter episodes at a time"
        )


def _longer(array: np.ndarray, more: int) -> np.ndarray:
    longer = np.zeros((len(array) + more, *array.shape[1:]), array.dtype)
    as_bytes(longer[: len(array)])[...] = as_bytes(array)
    return longer


class Batch:
    """Episodes that advance together, for the sites that one world runs."""

    def __init__(
        self,
        world: World,
        plan: ClusterPlan | None,
        scenario: Scenario,
        extremes: Extremes,
        episodes: Sequence[Episode],
    ) -> None:
        _check_rows(len(world.jobs))
        self.world, rules, sites = world, world.rules, world.sites
        self.config, self.plan = scenario.config, plan
        self.cluster = plan.arrays(len(episodes), len(world.jobs)) if plan else None
        self.own_count, self.episodes = len(world.jobs), list(episodes)
        self.numbers = np.array([episode.number for episode in episodes])
        self._most = np.array(extremes, float)
        self.first_tick, self.end_tick = int(rules["first_tick"]), int(rules["end_tick"])
        machines = machine_counts(sites["cores"], sites["machine_cores"])
        self.setting = Setting(bool(rules["holds"]), machines, self.config.has_resources)
        self._step_work = sum(machines) + len(sites) * (SITE_WORK + 3 * len(world.outages))
        self._keeps_views = bool(rules["keeps_views"])
        self._regions: dict[int, range] = {}  # rows of jobs set aside for a place
        self._reward = scenario.own("reward")
        self._callbacks: Callbacks | None = None
        self._call: Callable[..., Any] = DirectCalls() if len(world.posted) else operator.call
        self._outgoing = np.empty_like(world.offloads), np.zeros(len(sites), np.int64)
        self._mixes_ticks = not (self.config.queues or (world.links["delay"] == 1).any())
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
        self.scheduler, self._callbacks, service = scheduler, None, self.config.service
        self._router: tuple[Policy, int] | None = None  # with its callback's address
        if not isinstance(service, Placing):
            return
        order, backfill = parse_order(getattr(service, "order", "fcfs"))
        own, placement = scheduler.order or order, scheduler.placement or service.placement
        if callable(own) or callable(placement):
            self._callbacks = Callbacks(self._arrays)
        asks, sleep = self._callbacks, scheduler.sleep
        self._set_rules(
            order=ORDERS.index(own) if isinstance(own, str) else 0,
            backfill=BACKFILLS.index(scheduler.backfill or backfill),
            placement=PLACEMENTS.index(placement) if isinstance(placement, str) else OWN_SCORE,
            own_key=asks.sorting(own) if asks and callable(own) else 0,
            own_score=asks.picking(placement) if asks and callable(placement) else 0,
            looks_ahead=True,
            sleeps=sleep is not None,
            spare=sleep.spare if sleep else 0,
            idle=-(-60 * sleep.idle_minutes // self.config.tick_s) if sleep else 0,
        )
        rules, rule = self.world.rules, self.world.rules["placement"]
        packs = rules["keeps_background"] and rules["most_gpus"] and rule != OWN_SCORE
        many = max(self.setting.machines) > FEW_MACHINES
        rules["keeps_scores"] = rule in (DOT_PRODUCT, FGD, VALUE_FIT) or (packs and many)
        if self.cluster and self.plan and rules["keeps_scores"]:
            episodes, machines = self.cluster.machines.shape
            if not self.cluster.scores.size:
                scores = np.empty((episodes, 2 * KINDS * machines), np.int64)
                self.cluster = self.cluster._replace(scores=scores)
            if rule in (FGD, VALUE_FIT):
                weights = value_weights({}) if scheduler.weights is None else scheduler.weights
                self.cluster = self.cluster._replace(
                    worth=self.plan.worth._replace(weights=weights)
                )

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

    def _budget(self, more_work: int = 0) -> int:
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
        budget = self._budget(networks.size)
        while episode < len(rows):
            if self._keeps_views and self.config.queues:
                self._make_room_for_views(budget + len(self.world.jobs))
            self.world.counts[BUDGET] = budget
            episode = self._call(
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

    def take_mail(self, places: slice = slice(None)) -> Outbox:
        """Empty the outbox of a world of one site, whose `places` have just run."""
        world, (jobs, ends) = self.world, self._outgoing
        first, end, _ = places.indices(len(self.episodes))
        ticks = self._call(driving.close_window, world, self.cluster, first, end, jobs, ends)
        counts, size, edges = world.counts, jobs.itemsize, [0, *ends.tolist()]
        content = jobs[: edges[-1]].tobytes()
        offloads = [content[start * size : stop * size] for start, stop in pairwise(edges)]
        reports = world.posted[: counts.item(POSTED)].tobytes()
        counts[OFFLOADS] = counts[POSTED] = 0
        return Outbox(offloads, reports, *ticks)

    def deliver(self, offloads: bytes, reports: bytes) -> None:
        """Take in what the peers have sent, joined in the order of the sites."""
        jobs, budget = as_records(offloads, self.world.jobs.dtype), self._budget()
        heard = as_records(reports, self.world.reports.dtype)
        if self._mixes_ticks:  # jobs land in the order in which they were sent
            jobs = jobs.take(np.argsort(jobs["tick"], kind="stable"))
            jobs.flags.writeable = False  # like the others, so that one compiled function serves
        self.make_room(self.world.counts.item(JOBS) + len(jobs))
        for first in range(0, max(len(jobs), len(heard)), budget):
            parts = jobs[first : first + budget], heard[first : first + budget]
            if not self._call(driving.deliver, self.world, self.cluster, *parts, self._most):
                raise RunError("a peer sent a job or a report that is not part of this batch")
        self.check_rewards()

    def make_room(self, rows: int) -> None:
        """Rows take no memory until a job is written there."""
        if rows <= len(self.world.jobs):
            return
        _check_rows(rows)
        rows = min(rows + len(self.world.jobs) // 2, MAX_ROWS)
        more = rows - len(self.world.jobs)
        self.world = self.world._replace(jobs=_longer(self.world.jobs, more))
        if cluster := self.cluster:
            self.cluster = cluster._replace(
                nodes=_longer(cluster.nodes, 2 * more),
                pieces=_longer(cluster.pieces, more),
                slots=_longer(cluster.slots, more),
                slot_rows=_longer(cluster.slot_rows, more),
                listed=_longer(cluster.listed, more),
            )
        if self._keeps_views and not self.config.queues:
            self._add_views(more)

    def _make_room_for_views(self, count: int) -> None:
        assert self.cluster
        if (rows := self.world.counts[VIEWS] + count) > len(self.cluster.asked):
            self._add_views(max(0, rows + rows // 2 - len(self.world.job_views)))
            more = len(self.world.job_views) - len(self.cluster.asked)
            self.cluster = self.cluster._replace(asked=_longer(self.cluster.asked, more))

    def _add_views(self, more: int) -> None:
        names = ("job_views", "site_views", "cpu_views")
        longer = {name: _longer(getattr(self.world, name), more) for name in names}
        self.world = self.world._replace(**longer)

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
        kind = sums.CLUSTER_TALLY if self.config.has_resources else accounting.TALLY
        tallies = np.zeros((end - first, hosted, blocks), kind)
        flows = np.zeros((hosted, len(self.world.sites)), np.int64)
        accounting.count(self.world, first, tallies, flows)
        if self.config.has_resources:
            sums.count_cluster(self.world, first, tallies)
        return sums.with_waits(self.world, first, tallies) if self.config.queues else tallies, flows
