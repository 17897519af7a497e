"""SSD-RL with unified learning (Wong 2021, section 5.2): all networks learn at once, as one.

The gradient runs through the combining network into the sub-space networks, so this uses autograd.
"""

import math

import numpy as np
import torch

from agents import ssd
from agents.errors import DivergedError
from agents.replay import Replay
from agents.schedule import Round
from agents.settings import Settings
from agents.state import State, under, within


class UnifiedLearner:
    """States in its buffer have their sub-space as one more column. It has no target network."""

    def __init__(self, problem: ssd.Problem, settings: Settings, rng: np.random.Generator) -> None:
        self.problem, self.settings, self.updates = problem, settings, 0
        parts = [ssd.subspace_learner(problem, settings, rng) for _ in range(problem.subspaces)]
        parts.append(ssd.combining_learner(problem, settings, rng))
        self.networks = [part.network for part in parts]  # the combining network is the last
        self.replay = Replay(
            parts[-1].replay.shares, settings.buffer, problem.inputs + 1, problem.actions
        )
        parameters = [p for network in self.networks for p in network.parameters()]
        self.adam = torch.optim.Adam(parameters, fused=True)

    def values(self, tagged: torch.Tensor) -> torch.Tensor:
        each = torch.stack([network(tagged[:, :-1]) for network in self.networks[:-1]], dim=1)
        read = each[torch.arange(len(tagged)), tagged[:, -1].long()]
        if self.problem.combiner_reads_state:
            read = torch.cat([read, tagged[:, :-1]], dim=1)
        return self.networks[-1](read)

    def learn(self, round_: Round, rng: np.random.Generator) -> float:
        if self.settings.standardise and not self.updates:
            held = self.replay.everything()
            for network in self.networks[:-1]:
                network.standardise(held.state[:, :-1], held.reward)
        self.adam.param_groups[0]["lr"], total = round_.rate, 0.0
        for rows in self.replay.sample(rng, round_.updates):
            state, action, reward, discount, after, _ = map(
                torch.tensor, self.replay.data.take(rows)
            )
            with torch.no_grad():
                target = reward + discount * self.values(after).amax(dim=1)
            taken = self.values(state).gather(1, action.long()[:, None])[:, 0]
            loss = torch.nn.functional.mse_loss(taken, target)
            self.adam.zero_grad()
            loss.backward()
            self.adam.step()
            total += loss.item()
        self.updates += round_.updates
        if not math.isfinite(total):
            raise DivergedError(f"learning diverged by episode {round_.episodes.stop}")
        return total / round_.updates

    def state(self) -> State:
        state = {"updates": np.array([self.updates])} | under("replay", self.replay.state())
        for index, network in enumerate(self.networks):
            state |= under(f"network{index}", network.weights())
        for index, moments in self.adam.state_dict()["state"].items():
            state |= under(f"adam{index}", {k: moment.numpy() for k, moment in moments.items()})
        return state

    def restore(self, state: State) -> None:
        self.updates = int(state["updates"][0])
        self.replay.restore(within("replay", state))
        for index, network in enumerate(self.networks):
            network.load(within(f"network{index}", state))
        adam = self.adam.state_dict()
        for index in adam["param_groups"][0]["params"]:
            moments = within(f"adam{index}", state)
            adam["state"][index] = {name: torch.tensor(array) for name, array in moments.items()}
        self.adam.load_state_dict(adam)
