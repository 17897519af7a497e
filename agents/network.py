"""The Q-network."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import nn

from agents.heads import ADVANTAGES, PLAIN, RESIDUAL

Weights = Mapping[str, np.ndarray]


def parameter_count(sizes: Sequence[int]) -> int:
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))


class QNetwork(nn.Module):
    """A ReLU network on standardised inputs. `sizes` runs from the inputs to the actions.

    With a head other than PLAIN the last layer starts at zero, so that a residual network starts
    as the identity. All parameters are views of `flat`, which the compiled update changes in place.
    """

    mean: torch.Tensor
    scale: torch.Tensor
    unit: torch.Tensor  # of the outputs
    head: torch.Tensor

    def __init__(
        self, sizes: Sequence[int], rng: np.random.Generator, head: int = PLAIN, scaled: int = 0
    ):
        super().__init__()
        self.sizes = tuple(sizes)
        self.unscaled = sizes[0] - scaled  # the last `scaled` inputs need no standardising
        self.flat = np.zeros(parameter_count(sizes), np.float32)
        self.layers = nn.ModuleList(nn.Linear(*shape) for shape in pairwise(sizes))
        self.register_buffer("mean", torch.zeros(sizes[0]))
        self.register_buffer("scale", torch.ones(sizes[0]))
        self.register_buffer("unit", torch.ones(1))
        self.register_buffer("head", torch.tensor([head]))
        start = 0
        for index, layer in enumerate(self.layers):
            bound = 0 if head != PLAIN and index == len(self.layers) - 1 else sizes[index] ** -0.5
            for parameter in layer.parameters():
                values = self.flat[start : start + parameter.numel()]
                values[:] = rng.uniform(-bound, bound, values.size)
                parameter.data = torch.from_numpy(values).view_as(parameter)
                start += values.size

    @classmethod
    def of(cls, weights: Weights) -> Self:
        """Rebuild the network that these weights came from."""
        layers = sum(name.endswith(".bias") for name in weights)
        sizes = [
            len(weights[name]) for name in ["mean", *map("layers.{}.bias".format, range(layers))]
        ]
        network = cls(sizes, np.random.default_rng(0))
        network.load(weights)
        return network

    def forward(self, state: torch.Tensor) -> torch.Tensor:
        *hidden, last = self.layers
        signal = (state - self.mean) * self.scale
        for layer in hidden:
            signal = layer(signal).relu()
        values = last(signal) * self.unit
        if self.head == ADVANTAGES:
            base = values[..., :1]
            return torch.cat([base, base + state[..., :1] * values[..., 1:] / self.unit], dim=-1)
        return values + state[..., : self.sizes[-1]] if self.head == RESIDUAL else values

    @torch.no_grad()
    def values(self, state: np.ndarray) -> np.ndarray:
        """Return the Q-values, [n, actions], of states given as an array."""
        return self(torch.tensor(state, dtype=torch.float32)).numpy()

    def standardise(self, states: np.ndarray, rewards: np.ndarray) -> None:
        """Fit the inputs' and outputs' scales to a sample. What is constant keeps its scale."""
        self.unit[:] = float(rewards.std(dtype=np.float64)) or 1
        states = states[:, : self.unscaled]
        spread = states.std(axis=0, dtype=np.float64)
        self.mean[: self.unscaled] = torch.from_numpy(states.mean(axis=0, dtype=np.float64))
        self.scale[: self.unscaled] = torch.from_numpy(1 / np.where(spread > 1e-6, spread, 1))

    def weights(self) -> Weights:
        return {name: tensor.numpy().copy() for name, tensor in self.state_dict().items()}

    def load(self, weights: Weights) -> None:
        self.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
