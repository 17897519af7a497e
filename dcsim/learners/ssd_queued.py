"""SSD-RL where jobs are queued. The formulation is ours.

A site learns what accepting and holding a job cost from what its jobs cost in the end, as in
optimal stopping by regression (Longstaff and Schwartz 2001). The combiner learns from the offloads
how far a peer's old report misleads, and averages the networks that the sites share.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from agents import ssd
from agents.heads import PLAIN, RISK
from agents.learner import QLearner
from agents.network import QNetwork, parameter_count
from agents.schedule import Round
from agents.settings import Settings
from agents.state import Stateful
from agents.transitions import Transitions
from dcsim.errors import RunError, UserError
from dcsim.learners.costing import (
    CROSSING,
    CROSSING_INPUTS,
    ENDS,
    FIRST_LOGIT,
    FORECAST,
    HOLD,
    KINDS,
    LATE,
    SITE,
    SITE_INPUTS,
    SITE_LOGIT,
    cost_rule,
    logit_input,
)
from dcsim.learners.hindsight import MOST_UNITS, Crossings, Examples, Hindsight, lateness
from dcsim.learners.protocol import Experience, Update, gather, post
from dcsim.learners.q_parts import first_weights
from dcsim.policies.spec import Context
from dcsim.policies.weights import Arrays, Weights
from dcsim.scenario.streams import Purpose, stream

# The rounds that a buffer holds for each output. What depends on the policy is soon forgotten.
ROUNDS_KEPT = {SITE: (8, 3, 8), FORECAST: (8,), HOLD: (2, 8), CROSSING: (4, 4)}
FORECAST_HIDDEN = (8,)


class Shares(NamedTuple):
    """A site's part in the networks that are averaged."""

    parameters: np.ndarray  # [1, n]
    examples: np.ndarray  # [1] that it had in this round


def _sizes(kind: str, settings: Settings) -> tuple[int, ...]:
    hidden = {FORECAST: FORECAST_HIDDEN, CROSSING: settings.combiner_hidden}
    return (ENDS[kind][0], *hidden.get(kind, settings.hidden), ENDS[kind][1])


def parameters(context: Context) -> int:
    counts = {kind: parameter_count(_sizes(kind, context.config.learning)) for kind in ENDS}
    return counts.pop(CROSSING) + context.config.site_count * sum(counts.values())


def _network(kind: str, settings: Settings, rng: np.random.Generator) -> QNetwork:
    """It starts out saying that nothing costs more than is known, and that few jobs are late."""
    network = QNetwork(_sizes(kind, settings), rng, PLAIN if kind == FORECAST else RISK)
    network.flat[-parameter_count(network.sizes[-2:]) :] = 0
    network.flat[-1] = 0 if kind == FORECAST else FIRST_LOGIT
    return network


def _learner(kind: str, settings: Settings, rng: np.random.Generator) -> QLearner:
    """The inputs have their scale already, and networks that are averaged need the same one."""
    batch, outputs = settings.crossing_batch if kind == CROSSING else settings.batch, ENDS[kind][1]
    plain = settings.model_copy(update={"standardise": False})
    return QLearner(_network(kind, settings, rng), [batch] * outputs, plain)


def _fit(
    kind: str,
    learner: QLearner,
    outputs: Sequence[Examples],
    round_: Round,
    rng: np.random.Generator,
) -> float | None:
    """Draw each output's examples by their weights into its part of the buffer, and learn."""
    for output, (state, target, weight) in enumerate(outputs):
        if len(state):
            count = -(-learner.replay.capacity // ROUNDS_KEPT[kind][output])
            rows = rng.choice(len(state), count, p=weight.astype(float) / weight.sum(dtype=float))
            state, target = state[rows], target[rows].clip(-MOST_UNITS, MOST_UNITS)
            actions, zeros = np.full(count, output), np.zeros((count, len(outputs)))
            learner.replay.add(
                Transitions(state, actions, target, zeros[:, 0], state, zeros), output
            )
    return learner.learn(round_, rng)


def _learnt(settings: Settings, kinds: Sequence[str]) -> list[str]:
    return [kind for kind in KINDS if kind in kinds and kind not in settings.untrained]


class QueuedSite:
    def __init__(self, context: Context, combines: bool) -> None:
        self.context, self.site = context, context.site or 0
        settings, seed = context.config.learning, context.config.seed
        self.averaged = _learnt(settings, settings.averaged) if combines else []
        self.sends_crossings = combines and CROSSING not in settings.untrained
        self.learners = {
            kind: _learner(
                kind, settings, first_weights(seed, None if kind in self.averaged else self.site)
            )
            for kind in _learnt(settings, KINDS)
        }
        self.memory: Mapping[str, Stateful] = self.learners
        if not (self.learners or self.sends_crossings):
            raise UserError("learning.untrained leaves no network to train: take one off that list")

    def learn(self, round_: Round, experience: Experience, weights: Weights) -> Update:
        config, sent, own, losses = self.context.config, Arrays(), {}, []
        rng = stream(config.seed, Purpose.REPLAY, self.site, round_.index)
        seen = Hindsight(self.context, experience, cost_rule(weights, self.context))
        examples = {
            SITE: (seen.own_costs(), seen.prices(), seen.accepted_late(rng)),
            FORECAST: (seen.forecast_errors(),),
            HOLD: seen.holds(),
        }
        for kind, learner in self.learners.items() if round_.stage == 1 else ():
            if kind in weights:
                learner.network.load(weights[kind])
            losses.append(_fit(kind, learner, examples[kind], round_, rng))
            if kind in self.averaged:
                count = np.array([len(examples[kind][0].state)], np.int64)
                sent |= post(f"shares/{kind}", Shares(learner.network.flat[None].copy(), count))
            elif learner.updates:
                own[f"{kind}{self.site}"] = learner.network.weights()
        if self.sends_crossings:
            most = -(-config.learning.buffer // (ROUNDS_KEPT[CROSSING][0] * config.site_count))
            sent |= post("transitions", seen.crossings(2 * most, rng))
        known = [loss for loss in losses if loss is not None]
        moves = len(experience.ids), int(np.count_nonzero(experience.actions % config.site_count))
        loss = float(np.mean(known)) if known else None
        return Update(own, sent, loss, round_.updates if known else 0, moves)


class QueuedCombiner:
    def __init__(self, context: Context) -> None:
        self.config = config = context.config
        self.learner = _learner(CROSSING, config.learning, first_weights(config.seed))
        self.memory: Mapping[str, Stateful] = {"learner": self.learner}

    def learn(self, round_: Round, received: Sequence[Arrays], networks: Weights) -> Update:
        settings, loss = self.config.learning, None
        averaged = _learnt(settings, settings.averaged) if round_.stage == 1 else []
        new = {kind: mean for kind in averaged if (mean := self._average(kind, received))}
        if CROSSING not in settings.untrained:
            rng = stream(self.config.seed, Purpose.REPLAY, None, round_.index)
            examples = self._examples(
                gather("transitions", Crossings, received), {**networks, **new}, rng
            )
            loss = _fit(CROSSING, self.learner, examples, round_, rng)
        if loss is None:
            return Update(new)
        return Update(new | {CROSSING: self.learner.network.weights()}, {}, loss, round_.updates)

    def _average(self, kind: str, received: Sequence[Arrays]) -> Mapping[str, np.ndarray] | None:
        """Federated averaging (McMahan et al. 2017), by the root of each site's examples."""
        shares = gather(f"shares/{kind}", Shares, received)
        network = _network(kind, self.config.learning, first_weights(self.config.seed))
        if shares.parameters.shape != (*shares.examples.shape, len(network.flat)):
            raise RunError("a site sent a network that doesn't fit this scenario")
        if not (weights := np.sqrt(shares.examples.clip(0))).any():
            return None
        network.flat[:] = np.average(shares.parameters, axis=0, weights=weights)
        return network.weights()

    def _examples(
        self, sent: Crossings, networks: Weights, rng: np.random.Generator
    ) -> tuple[Examples, Examples]:
        """The last input is what the destination's own network says of being late."""
        count, shapes = self.config.site_count, {column.shape for column in sent[1:]}
        fits = sent.state.shape[1:] == (CROSSING_INPUTS,) and shapes == {sent.state.shape[:1]}
        if not (fits and np.all(sent.destination < count) and np.all(sent.weight > 0)):
            raise RunError("a site sent offloads that don't fit this scenario")
        blank = _network(SITE, self.config.learning, rng).weights()
        sites = [networks.get(f"{SITE}{site}", networks.get(SITE, blank)) for site in range(count)]
        late = lateness(sent.state, sent.queued_h, rng)
        values = ssd.subspace_values(
            list(map(QNetwork.of, sites)), late.state[:, :SITE_INPUTS], np.tile(sent.destination, 2)
        )
        late.state[:, SITE_LOGIT] = logit_input(values[:, LATE])
        return Examples(late.state[: len(sent.cost)], sent.cost, sent.weight), late
