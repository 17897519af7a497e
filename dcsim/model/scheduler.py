"""How a site orders its queue and places its jobs: by built-in rules, or by a user's code."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from dcsim.model.cluster.records import KINDS, Cluster
from dcsim.model.cluster.setup import ClusterPlan
from dcsim.model.cluster.value import value_weights
from dcsim.model.records import DOT_PRODUCT, FGD, OWN_SCORE, VALUE_FIT, World
from dcsim.scenario.config_tables import BACKFILLS, ORDERS, PLACEMENTS, Placing, parse_order
from dcsim.scenario.needs import CARD

CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 4)
FEW_MACHINES = 256  # at a site, among which a search of the tree is quick whatever it looks for


@dataclass(frozen=True)
class Waiting:
    """Jobs that wait at a site, as arrays. Cores, memory and GPUs are those of one piece."""

    cores: np.ndarray
    memory: np.ndarray  # GiB
    gpus: np.ndarray
    pieces: np.ndarray
    estimate_s: np.ndarray
    waited_s: np.ndarray  # since it arrived
    slack_s: np.ndarray  # until it must start; below 0 once it is late
    priority: np.ndarray
    origin: np.ndarray
    evictions: np.ndarray

    @classmethod
    def of(cls, world: World, rows: np.ndarray | int, tick: int) -> "Waiting":
        jobs, tick_s = world.jobs[rows], world.rules["tick_s"]
        return cls(
            cores=jobs["each_cores"].astype(float),
            memory=jobs["each_memory"].astype(float),
            gpus=jobs["each_gpus"] / CARD,
            pieces=jobs["pieces"].astype(int),
            estimate_s=jobs["estimate"] * tick_s,
            waited_s=(tick - jobs["tick"].astype(int)) * tick_s + jobs["early_s"],
            slack_s=(jobs["latest"] - tick) * tick_s,
            priority=jobs["priority"].astype(float),
            origin=jobs["origin"].astype(int),
            evictions=jobs["evictions"].astype(int),
        )


@dataclass(frozen=True)
class Candidates:
    """The machines on which a piece of a job fits, as arrays."""

    number: np.ndarray  # within the site
    cores: np.ndarray  # that may be used
    gpus: np.ndarray
    free_cores: np.ndarray
    free_memory: np.ndarray
    free_gpus: np.ndarray
    whole_gpus: np.ndarray  # cards that are all free
    best_share: np.ndarray  # the most that is free on any other card

    @classmethod
    def of(cls, machines: np.ndarray, numbers: np.ndarray) -> "Candidates":
        own = machines.take(numbers)
        return cls(
            number=numbers,
            cores=own["usable"].astype(float),
            gpus=own["cards"].astype(int),
            free_cores=own["cores"].clip(0),
            free_memory=own["memory"].copy(),
            free_gpus=own["gpus"] / CARD,
            whole_gpus=own["whole"].astype(int),
            best_share=own["share"] / CARD,
        )


class Key(Protocol):
    def __call__(self, site: int, jobs: Waiting, /) -> np.ndarray:
        """Return a number for each job. The lowest goes first."""


class Score(Protocol):
    def __call__(self, site: int, job: Waiting, machines: Candidates, /) -> np.ndarray:
        """Return a number for each machine. The highest gets the job."""


@dataclass(frozen=True)
class Sleep:
    """When machines without jobs are switched off."""

    spare: float = 0.1  # the share of a site's cores and GPUs that stays awake and free
    idle_minutes: float = 15


@dataclass(frozen=True, eq=False)
class Scheduler:
    """What is None is left to the config."""

    order: str | Key | None = None
    backfill: str | None = None
    placement: str | Score | None = None
    weights: np.ndarray | None = None  # of `value-fit`
    sleep: Sleep | None = None

    @property
    def has_own_code(self) -> bool:
        return callable(self.order) or callable(self.placement)

    def rules(self, service: Placing, tick_s: int, asks: "Callbacks | None") -> dict[str, object]:
        """Return the fields of RULES that it sets. A user's code is called through `asks`."""
        order, backfill = parse_order(getattr(service, "order", "fcfs"))
        own, placement, sleep = self.order or order, self.placement or service.placement, self.sleep
        return {
            "order": ORDERS.index(own) if isinstance(own, str) else 0,
            "backfill": BACKFILLS.index(self.backfill or backfill),
            "placement": PLACEMENTS.index(placement) if isinstance(placement, str) else OWN_SCORE,
            "own_key": asks.sorting(own) if asks and callable(own) else 0,
            "own_score": asks.picking(placement) if asks and callable(placement) else 0,
            "looks_ahead": True,
            "sleeps": sleep is not None,
            "spare": sleep.spare if sleep else 0,
            "idle": -(-60 * sleep.idle_minutes // tick_s) if sleep else 0,
        }

    def with_scores(self, cluster: Cluster, plan: ClusterPlan, placement: int) -> Cluster:
        """Give a cluster room for a placement's scores, and the weights that it scores by."""
        episodes, machines = cluster.machines.shape
        if not cluster.scores.size:
            cluster = cluster._replace(scores=np.empty((episodes, 2 * KINDS * machines), np.int64))
        if placement in (FGD, VALUE_FIT):
            weights = value_weights({}) if self.weights is None else self.weights
            cluster = cluster._replace(worth=plan.worth._replace(weights=weights))
        return cluster


def keeps_scores(rules: Any, most_machines: int) -> bool:
    """Say whether a placement keeps the machines' scores, in place of searching their tree."""
    placement = rules["placement"]
    packs = rules["keeps_background"] and rules["most_gpus"] and placement != OWN_SCORE
    return placement in (DOT_PRODUCT, FGD, VALUE_FIT) or (packs and most_machines > FEW_MACHINES)


@dataclass
class Callbacks:
    """Lets compiled code ask a user's. No exception can pass through that, so one is kept."""

    arrays: Callable[[], tuple[World, Cluster]]
    error: BaseException | None = None
    alive: list[object] = field(default_factory=list)

    def _address(self, function: Callable[..., int]) -> int:
        def guarded(*arguments: int) -> int:
            try:
                return 0 if self.error else function(*self.arrays(), *arguments)
            except BaseException as error:
                self.error = error
                return 0

        self.alive.append(callback := CALLBACK(guarded))
        return ctypes.cast(callback, ctypes.c_void_p).value or 0

    def sorting(self, key: Key) -> int:
        def sort(
            world: World, cluster: Cluster, episode: int, site: int, tick: int, count: int
        ) -> int:
            rows = cluster.listed[:count]
            rows[:] = rows[np.argsort(world.jobs["turn"][rows])]
            rows[:] = rows[np.argsort(key(site, Waiting.of(world, rows, tick)), kind="stable")]
            return 0

        return self._address(sort)

    def picking(self, score: Score) -> int:
        def pick(
            world: World, cluster: Cluster, episode: int, site: int, row: int, count: int
        ) -> int:
            machines = cluster.machines[episode, world.sites["first_machine"][site] :]
            job = Waiting.of(world, row, world.clocks["tick"][episode])
            return int(
                np.argmax(score(site, job, Candidates.of(machines, cluster.listed[:count].copy())))
            )

        return self._address(pick)

    def routing(self, decide: Callable[[int], int]) -> int:
        """`decide` takes the row of a job's views."""
        return self._address(lambda world, cluster, episode, slot, *_: decide(slot))

    def check(self) -> None:
        if error := self.error:
            self.error = None
            raise error
