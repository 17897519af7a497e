"""The learning side of the combiner. Training alternates playing a round and learning."""

from time import perf_counter

import numpy as np

from agents.network import Weights
from agents.schedule import Round
from agents.state import restore_all, state_of
from dcsim.model import accounting
from dcsim.model.arrivals import Episode
from dcsim.model.streams import Purpose
from dcsim.policies.acting import Networks, site_name
from dcsim.policies.learners import table
from dcsim.policies.learners.halves import Arrays, Lesson
from dcsim.policies.trained import flatten, unflatten
from dcsim.runtime.checkpoints import Checkpoints
from dcsim.runtime.combiner import Hub, merged_results, site_seconds
from dcsim.runtime.messages import Message, Traffic
from dcsim.runtime.plan import Plan

KEPT_CHECKPOINTS = 2  # besides the one being written


class Teacher:
    def __init__(self, plan: Plan, hub: Hub) -> None:
        self.config, self.hub = plan.scenario.config, hub
        self.rounds = table.rounds(plan.policy, self.config)
        self.half = table.combiner_half(plan.policy, self.config)
        numbers = range(self.config.learning.validation_episodes)
        self.validation = [Episode(self.config.seed, Purpose.VALIDATE, n) for n in numbers]
        self.networks: dict[str, Weights] = {}
        self.news: dict[str, Weights] = {}  # networks that changed since the sites last heard
        self.history: list[dict[str, object]] = []
        self.checkpoints = Checkpoints(plan, "combiner") if plan.checkpoints else None
        self.saved: list[int] = []  # the rounds of the latest whole checkpoints
        self.every_s = plan.care.checkpoint_every_s

    def train(self) -> None:
        """Run every round, and leave the final networks with the sites.

        A round's validation reward is that of the policy before the round's learning.
        """
        if self.checkpoints:
            self._restore(self.checkpoints)
        saved_at = perf_counter()
        for round_ in self.rounds[len(self.history) :]:
            self.history.append(self._run(round_))
            if self.checkpoints and perf_counter() - saved_at >= self.every_s:
                self._save(self.checkpoints)
                saved_at = perf_counter()
        replies = self.hub.play(self.validation, 0, briefings=self._briefings())
        reward = merged_results(replies)["results/tallies"]["reward"].sum(axis=1).mean()
        last = {"episode": self.config.learning.episodes, "stage": self.rounds[-1].stage}
        last |= {"episodes": 0, "seconds": 0}
        rounds = [*self.history, last | {"validation_reward": float(reward)}]
        self.hub.emit(Message("trained", {"rounds": rounds}, flatten(self.networks)))

    def _tell_sites(self, subject: str, **values: object) -> list[Message]:
        return self.hub.ask_uncounted([Message(subject, values)] * self.hub.sites)

    def _save(self, checkpoints: Checkpoints) -> None:
        """Random streams are keyed by the round, so the rounds done are all their state."""
        rounds, keep = len(self.history), self.saved[-KEPT_CHECKPOINTS:]
        self._tell_sites("save", rounds=rounds, keep=keep)
        arrays = state_of(self.half.memory if self.half else {}) | flatten(
            self.networks, "weights/"
        )
        about = {
            "history": self.history,
            "news": list(self.news),
            "traffic": vars(self.hub.traffic),
        }
        checkpoints.save(rounds, arrays, about, keep)
        self.saved = [*keep, rounds]

    def _restore(self, checkpoints: Checkpoints) -> None:
        at_sites = (reply.values["rounds"] for reply in self._tell_sites("list"))
        self.saved = sorted(set(checkpoints.whole_rounds()).intersection(*at_sites))
        if not self.saved:
            return
        self._tell_sites("restore", rounds=self.saved[-1])
        arrays, about = checkpoints.load(self.saved[-1])
        restore_all(self.half.memory if self.half else {}, arrays)
        self.networks = dict(unflatten(arrays, "weights/"))
        self.news = {name: self.networks[name] for name in about["news"]}
        self.history, self.hub.traffic = about["history"], Traffic(**about["traffic"])
        self.hub.episodes_done = self.rounds[len(self.history) - 1].episodes.stop
        self.hub.emit(Message("resumed", {"episodes": self.hub.episodes_done}))

    def _briefings(self) -> list[Arrays]:
        """A site needs the combiner's networks and, where it values its peers, theirs too."""
        names = list(map(site_name, range(self.config.site_count)))
        news, self.news = self.news, {}
        briefings = []
        for own in names:
            needless = [own] if self.config.holds else names
            briefings.append(flatten({n: news[n] for n in news if n not in needless}, "weights/"))
        return briefings

    def _run(self, round_: Round) -> dict[str, object]:
        started, count = perf_counter(), len(round_.episodes)
        episodes = [Episode(self.config.seed, Purpose.TRAIN, number) for number in round_.episodes]
        replies = self.hub.play(episodes + self.validation, count, round_.index, self._briefings())

        played = perf_counter()
        for reply in replies:
            self._note(unflatten(reply.arrays, "weights/"))
        lesson = Lesson({}, {})
        if self.half:
            lesson = self.half.learn(round_, [reply.arrays for reply in replies], self.networks)
            self._note(lesson.networks)

        tallies = merged_results(replies)["results/tallies"]
        reported = [lesson.loss, *(reply.values["loss"] for reply in replies)]
        losses = [loss for loss in reported if loss is not None]
        return {
            "episode": round_.episodes.start,
            "episodes": count,
            "stage": round_.stage,
            "epsilon": round_.epsilon,
            "reward": float(tallies["reward"][:count].sum(axis=1).mean()),
            "validation_reward": float(tallies["reward"][count:].sum(axis=1).mean()),
            "loss": float(np.mean(losses)) if losses else None,
            "decisions": int(tallies["jobs"][:count].sum()),
            "updates": max(lesson.updates, *(reply.values["updates"] for reply in replies)),
            "seconds": perf_counter() - started,
            "simulating_s": site_seconds(replies, "simulating"),
            "learning_s": site_seconds(replies, "learning") + perf_counter() - played,
            "digest": accounting.digest(tallies),
        }

    def _note(self, networks: Networks) -> None:
        self.networks |= networks
        self.news |= networks
