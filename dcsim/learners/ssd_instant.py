"""SSD-RL where jobs are instant (Wong 2021, chapter 8): a site's arrivals are its sub-space.

A transition crosses when the next job arrives at another site. Its two ends are then known at two
sites, and meet at the combiner. Within-site transitions leave a site only as Q-values.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from agents import ssd
from agents.schedule import Round
from agents.state import Stateful
from agents.transitions import Steps, Transitions, chain
from dcsim.learners.protocol import Experience, Update, gather, place_of, post, site_network
from dcsim.learners.q_parts import Stage2, first_weights, learn_round
from dcsim.model.features import RawFeatures
from dcsim.policies.spec import Context
from dcsim.policies.weights import Arrays, Weights


class Leaving(NamedTuple):
    """The last decisions before the stream of jobs moved away."""

    moment: np.ndarray  # the tick, counted through the round's episodes
    state: np.ndarray
    action: np.ndarray
    reward: np.ndarray


class Entering(NamedTuple):
    """The first states after it moved here."""

    moment: np.ndarray
    state: np.ndarray


def problem(context: Context) -> ssd.Problem:
    return ssd.Problem(
        RawFeatures(context.scenario).count, context.actions, context.config.site_count
    )


def parameters(context: Context) -> int:
    return ssd.ssd_parameters(problem(context), context.config.learning)


class InstantSite:
    def __init__(self, context: Context, combines: bool) -> None:
        config, site = context.config, context.site or 0
        self.config, self.site, self.combines = config, site, combines
        self.features = RawFeatures(context.scenario)
        rng = first_weights(config.seed, site)
        self.learner = ssd.subspace_learner(problem(context), config.learning, rng)
        self.memory: Mapping[str, Stateful] = {"learner": self.learner}

    def learn(self, round_: Round, experience: Experience, weights: Weights) -> Update:
        config, learner = self.config, self.learner
        tick, reward = experience.obs.tick, experience.rewards
        state, action = self.features(experience.obs), experience.actions.astype(np.float32)
        moment = place_of(experience.ids).astype(np.int64) * config.ticks + tick
        has_next = tick < config.ticks - 1
        stays = has_next & (np.diff(moment, append=-1) == 1)
        bonus = np.zeros((len(tick), config.actions), np.float32)
        discount = np.full(len(tick), config.learning.discount)
        steps = Steps(state, bonus, action, reward, discount, stays)
        within = chain(steps, config.learning.return_steps)

        sent: Arrays = {}
        update = Update()
        if round_.stage == 1:
            learner.replay.add(within)
            update = learn_round(learner, site_network(self.site), round_, config.seed, self.site)
            if round_.closes_stage:
                within = learner.replay.held()
        if self.combines:
            leaves, enters = has_next & ~stays, (tick > 0) & ~np.roll(stays, 1)
            leaving = Leaving(moment[leaves], state[leaves], action[leaves], reward[leaves])
            sent |= post("transitions", leaving)
            sent |= post("transitions", Entering(moment[enters], state[enters]))
            if round_.stage == 2 or round_.closes_stage:
                sent |= post("q_values", ssd.as_values(within, [learner.network]))
        moves = int(has_next.sum()), int(np.sum(has_next & ~stays))
        return replace(update, sent=sent, moves=moves, private=not round_.closes_stage)


def _with_sites(kind: type[Leaving] | type[Entering], received: Sequence[Arrays]) -> np.ndarray:
    """Return all sites' states, with the site as one more column."""
    states = (gather("transitions", kind, [sent]).state for sent in received)
    return np.vstack([np.insert(own, own.shape[1], site, 1) for site, own in enumerate(states)])


class InstantCombiner(Stage2):
    def __init__(self, context: Context) -> None:
        config = context.config
        super().__init__(problem(context), config.learning, config.seed)

    def learn(self, round_: Round, received: Sequence[Arrays], networks: Weights) -> Update:
        return self.learn_from(
            round_,
            self._crossings(received),
            lambda site: gather("q_values", Transitions, [received[site]]),
            networks,
        )

    def _crossings(self, received: Sequence[Arrays]) -> Transitions:
        leaving = gather("transitions", Leaving, received)
        entering = gather("transitions", Entering, received)
        left, entered = np.argsort(leaving.moment), np.argsort(entering.moment)
        return Transitions(
            state=_with_sites(Leaving, received)[left],
            action=leaving.action[left],
            reward=leaving.reward[left],
            discount=np.full(len(left), self.learner.settings.discount, np.float32),
            next_state=_with_sites(Entering, received)[entered],
            next_bonus=np.zeros((len(left), self.problem.actions), np.float32),
        )
