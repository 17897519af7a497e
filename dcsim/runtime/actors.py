"""Gymnasium tasks on the runtime: an actor as a site, and the combiner's side of a round."""

import hashlib
from collections.abc import Sequence

import numpy as np

from agents.schedule import Round
from agents.walking import walk
from dcsim.learners.actors import GymTask
from dcsim.policies.weights import Arrays, Weights, unflatten
from dcsim.runtime.checkpoints import Checkpoints
from dcsim.runtime.events import Emit, TrainingDone
from dcsim.runtime.messages import Act, Acted, Message
from dcsim.runtime.plan import Ask, Hub, Limits
from dcsim.runtime.training import WEIGHTS, Collected, LearnerState, Stopwatch, Trainer
from dcsim.scenario.streams import Purpose, stream


class Actor:
    def __init__(self, task: GymTask, site: int, checkpoints: str | None) -> None:
        self.task, self.site, self.stopwatch = task, site, Stopwatch()
        self.part = task.site(site)
        self.state = LearnerState(self.part.memory, Checkpoints(checkpoints, f"site{site}"))

    def handle(self, message: Message) -> Message:
        if not isinstance(message, Act):
            return self.state.answer(message)
        task, round_ = self.task, self.task.rounds[message.round]
        self.state.weights |= unflatten(message.weights, WEIGHTS)
        with self.stopwatch("simulating"):
            rngs = [stream(task.seed, Purpose.TRAIN, self.site, n) for n in round_.episodes]
            options = {"room": self.site} if task.actors > 1 else None
            policy = task.policy(self.state.weights, round_.combined)
            discount, longest = task.learning.discount, task.learning.exploration_steps
            steps = walk(task.env, policy, rngs, round_.epsilon, discount, options, longest)
        with self.stopwatch("learning"):
            update = self.part.learn(round_, steps)
        counted = (steps.steps.continues, steps.crosses)
        moves = [np.bincount(steps.subspaces[rows], minlength=task.subspaces) for rows in counted]
        return Acted(
            returns=np.array(steps.returns),
            moves=np.array(moves),
            sent=self.state.take_in(update),
            loss=update.loss,
            updates=update.updates,
            seconds=self.stopwatch.take(),
        )


class _Collector:
    """Validation is the combiner's, which has every network."""

    def __init__(self, task: GymTask, hub: Hub) -> None:
        self.task, self.hub = task, hub

    def collect(self, round_: Round, news: Sequence[Arrays], weights: Weights) -> Collected:
        validation = self._value(weights, round_.combined)
        reports = self.hub.ask([Act(round_.index, own) for own in news], Acted)
        returns = np.concatenate([report.returns for report in reports])
        moves = np.sum([report.moves for report in reports], axis=0)
        self.hub.episodes_done += len(round_.episodes)
        self.hub.show_progress()
        digest, decisions = hashlib.sha256(returns.tobytes()).hexdigest(), int(moves[0].sum())
        return Collected(reports, float(returns.mean()), validation, decisions, moves, digest)

    def validate(self, news: Sequence[Arrays], weights: Weights) -> float:
        return self._value(weights, combined=True)

    def _value(self, weights: Weights, combined: bool) -> float:
        task, policy = self.task, self.task.policy(weights, combined)
        if task.exact_return:
            return task.exact_return(policy)
        numbers = range(task.learning.validation_episodes)
        rngs = [stream(task.seed, Purpose.VALIDATE, None, number) for number in numbers]
        return float(np.mean(walk(task.env, policy, rngs, 0, 0).returns))


def train_actors(
    task: GymTask, ask: Ask, emit: Emit, checkpoints: str | None, limits: Limits
) -> TrainingDone:
    hub = Hub(task.actors, ask, emit, task.learning.episodes)
    trainer = Trainer(hub, _Collector(task, hub), task.combiner(), True, checkpoints)
    emit(trained := trainer.train(task.rounds, limits))
    emit(hub.traffic)
    return trained
