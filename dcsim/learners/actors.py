"""The learners' parts for a Gymnasium task, in which a site is an actor."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import gymnasium
import numpy as np

from agents import ssd
from agents.inputs import Inputs
from agents.schedule import Round, plan_rounds
from agents.settings import GymSettings
from agents.spaces import discrete_actions
from agents.state import Stateful
from agents.transitions import Transitions
from agents.unified import UnifiedLearner
from agents.walking import Greedy, Subspace, Walk
from dcsim.errors import UserError
from dcsim.learners.acting import COMBINER
from dcsim.learners.protocol import Update, gather, post, site_network
from dcsim.learners.q_parts import Stage2, first_weights, learn_round
from dcsim.learners.table import ACTOR_LEARNERS
from dcsim.policies.weights import Arrays, Weights
from dcsim.scenario.streams import Purpose, stream


def actor_count(learner: str | None, wanted: int) -> int:
    """Only a decomposed learner can have several."""
    return wanted if learner in ("ssd", "independent") else 1


@dataclass(frozen=True)
class GymTask:
    """An environment, its split, and who learns it. Actor i of several keeps sub-space i."""

    env: gymnasium.Env
    subspace: Subspace
    subspaces: int
    agent: str
    learning: GymSettings
    seed: int = 0
    actors: int = 1
    exact_return: Callable[[Greedy], float] | None = None  # in place of validation episodes

    def __post_init__(self) -> None:
        if self.agent not in ACTOR_LEARNERS:
            raise UserError(f"{self.agent!r} is no agent here: use {', '.join(ACTOR_LEARNERS)}")

    @cached_property
    def problem(self) -> ssd.Problem:
        inputs = Inputs(self.env.observation_space, self.learning.input_bins)
        return ssd.Problem(
            inputs.size,
            len(discrete_actions(self.env.action_space)),
            self.subspaces,
            scaled=inputs.size if inputs.bins else 0,
            combiner_reads_state=self.learning.combiner_reads_state,
        )

    @cached_property
    def rounds(self) -> list[Round]:
        rounds = plan_rounds(self.learning, two_stages=self.agent == "ssd")
        return [replace(r, combined=True) for r in rounds] if self.agent == "unified" else rounds

    def site(self, number: int) -> "Subspaces | Unified":
        return Unified(self) if self.agent == "unified" else Subspaces(self, number)

    def combiner(self) -> "ActorCombiner | None":
        return (
            ActorCombiner(self.problem, self.learning, self.seed) if self.agent == "ssd" else None
        )

    def policy(self, networks: Weights, combined: bool = True) -> Greedy:
        """DQN's one network goes by the name of sub-space 0's."""
        if self.agent == "dqn":
            whole = [networks.get(site_network(0))]
            return Greedy(self.env, lambda observation: 0, whole, None, self.learning)
        parts = [networks.get(site_network(part)) for part in range(self.subspaces)]
        combiner = networks.get(COMBINER) if combined else None
        return Greedy(self.env, self.subspace, parts, combiner, self.learning)


class Subspaces:
    """Learns the sub-spaces that it keeps, from its own steps within them."""

    def __init__(self, task: GymTask, site: int) -> None:
        self.task, problem, settings = task, task.problem, task.learning
        if task.agent == "dqn":
            size = ssd.ssd_parameters(problem, settings)
            self.learners = {0: ssd.dqn_learner(problem, size, settings, first_weights(task.seed))}
        else:
            self.learners = {
                part: ssd.subspace_learner(problem, settings, first_weights(task.seed, part))
                for part in (range(task.subspaces) if task.actors == 1 else [site])
            }
        self.memory: Mapping[str, Stateful] = {str(k): v for k, v in self.learners.items()}

    def learn(self, round_: Round, walk: Walk) -> Update:
        task, learnt = self.task, []
        sent = post("transitions", walk.crossings()) if task.agent == "ssd" else {}
        for part, learner in self.learners.items():
            within = walk.within(part, task.learning.return_steps)
            if round_.stage == 1:
                learner.replay.add(within)
                learnt.append(learn_round(learner, site_network(part), round_, task.seed, part))
                within = learner.replay.held()
            if task.agent == "ssd" and (round_.stage == 2 or round_.closes_stage):
                keep_state = task.problem.combiner_reads_state
                valued = ssd.as_values(within, [learner.network], keep_state=keep_state)
                sent |= post(f"q_values/{part}", valued)
        networks = {name: weights for update in learnt for name, weights in update.weights.items()}
        losses = [update.loss for update in learnt if update.loss is not None]
        updates = max((update.updates for update in learnt), default=0)
        loss = float(np.mean(losses)) if losses else None
        return Update(networks, sent, loss, updates)


class Unified:
    def __init__(self, task: GymTask) -> None:
        self.task = task
        self.learner = UnifiedLearner(task.problem, task.learning, first_weights(task.seed))
        self.memory: Mapping[str, Stateful] = {"learner": self.learner}

    def learn(self, round_: Round, walk: Walk) -> Update:
        task, steps = self.task, walk.steps
        tagged = steps._replace(state=np.column_stack([steps.state, walk.subspaces]))
        for part in range(task.subspaces):
            self.learner.replay.add(replace(walk, steps=tagged).within(part, 1), part)
        self.learner.replay.add(walk.crossings(), task.subspaces)
        loss = self.learner.learn(round_, stream(task.seed, Purpose.REPLAY, None, round_.index))
        names = [*map(site_network, range(task.subspaces)), COMBINER]
        networks = {n: net.weights() for n, net in zip(names, self.learner.networks, strict=True)}
        return Update(networks, {}, loss, round_.updates)


class ActorCombiner(Stage2):
    def learn(self, round_: Round, received: Sequence[Arrays], networks: Weights) -> Update:
        everything = {name: array for arrays in received for name, array in arrays.items()}
        return self.learn_from(
            round_,
            gather("transitions", Transitions, received),
            lambda part: gather(f"q_values/{part}", Transitions, [everything]),
            networks,
        )
