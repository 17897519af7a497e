"""Training alternates playing a round with learning from it, whatever the task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Protocol, Self

import msgspec
import numpy as np

from agents.schedule import Round
from agents.state import State, Stateful, restore_all, state_of
from dcsim.errors import RunError
from dcsim.learners.protocol import CombinerLearner, RoundRecord, Update, site_network
from dcsim.policies.weights import Arrays, Weights, flatten, unflatten
from dcsim.runtime.checkpoints import Checkpoints
from dcsim.runtime.events import Resumed, RoundDone, Traffic, TrainingDone
from dcsim.runtime.messages import (
    Account,
    ListCheckpoints,
    Message,
    Ready,
    Restore,
    Save,
    SavedRounds,
)
from dcsim.runtime.plan import Hub, Limits

KEPT_CHECKPOINTS = 2  # besides the one being written
WEIGHTS = "weights/"


class Stopwatch:
    """`with stopwatch("learning"):` charges the time to the innermost activity."""

    def __init__(self) -> None:
        self._seconds: dict[str, float] = {}
        self._activities: list[str] = []
        self._since = 0.0

    def __call__(self, activity: str) -> Self:
        self._charge()
        self._activities.append(activity)
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        self._charge()
        self._activities.pop()

    def _charge(self) -> None:
        now = perf_counter()
        if self._activities:
            activity = self._activities[-1]
            self._seconds[activity] = self._seconds.get(activity, 0) + now - self._since
        self._since = now

    def take(self) -> dict[str, float]:
        """Return the seconds by activity since the last call."""
        self._charge()
        seconds, self._seconds = self._seconds, {}
        return seconds


class LearnerState:
    """What a learning process holds: its part's memory, and the weights that it knows of."""

    def __init__(self, memory: Mapping[str, Stateful], checkpoints: Checkpoints) -> None:
        self.memory, self.checkpoints = memory, checkpoints
        self.weights: dict[str, Mapping[str, np.ndarray]] = {}

    def state(self) -> State:
        return state_of(self.memory) | flatten(self.weights, WEIGHTS)

    def restore(self, state: State) -> None:
        restore_all(self.memory, state)
        self.weights = dict(unflatten(state, WEIGHTS))

    def take_in(self, update: Update) -> Arrays:
        """Keep a site's new weights, and return what it sends to the combiner."""
        self.weights |= update.weights
        return update.sent | ({} if update.private else flatten(update.weights, WEIGHTS))

    def answer(self, message: Message) -> Message:
        """Do a site's part of listing, saving or restoring checkpoints."""
        match message:
            case ListCheckpoints() if self.checkpoints.kept:
                return SavedRounds(self.checkpoints.whole_rounds())
            case Save(rounds, keep) if self.checkpoints.kept:
                self.checkpoints.save(rounds, self.state(), {}, keep)
            case Restore(rounds) if self.checkpoints.kept:
                self.restore(self.checkpoints.load(rounds)[0])
            case _:
                raise RunError(
                    f"the combiner sent {type(message).__name__}, which does not fit this run"
                )
        return Ready()


@dataclass(frozen=True)
class Collected:
    """A round's episodes, from which the sites have already learnt."""

    reports: Sequence[Account]
    reward: float
    validation_reward: float  # of the policy before this round's learning
    decisions: int
    moves: np.ndarray  # [2, sub-spaces]: the transitions that start in each, and those that cross
    digest: str


class Collector(Protocol):
    """Has the sites play. Each first gets its `news`, the weights that changed."""

    def collect(self, round_: Round, news: Sequence[Arrays], weights: Weights) -> Collected: ...

    def validate(self, news: Sequence[Arrays], weights: Weights) -> float: ...


class Trainer:
    """The learning side of the combiner."""

    def __init__(
        self,
        hub: Hub,
        collector: Collector,
        combiner: CombinerLearner | None,
        shares_weights: bool,
        checkpoints: str | None,
    ) -> None:
        self.hub, self.collector, self.combiner = hub, collector, combiner
        self.shares_weights, self.checkpoints = shares_weights, Checkpoints(checkpoints, "combiner")
        self.own = LearnerState(combiner.memory if combiner else {}, self.checkpoints)
        self.changed: set[str] = set()  # networks, since the sites last heard
        self.log: list[RoundRecord] = []
        self.saved: list[int] = []  # the rounds of the latest whole checkpoints

    def train(self, rounds: Sequence[Round], limits: Limits) -> TrainingDone:
        """Run every round that no checkpoint has."""
        if self.checkpoints.kept:
            self._restore(rounds)
        saved_at = perf_counter()
        for round_ in rounds[len(self.log) :]:
            self.log.append(self._run(round_))
            self.hub.emit(RoundDone(self.log[-1]))
            if self.checkpoints.kept and perf_counter() - saved_at >= limits.checkpoint_every_s:
                self._save()
                saved_at = perf_counter()
        reward, last = self.collector.validate(self._news(), self.own.weights), rounds[-1]
        end = RoundRecord(last.episodes.stop, last.stage, reward, combined=last.combined)
        return TrainingDone([*self.log, end], flatten(self.own.weights))

    def _run(self, round_: Round) -> RoundRecord:
        started = perf_counter()
        played = self.collector.collect(round_, self._news(), self.own.weights)

        collected, reports, update = perf_counter(), played.reports, Update()
        for report in reports:
            self._note(unflatten(report.sent, WEIGHTS))
        if self.combiner:
            update = self.combiner.learn(round_, [r.sent for r in reports], self.own.weights)
            self._note(update.weights)

        def at_sites_s(activity: str) -> float:
            return sum(report.seconds.get(activity, 0.0) for report in reports)

        losses = [loss for loss in (update.loss, *(r.loss for r in reports)) if loss is not None]
        return RoundRecord(
            episode=round_.episodes.start,
            episodes=len(round_.episodes),
            stage=round_.stage,
            epsilon=round_.epsilon,
            reward=played.reward,
            validation_reward=played.validation_reward,
            loss=float(np.mean(losses)) if losses else None,
            decisions=played.decisions,
            moves=played.moves.tolist(),
            updates=max(update.updates, *(report.updates for report in reports)),
            seconds=perf_counter() - started,
            simulating_s=at_sites_s("simulating"),
            learning_s=at_sites_s("learning") + perf_counter() - collected,
            digest=played.digest,
        )

    def _note(self, weights: Weights) -> None:
        self.own.weights |= weights
        self.changed.update(weights)

    def _news(self) -> list[Arrays]:
        """A site needs the combiner's networks and, where it acts on them, its peers'."""
        names, weights = list(map(site_network, range(self.hub.sites))), self.own.weights
        changed, self.changed, news = sorted(self.changed), set(), []
        for own in names:
            needless = [own] if self.shares_weights else names
            news.append(flatten({n: weights[n] for n in changed if n not in needless}, WEIGHTS))
        return news

    def _tell_sites(self, message: Message) -> None:
        self.hub.ask([message] * self.hub.sites, Ready, counted=False)

    def _save(self) -> None:
        """Random streams are keyed by the round, so the rounds done are all their state."""
        rounds, keep = len(self.log), self.saved[-KEPT_CHECKPOINTS:]
        self._tell_sites(Save(rounds, keep))
        about = {"history": self.log, "news": sorted(self.changed), "traffic": self.hub.traffic}
        self.checkpoints.save(rounds, self.own.state(), msgspec.to_builtins(about), keep)
        self.saved = [*keep, rounds]

    def _restore(self, rounds: Sequence[Round]) -> None:
        listed = self.hub.ask([ListCheckpoints()] * self.hub.sites, SavedRounds, counted=False)
        whole = set(self.checkpoints.whole_rounds())
        self.saved = sorted(whole.intersection(*(site.rounds for site in listed)))
        if not self.saved:
            return
        self._tell_sites(Restore(self.saved[-1]))
        arrays, about = self.checkpoints.load(self.saved[-1])
        self.own.restore(arrays)
        self.log = msgspec.convert(about["history"], list[RoundRecord])
        self.changed = set(about["news"])
        self.hub.traffic = msgspec.convert(about["traffic"], Traffic)
        self.hub.episodes_done = rounds[len(self.log) - 1].episodes.stop
        self.hub.emit(Resumed(self.hub.episodes_done))
