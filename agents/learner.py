"""Q-learning: one network that learns from one replay buffer."""

import math
from collections.abc import Sequence

import numpy as np

from agents.errors import DivergedError
from agents.network import QNetwork
from agents.replay import Replay
from agents.schedule import Round
from agents.settings import Settings
from agents.state import State, under, within
from agents.update import Optimiser, Shape, update

DRAWN_AT_ONCE = 1000  # batches, which bounds the memory that their row numbers take
SETTLING_STEPS = 16


class QLearner:
    """A network, its buffer and its optimiser. Each batch takes `shares[i]` from buffer part i."""

    def __init__(self, network: QNetwork, shares: Sequence[int], settings: Settings) -> None:
        self.network = network
        self.settings = settings
        self.replay = Replay(shares, settings.buffer, network.sizes[0], network.sizes[-1])
        self.optimiser = Optimiser(network.flat, *np.zeros((3, network.flat.size), np.float32))
        self.updates = 0

    def learn(self, round_: Round, rng: np.random.Generator) -> float | None:
        """Make the round's updates and return their mean loss, or None if the buffer is empty."""
        if not self.replay.added.any():
            return None
        network, settings = self.network, self.settings
        if settings.standardise and not self.updates:
            held = self.replay.everything()
            network.standardise(held.state, held.reward)
        shape = Shape(
            np.array(network.sizes),
            network.mean.numpy(),
            network.scale.numpy(),
            float(network.unit),
            int(network.head),
        )
        loss = 0.0
        settles = settings.settle and round_.closes_stage
        at_once = min(DRAWN_AT_ONCE, -(-round_.updates // (SETTLING_STEPS if settles else 1)))
        for done in range(0, round_.updates, at_once):
            batches = self.replay.sample(rng, min(at_once, round_.updates - done))
            loss += len(batches) * update(
                shape,
                self.optimiser,
                self.replay.data,
                batches,
                round_.rate * (1 - done / round_.updates) if settles else round_.rate,
                self.updates,
                settings.target_updates,
                settings.double_q,
            )
            self.updates += len(batches)
        if not (math.isfinite(loss) and np.isfinite(network.flat).all()):
            raise DivergedError(
                f"learning diverged by episode {round_.episodes.stop}: "
                "lower the learning rate or the discount"
            )
        return loss / round_.updates

    def state(self) -> State:
        own = {"updates": np.array([self.updates]), "optimiser": np.stack(self.optimiser)}
        return own | under("network", self.network.weights()) | under("replay", self.replay.state())

    def restore(self, state: State) -> None:
        self.updates = int(state["updates"][0])
        self.network.load(within("network", state))
        self.replay.restore(within("replay", state))
        for vector, saved in zip(self.optimiser, state["optimiser"], strict=True):
            vector[:] = saved
