"""From a Gymnasium observation to a network's inputs."""

from typing import Any

import numba
import numpy as np
from gymnasium import spaces

REACH = 2  # an input's bounds become ±REACH, for a spread near that of a standardised input


class Inputs:
    """The flattened observation. With `bins`, each number is scaled and then also one-hot coded.

    A small network is smooth in a raw coordinate, so it blurs what holds in one row alone, such as
    a gate. A bin gives that row weights of its own.
    """

    def __init__(self, space: spaces.Space[Any], bins: int | None = None) -> None:
        self.space, self.bins = space, bins
        self.is_flat = isinstance(space, spaces.Box) and len(space.shape) == 1
        self.size = spaces.flatdim(space) * (1 + (bins or 0))
        if bins:
            box = spaces.flatten_space(space)
            if not (isinstance(box, spaces.Box) and box.is_bounded()):
                raise ValueError(f"input_bins needs bounded observations, and these are {space}")
            self.low = box.low.astype(float)
            self.span = np.where(box.high > box.low, box.high - self.low, 1)

    def __call__(self, observation: Any) -> np.ndarray:
        flat = observation if self.is_flat else spaces.flatten(self.space, observation)
        state = np.array(flat, np.float32)
        return self.of_rows(state[None])[0] if self.bins else state

    def of_rows(self, flat: np.ndarray) -> np.ndarray:
        """Return the inputs, [n, size], of many flattened observations."""
        return _binned(flat, self.low, self.span, self.bins) if self.bins else flat


@numba.njit(cache=True, boundscheck=True)
def _binned(flat: np.ndarray, low: np.ndarray, span: np.ndarray, bins: int) -> np.ndarray:
    count, width = flat.shape
    inputs = np.zeros((count, width * (1 + bins)), np.float32)
    for row in range(count):
        for i in range(width):
            share = (flat[row, i] - low[i]) / span[i]
            inputs[row, i] = REACH * (2 * share - 1)
            inputs[row, width + i * bins + min(max(int(share * bins), 0), bins - 1)] = 1
    return inputs
