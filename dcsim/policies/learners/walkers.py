"""The learners' halves for a Gymnasium task, in which a site is a walker."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import gymnasium
import numpy as np

from agents import ssd
from agents.schedule import Round, plan_rounds
from agents.settings import Settings
from agents.state import Stateful
from agents.transitions import Transitions
from agents.unified import UnifiedLearner
from agents.walking import Greedy, Subspace, Walk, action_range
from dcsim.errors import UserError
from dcsim.model.streams import Purpose, stream
from dcsim.policies.acting import COMBINER, Networks, site_name
from dcsim.policies.learners.halves import Arrays, Lesson, first_weights, gather, post, study
from dcsim.policies.learners.stage2 import Stage2
from dcsim.policies.trained import flatten

WALKING_AGENTS = ("ssd", "independent", "dqn", "unified")


@dataclass(frozen=True)
class Task:
    """An environment, its split, and who learns it. Walker i of several keeps sub-space i."""

    env: gymnasium.Env
    subspace: Subspace
    subspaces: int
    agent: str
    learning: Settings
    seed: int = 0
    walkers: int = 1
    exact_return: Callable[[Greedy], float] | None = None  # in place of validation episodes

    def __post_init__(self) -> None:
        if self.agent not in WALKING_AGENTS:
            raise UserError(f"{self.agent!r} is no agent here: use {', '.join(WALKING_AGENTS)}")

    @cached_property
    def problem(self) -> ssd.Problem:
        inputs = gymnasium.spaces.flatdim(self.env.observation_space)
        return ssd.Problem(inputs, len(action_range(self.env)), self.subspaces)

    @cached_property
    def rounds(self) -> list[Round]:
        rounds = plan_rounds(self.learning, two_stages=self.agent == "ssd")
        return [replace(r, combined=True) for r in rounds] if self.agent == "unified" else rounds

    def policy(self, networks: Networks, combined: bool = True) -> Greedy:
        """DQN's one network goes by the name of sub-space 0's."""
        if self.agent == "dqn":
            return Greedy(self.env, lambda observation: 0, [networks.get(site_name(0))], None)
        parts = [networks.get(site_name(part)) for part in range(self.subspaces)]
        return Greedy(self.env, self.subspace, parts, networks.get(COMBINER) if combined else None)


class Walker:
    """Learns the sub-spaces that it keeps, from its own steps within them."""

    def __init__(self, task: Task, site: int) -> None:
        self.task, problem, settings = task, task.problem, task.learning
        if task.agent == "dqn":
            size = ssd.ssd_parameters(problem, settings)
            self.learners = {0: ssd.dqn_learner(problem, size, settings, first_weights(task.seed))}
        else:
            self.learners = {
                part: ssd.subspace_learner(problem, settings, first_weights(task.seed, part))
                for part in (range(task.subspaces) if task.walkers == 1 else [site])
            }
        self.memory: Mapping[str, Stateful] = {str(k): v for k, v in self.learners.items()}

    def learn(self, round_: Round, walk: Walk) -> Lesson:
        task, lessons = self.task, []
        sent = post("transitions", walk.crossings()) if task.agent == "ssd" else {}
        for part, learner in self.learners.items():
            within = walk.within(part, task.learning.return_steps)
            if round_.stage == 1:
                learner.replay.add(within)
                lessons.append(study(learner, site_name(part), round_, task.seed, part))
                within = learner.replay.held()
            if task.agent == "ssd" and (round_.stage == 2 or round_.closes_stage):
                sent |= post(f"q_values/{part}", ssd.as_values(within, [learner.network]))
        networks = {
            name: weights for lesson in lessons for name, weights in lesson.networks.items()
        }
        losses = [lesson.loss for lesson in lessons if lesson.loss is not None]
        updates = max((lesson.updates for lesson in lessons), default=0)
        loss = float(np.mean(losses)) if losses else None
        return Lesson(sent | flatten(networks, "weights/"), networks, loss, updates)


class UnifiedWalker:
    def __init__(self, task: Task) -> None:
        self.task = task
        self.learner = UnifiedLearner(task.problem, task.learning, first_weights(task.seed))
        self.memory: Mapping[str, Stateful] = {"learner": self.learner}

    def learn(self, round_: Round, walk: Walk) -> Lesson:
        task, steps = self.task, walk.steps
        tagged = steps._replace(state=np.column_stack([steps.state, walk.subspaces]))
        for part in range(task.subspaces):
            self.learner.replay.add(replace(walk, steps=tagged).within(part, 1), part)
        self.learner.replay.add(walk.crossings(), task.subspaces)
        loss = self.learner.learn(round_, stream(task.seed, Purpose.REPLAY, None, round_.index))
        names = [*map(site_name, range(task.subspaces)), COMBINER]
        networks = {n: net.weights() for n, net in zip(names, self.learner.networks, strict=True)}
        return Lesson(flatten(networks, "weights/"), networks, loss, round_.updates)


class Combiner(Stage2):
    def learn(self, round_: Round, received: Sequence[Arrays], networks: Networks) -> Lesson:
        everything = {name: array for arrays in received for name, array in arrays.items()}
        return self.learn_from(
            round_,
            gather("transitions", Transitions, received),
            lambda part: gather(f"q_values/{part}", Transitions, [everything]),
            networks,
        )
