"""Reading any Gymnasium environment's observations and actions."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

Point = tuple[float, ...]


def as_point(observation: Any) -> Point:
    if isinstance(observation, np.ndarray):
        return tuple(observation.ravel().tolist())
    if isinstance(observation, Mapping):
        observation = [observation[name] for name in sorted(observation)]
    if isinstance(observation, tuple | list):
        return tuple(value for part in observation for value in as_point(part))
    return (float(observation),)


def discrete_actions(space: gymnasium.Space) -> range:
    if not isinstance(space, gymnasium.spaces.Discrete):
        raise ValueError(f"the environment's actions must be Discrete, not {space}")
    return range(space.start, space.start + space.n)
