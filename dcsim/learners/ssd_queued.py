"""SSD-RL where jobs are queued. The formulation is ours.

In stage 1 a site learns, from the jobs that it keeps and holds, what accepting and holding cost.
In stage 2 the combiner learns from the offloads how far a peer's old report misleads. Both learn
from what each job cost in the end, as in optimal stopping by regression
(Longstaff and Schwartz 2001).
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from agents import ssd
from agents.heads import RESIDUAL
from agents.learner import QLearner
from agents.network import QNetwork, parameter_count
from agents.schedule import Round
from agents.state import Stateful
from agents.transitions import Transitions
from dcsim.errors import RunError
from dcsim.learners.acting import COMBINER
from dcsim.learners.costing import (
    ACCEPT,
    HOLD,
    OFFLOAD_INPUTS,
    SITE_INPUTS,
    cost_parameters,
    write_costs,
)
from dcsim.learners.protocol import Experience, Update, gather, post, site_network
from dcsim.learners.q_parts import first_weights, learn_round
from dcsim.policies.spec import Context
from dcsim.policies.weights import Arrays, Weights

OWN_INPUTS = 7  # that describe a job and one site
MOST_UNITS = 30  # one late job among tiny ones would otherwise outweigh a round


class Offloads(NamedTuple):
    state: np.ndarray  # [n, OWN_INPUTS] as the report showed the destination
    blind_h: np.ndarray  # from that report until the job landed
    destination: np.ndarray
    extra: np.ndarray  # the cost beyond the known


def _combiner_sizes(context: Context) -> tuple[int, ...]:
    return (OFFLOAD_INPUTS, *context.config.learning.combiner_hidden, 1)


def parameters(context: Context) -> int:
    site = parameter_count((SITE_INPUTS, *context.config.learning.hidden, 2))
    return context.config.site_count * site + parameter_count(_combiner_sizes(context))


def _examples(
    state: np.ndarray, action: np.ndarray, target: np.ndarray, outputs: int
) -> Transitions:
    zeros = np.zeros((len(state), outputs), np.float32)
    return Transitions(state, action.astype(np.float32), target, zeros[:, 0], state, zeros)


class QueuedSite:
    def __init__(self, context: Context) -> None:
        self.config, self.site = context.config, context.site or 0
        self.parameters = cost_parameters(context)
        problem = ssd.Problem(SITE_INPUTS, 2, self.config.site_count)
        rng = first_weights(self.config.seed, self.site)
        self.learner = ssd.subspace_learner(problem, self.config.learning, rng)
        self.memory: Mapping[str, Stateful] = {"learner": self.learner}

    def learn(self, round_: Round, experience: Experience, weights: Weights) -> Update:
        obs, actions, count = experience.obs, experience.actions, self.config.site_count
        table = np.zeros((len(obs), SITE_INPUTS + 1), np.float32)
        write_costs(
            obs.job_views, obs.site_views, actions, experience.rewards, self.parameters, table
        )
        state, extra = table[:, :-1], table[:, -1].clip(-MOST_UNITS, MOST_UNITS)
        legal = obs.legal[np.arange(len(obs)), actions]
        crosses = legal & (actions % count > 0)
        moves = len(obs), int(crosses.sum())
        if round_.stage == 2:
            seen = obs.site_views[crosses, actions[crosses]]
            offloads = Offloads(
                state[crosses, :OWN_INPUTS],
                (seen["age"] + seen["delay"]) * np.float32(self.config.tick_s / 3600),
                ((self.site + actions[crosses]) % count).astype(np.uint8),
                extra[crosses],
            )
            return Update(sent=post("transitions", offloads), moves=moves)
        own = legal & ~crosses
        kinds = np.where(actions[own], HOLD, ACCEPT)
        self.learner.replay.add(_examples(state[own], kinds, extra[own], 2))
        name, seed = site_network(self.site), self.config.seed
        return replace(learn_round(self.learner, name, round_, seed, self.site), moves=moves)


class QueuedCombiner:
    def __init__(self, context: Context) -> None:
        self.config = config = context.config
        network = QNetwork(_combiner_sizes(context), first_weights(config.seed), RESIDUAL)
        self.learner = QLearner(network, [config.learning.crossing_batch], config.learning)
        self.memory: Mapping[str, Stateful] = {"learner": self.learner}

    def learn(self, round_: Round, received: Sequence[Arrays], networks: Weights) -> Update:
        if round_.stage == 1:
            return Update()
        frozen = [QNetwork.of(networks[site_network(site)]) for site in range(len(received))]
        sent = gather("transitions", Offloads, received)
        if sent.state.shape != (len(sent.extra), OWN_INPUTS) or np.any(
            sent.destination >= len(frozen)
        ):
            raise RunError("a site sent offloads that don't fit this scenario")
        states = np.pad(sent.state, [(0, 0), (0, SITE_INPUTS - OWN_INPUTS)])
        unfit = 1 - sent.state[:, 0]
        expected = unfit + ssd.subspace_values(frozen, states, sent.destination)[:, ACCEPT]
        state = np.column_stack([expected, sent.state, sent.blind_h])
        self.learner.replay.add(_examples(state, np.zeros(len(state)), unfit + sent.extra, 1))
        return learn_round(self.learner, COMBINER, round_, self.config.seed)
