"""The learning side of the combiner. Training alternates playing a round and learning."""

from collections.abc import Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Protocol

import numpy as np

from agents.schedule import Round
from dcsim.policies.acting import Networks, site_name
from dcsim.policies.learners.halves import Arrays, CombinerHalf, Lesson
from dcsim.policies.trained import flatten, unflatten
from dcsim.runtime.checkpoints import Checkpoints
from dcsim.runtime.hub import Hub
from dcsim.runtime.messages import Message, Traffic
from dcsim.runtime.plan import Care
from dcsim.runtime.student import Student

KEPT_CHECKPOINTS = 2  # besides the one being written


@dataclass(frozen=True)
class Played:
    """A round's episodes, from which the sites have already learnt."""

    replies: list[Message]
    reward: float
    validation_reward: float  # of the policy before this round's learning
    decisions: int
    moves: np.ndarray  # [2, sub-spaces]: the transitions that start in each, and those that cross
    digest: str


class Task(Protocol):
    """What is being learnt: data centers, or a Gymnasium environment."""

    @property
    def shares_weights(self) -> bool:
        """Whether a site acts on its peers' networks too."""

    def collect(self, round_: Round, briefings: Sequence[Arrays], networks: Networks) -> Played:
        """Give each site its briefing of new weights, and have them play and learn a round."""

    def validate(self, briefings: Sequence[Arrays], networks: Networks) -> float: ...


class Teacher:
    def __init__(
        self,
        hub: Hub,
        task: Task,
        rounds: Sequence[Round],
        half: CombinerHalf | None,
        checkpoints: str | None,
        care: Care,
    ) -> None:
        self.hub, self.task, self.rounds, self.half, self.care = hub, task, rounds, half, care
        self.student = Student(half.memory if half else {})
        self.news: set[str] = set()  # networks that changed since the sites last heard
        self.history: list[dict[str, Any]] = []
        self.checkpoints = Checkpoints(checkpoints, "combiner")
        self.saved: list[int] = []  # the rounds of the latest whole checkpoints

    def train(self) -> None:
        """Run every round that no checkpoint has, and emit the history and the final networks."""
        if self.checkpoints.kept:
            self._restore()
        saved_at = perf_counter()
        for round_ in self.rounds[len(self.history) :]:
            self.history.append(self._run(round_))
            self.hub.emit(Message("round", self.history[-1]))
            if self.checkpoints.kept and perf_counter() - saved_at >= self.care.checkpoint_every_s:
                self._save()
                saved_at = perf_counter()
        reward, last = self.task.validate(self._briefings(), self.student.networks), self.rounds[-1]
        end = {"episode": last.episodes.stop, "stage": last.stage, "validation_reward": reward}
        rounds = [*self.history, end | {"episodes": 0, "seconds": 0}]
        self.hub.emit(Message("trained", {"rounds": rounds}, flatten(self.student.networks)))

    def _run(self, round_: Round) -> dict[str, Any]:
        started, networks = perf_counter(), self.student.networks
        played = self.task.collect(round_, self._briefings(), networks)

        collected, replies, lesson = perf_counter(), played.replies, Lesson({}, {})
        for reply in replies:
            self._note(unflatten(reply.arrays, "weights/"))
        if self.half:
            lesson = self.half.learn(round_, [reply.arrays for reply in replies], networks)
            self._note(lesson.networks)

        def at_sites_s(activity: str) -> float:
            return sum(reply.values["seconds"].get(activity, 0.0) for reply in replies)

        reported = [lesson.loss, *(reply.values["loss"] for reply in replies)]
        losses = [loss for loss in reported if loss is not None]
        return {
            "episode": round_.episodes.start,
            "episodes": len(round_.episodes),
            "stage": round_.stage,
            "epsilon": round_.epsilon,
            "reward": played.reward,
            "validation_reward": played.validation_reward,
            "loss": float(np.mean(losses)) if losses else None,
            "decisions": played.decisions,
            "moves": played.moves.tolist(),
            "updates": max(lesson.updates, *(reply.values["updates"] for reply in replies)),
            "seconds": perf_counter() - started,
            "simulating_s": at_sites_s("simulating"),
            "learning_s": at_sites_s("learning") + perf_counter() - collected,
            "digest": played.digest,
        }

    def _note(self, networks: Networks) -> None:
        self.student.networks |= networks
        self.news.update(networks)

    def _briefings(self) -> list[Arrays]:
        """A site needs the combiner's networks and, where it acts on them, its peers'."""
        names, networks = list(map(site_name, range(self.hub.sites))), self.student.networks
        news, self.news, briefings = sorted(self.news), set(), []
        for own in names:
            needless = [own] if self.task.shares_weights else names
            wanted = {name: networks[name] for name in news if name not in needless}
            briefings.append(flatten(wanted, "weights/"))
        return briefings

    def _tell_sites(self, subject: str, **values: object) -> list[Message]:
        return self.hub.ask_uncounted([Message(subject, values)] * self.hub.sites)

    def _save(self) -> None:
        """Random streams are keyed by the round, so the rounds done are all their state."""
        rounds, keep = len(self.history), self.saved[-KEPT_CHECKPOINTS:]
        self._tell_sites("save", rounds=rounds, keep=keep)
        about = {
            "history": self.history,
            "news": sorted(self.news),
            "traffic": vars(self.hub.traffic),
        }
        self.checkpoints.save(rounds, self.student.state(), about, keep)
        self.saved = [*keep, rounds]

    def _restore(self) -> None:
        at_sites = (reply.values["rounds"] for reply in self._tell_sites("list"))
        self.saved = sorted(set(self.checkpoints.whole_rounds()).intersection(*at_sites))
        if not self.saved:
            return
        self._tell_sites("restore", rounds=self.saved[-1])
        arrays, about = self.checkpoints.load(self.saved[-1])
        self.student.restore(arrays)
        self.history, self.news = about["history"], set(about["news"])
        self.hub.traffic = Traffic(**about["traffic"])
        self.hub.episodes_done = self.rounds[len(self.history) - 1].episodes.stop
        self.hub.emit(Message("resumed", {"episodes": self.hub.episodes_done}))
