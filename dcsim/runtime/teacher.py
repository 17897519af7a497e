"""The learning side of the combiner. Training alternates playing a round and learning."""

from time import perf_counter

import numpy as np

from agents.network import Weights
from agents.schedule import Round
from dcsim.model import accounting
from dcsim.model.arrivals import Episode
from dcsim.model.streams import Purpose
from dcsim.policies.acting import Networks, site_name
from dcsim.policies.learners import table
from dcsim.policies.learners.halves import Arrays, Lesson
from dcsim.policies.trained import flatten, unflatten
from dcsim.runtime.combiner import Hub, merged_results, site_seconds
from dcsim.runtime.messages import Message
from dcsim.runtime.plan import Plan


class Teacher:
    def __init__(self, plan: Plan, hub: Hub) -> None:
        self.config, self.hub = plan.scenario.config, hub
        self.rounds = table.rounds(plan.policy, self.config)
        self.half = table.combiner_half(plan.policy, self.config)
        numbers = range(self.config.learning.validation_episodes)
        self.validation = [Episode(self.config.seed, Purpose.VALIDATE, n) for n in numbers]
        self.networks: dict[str, Weights] = {}
        self.news: dict[str, Weights] = {}  # networks that changed since the sites last heard

    def train(self) -> None:
        """Run every round, and leave the final networks with the sites.

        A round's validation reward is that of the policy before the round's learning.
        """
        for round_ in self.rounds:
            self.hub.emit(Message("round", self._run(round_)))
        replies = self.hub.play(self.validation, 0, briefings=self._briefings())
        reward = merged_results(replies)["results/tallies"]["reward"].sum(axis=1).mean()
        last = {"episode": round_.episodes.stop, "stage": round_.stage, "episodes": 0, "seconds": 0}
        self.hub.emit(Message("round", last | {"validation_reward": float(reward)}))
        self.hub.emit(Message("weights", arrays=flatten(self.networks)))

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
