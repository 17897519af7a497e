"""What every learner is made of: a half at each site and a half at the combiner."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np

from agents.learner import QLearner
from agents.schedule import Round
from agents.state import Stateful
from dcsim.model.batch import Batch
from dcsim.model.observation import Observation
from dcsim.model.streams import Purpose, stream
from dcsim.policies.acting import Networks

Arrays = dict[str, np.ndarray]  # named "kind/name"; traffic is counted by kind
Columns = TypeVar("Columns", bound=NamedTuple)


@dataclass(frozen=True)
class Experience:
    """A round's training episodes as one site lived them."""

    jobs: np.ndarray  # [n] JOB that arrived here, by episode and tick, with their outcomes
    obs: Observation  # of those jobs
    continues: np.ndarray  # [n] whether the next job is of the same episode
    penalties: np.ndarray  # [n] for overload here until that job

    @classmethod
    def of(cls, batch: Batch, episodes: int) -> Self:
        """Take a finished batch's first episodes."""
        rules, log = batch.world.rules, batch.world.log
        jobs = batch.own_jobs[: np.searchsorted(batch.own_jobs["episode"], episodes)]
        continues = np.diff(jobs["episode"], append=-1) == 0
        rows = jobs["episode"], jobs["tick"] - batch.first_tick
        so_far = log["overload"][:, 0].cumsum(axis=1, dtype=float)[rows]
        overload = np.diff(so_far, append=0) * continues * rules["tick_h"]
        obs = batch.observation(np.arange(len(jobs)))
        return cls(jobs, obs, continues, overload * rules["overload_penalty"])

    @property
    def actions(self) -> np.ndarray:
        sites = self.obs.site_views.shape[1]
        destination = self.jobs["destination"]
        return np.where(destination < 0, sites, (destination - self.jobs["origin"]) % sites)


@dataclass(frozen=True)
class Lesson:
    """What came of learning from a round."""

    sent: Arrays  # to the combiner
    networks: Networks  # those that changed
    loss: float | None = None
    updates: int = 0
    moves: tuple[int, int] = (0, 0)  # a site's transitions in this round, and those that crossed


class SiteHalf(Protocol):
    memory: Mapping[str, Stateful]  # all that it keeps from round to round

    def learn(self, round_: Round, batch: Batch) -> Lesson:
        """Learn from a finished batch, whose first episodes are the round's."""


class CombinerHalf(Protocol):
    memory: Mapping[str, Stateful]

    def learn(self, round_: Round, received: Sequence[Arrays], networks: Networks) -> Lesson:
        """Learn from what each site sent. `networks` has the weights that they have sent so far."""


def study(
    learner: QLearner, name: str, round_: Round, seed: int, site: int | None = None
) -> Lesson:
    """Make the round's updates to the network of this name."""
    before = learner.updates
    loss = learner.learn(round_, stream(seed, Purpose.REPLAY, site, round_.index))
    return Lesson({}, {name: learner.network.weights()}, loss, learner.updates - before)


def first_weights(seed: int, site: int | None = None) -> np.random.Generator:
    return stream(seed, Purpose.WEIGHTS, site, 0)


def post(kind: str, columns: NamedTuple) -> Arrays:
    """Name a table's columns for sending."""
    table = type(columns).__name__
    return {f"{kind}/{table}.{name}": column for name, column in columns._asdict().items()}


def gather(kind: str, table: type[Columns], received: Sequence[Arrays]) -> Columns:
    """Join the tables that the sites posted, in the order of the sites."""
    names = [f"{kind}/{table.__name__}.{name}" for name in table._fields]
    return table._make(np.concatenate([arrays[name] for arrays in received]) for name in names)
