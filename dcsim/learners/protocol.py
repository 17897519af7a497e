"""What a learner is made of: rounds, a part at each site, a part at the combiner, and a policy."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Protocol, Self, TypeVar

import msgspec
import numpy as np

from agents.schedule import Round, plan_rounds
from agents.state import Stateful
from dcsim.model.batch import Batch
from dcsim.model.observation import Observation
from dcsim.model.policy import Policy
from dcsim.model.records import NONE, REPORT, VIEWS
from dcsim.policies.spec import Context
from dcsim.policies.weights import Arrays, SiteSize, Weights
from dcsim.scenario.config import Config

Columns = TypeVar("Columns", bound=NamedTuple)

NO_REPORTS = np.zeros(0, REPORT)


class Runs(NamedTuple):
    """What became of queued jobs."""

    start: np.ndarray  # the tick of the run that each finished
    kwh: np.ndarray  # that it drew, in runs lost to eviction too
    charge: np.ndarray  # what those took off the reward

    @classmethod
    def of(cls, jobs: np.ndarray, tick_s: int) -> "Runs":
        hours = np.add(jobs["duration"], jobs["wasted"], dtype=float) * tick_s / 3600
        return cls(jobs["start"].copy(), jobs["kw"] * hours, jobs["charge"].copy())


@dataclass(frozen=True)
class Landings:
    """The jobs that peers sent here, by episode and in the order of landing."""

    ids: np.ndarray  # [m] as in their origin's experience
    obs: Observation  # as this site saw each when it landed
    served: np.ndarray  # [m] 1 where it found room
    runs: Runs | None = None  # [m] where jobs are queued


@dataclass(frozen=True)
class History:
    """The site itself through a round's episodes, whether or not any job came."""

    reports: np.ndarray  # REPORT, as it sent them
    penalties: np.ndarray  # [episodes, ticks] for overload, up to the end of each tick
    first_tick: int


@dataclass(frozen=True)
class Experience:
    """A round's training episodes as one site lived them: its n decisions, by episode and tick.

    A queued job that was held has a row for each decision, all with its id and its whole reward.
    """

    ids: np.ndarray  # [n] of the jobs, unique within the round
    obs: Observation
    actions: np.ndarray  # [n]
    rewards: np.ndarray  # [n] of each job, wherever it ran
    placed: np.ndarray  # [n] whether it got a machine
    continues: np.ndarray  # [n] whether the next job is of the same episode
    penalties: np.ndarray  # [n] for overload here until that job
    landings: Landings
    runs: Runs | None = None  # [n] where jobs are queued
    history: History | None = None  # where jobs are held

    @classmethod
    def of(cls, batch: Batch, episodes: int, reports: np.ndarray = NO_REPORTS) -> Self:
        """Take a finished batch's first episodes, and the reports that the site sent."""
        if batch.config.queues:
            return cls._of_queued(batch, episodes)
        rules, log, sites = batch.world.rules, batch.world.log, len(batch.world.sites)
        jobs = batch.own_jobs[: np.searchsorted(batch.own_jobs["episode"], episodes)]
        continues = np.diff(jobs["episode"], append=-1) == 0
        rows = jobs["episode"], jobs["tick"] - batch.first_tick
        so_far = log["overload"][:, 0].cumsum(axis=1, dtype=float)
        overload = np.diff(so_far[rows], append=0) * continues * rules["tick_h"]
        history = History(
            reports.compress(reports["episode"] < episodes),
            so_far * rules["tick_h"] * rules["overload_penalty"],
            batch.first_tick,
        )
        destination = jobs["destination"]
        return cls(
            ids=_ids(jobs),
            obs=batch.observation(np.arange(len(jobs))),
            actions=np.where(destination < 0, sites, (destination - jobs["origin"]) % sites),
            rewards=jobs["reward"].copy(),
            placed=jobs["machine"] >= 0,
            continues=continues,
            penalties=overload * rules["overload_penalty"],
            landings=_landings(batch, episodes),
            history=history if batch.setting.holds else None,
        )

    @classmethod
    def _of_queued(cls, batch: Batch, episodes: int) -> Self:
        assert batch.cluster
        asked = batch.cluster.asked[: batch.world.counts[VIEWS]]
        places = batch.world.jobs["episode"][asked["row"]]
        slots = np.argsort(places, kind="stable")[: np.count_nonzero(places < episodes)]
        decided = asked["action"][slots] != NONE
        jobs, landed = (batch.world.jobs.take(asked["row"][slots[s]]) for s in (decided, ~decided))
        return cls(
            ids=_ids(jobs),
            obs=batch.observation(slots[decided]),
            actions=asked["action"][slots[decided]].astype(np.int64),
            rewards=jobs["reward"].copy(),
            placed=jobs["machine"] >= 0,
            continues=np.diff(jobs["episode"], append=-1) == 0,
            penalties=np.zeros(len(jobs)),
            landings=Landings(
                _ids(landed),
                batch.observation(slots[~decided]),
                landed["served"].copy(),
                Runs.of(landed, batch.config.tick_s),
            ),
            runs=Runs.of(jobs, batch.config.tick_s),
        )


def _ids(jobs: np.ndarray) -> np.ndarray:
    episode, origin = (jobs[name].astype(np.int64) for name in ("episode", "origin"))
    return episode << 40 | origin << 32 | jobs["index"]


def place_of(ids: np.ndarray) -> np.ndarray:
    """Return the position of each job's episode within its round."""
    return (ids >> 40).astype(np.int32)


def origin_of(ids: np.ndarray) -> np.ndarray:
    return ids >> 32 & 0xFF


def _landings(batch: Batch, episodes: int) -> Landings:
    jobs = batch.landed_jobs if batch.setting.holds else batch.landed_jobs[:0]
    seen = batch.observation(batch.own_count + np.arange(len(jobs)))
    rows = np.lexsort((seen.tick, jobs["episode"]))[: np.sum(jobs["episode"] < episodes)]
    return Landings(_ids(jobs)[rows], seen.take(rows), jobs["served"][rows])


@dataclass(frozen=True)
class Update:
    """What came of learning from a round."""

    weights: Weights = field(default_factory=dict)  # the networks that changed
    sent: Arrays = field(default_factory=dict)  # from a site to the combiner, as "kind/name"
    loss: float | None = None
    updates: int = 0
    moves: tuple[int, int] = (0, 0)  # a site's transitions in this round, and those that crossed
    private: bool = False  # whether a site keeps these weights to itself for now


class SiteLearner(Protocol):
    memory: Mapping[str, Stateful]  # all that it keeps from round to round

    def learn(self, round_: Round, experience: Experience, weights: Weights) -> Update:
        """`weights` has the site's own networks, and those that were sent to it."""


class CombinerLearner(Protocol):
    memory: Mapping[str, Stateful]

    def learn(self, round_: Round, received: Sequence[Arrays], weights: Weights) -> Update:
        """Learn from what each site sent. The weights of its update go to every site."""


class RoundRecord(msgspec.Struct, frozen=True):
    """A row of the training log. The last has only the final policy's validation reward."""

    episode: int
    stage: int
    validation_reward: float  # of the policy before this round's learning
    episodes: int = 0
    seconds: float = 0
    combined: bool = False
    epsilon: float | None = None
    reward: float | None = None
    loss: float | None = None
    decisions: int | None = None
    updates: int | None = None
    moves: list[list[int]] | None = None  # [2, sub-spaces] transitions, and those that crossed
    simulating_s: float = 0
    learning_s: float = 0
    digest: str = ""


class Learner:
    """Subclass this, and write `site` and `policy`."""

    settings_table: ClassVar[str] = "learning"  # of the config, which `name:key=value` overrides
    low_level: ClassVar[bool] = False  # whether it seeds itself and its parts list their `memory`
    alone: ClassVar[bool] = False  # whether `fit` takes the place of rounds at the sites

    @classmethod
    def obstacle(cls, config: Config) -> str | None:
        """Say why it can't learn in this scenario, if it can't."""
        return None

    def rounds(self, context: Context) -> list[Round]:
        return plan_rounds(context.config.learning, two_stages=False)

    def site(self, context: Context) -> SiteLearner:
        raise NotImplementedError("a learner needs a method site(self, context)")

    def combiner(self, context: Context) -> CombinerLearner | None:
        return None

    def policy(self, context: Context, weights: Weights, round_: Round | None) -> Policy:
        """Return what acts in a round of training or, with None, greedily."""
        raise NotImplementedError("a learner needs a method policy(self, context, weights, round)")

    @classmethod
    def transferred(
        cls, context: Context, weights: Weights, trained_on: Sequence[SiteSize]
    ) -> Weights | None:
        """Return the weights for a fleet of other sizes, or None if their form depends on it."""
        return None

    def shares_weights(self, context: Context) -> bool:
        """Say whether a site gets its peers' networks, which are named `site0` and so on."""
        return False

    def fit(
        self, context: Context, progress: Callable[[float, float], None]
    ) -> tuple[list[RoundRecord], Weights]:
        raise NotImplementedError

    @staticmethod
    def lasting(config: Config, episodes: int) -> Config:
        """Return the config with the plan stretched or shrunk to this many episodes."""
        return config.model_copy(update={"learning": config.learning.lasting(episodes)})

    def buffer_bytes(self, context: Context) -> float:
        """Estimate the memory that all parts together keep experience in."""
        return 0


def site_network(site: int) -> str:
    return f"site{site}"


def post(kind: str, columns: NamedTuple) -> Arrays:
    """Name a table's columns for sending."""
    table = type(columns).__name__
    return {f"{kind}/{table}.{name}": column for name, column in columns._asdict().items()}


def gather(kind: str, table: type[Columns], received: Sequence[Arrays]) -> Columns:
    """Join the tables that the sites posted, in the order of the sites."""
    names = [f"{kind}/{table.__name__}.{name}" for name in table._fields]
    return table._make(np.concatenate([arrays[name] for arrays in received]) for name in names)
