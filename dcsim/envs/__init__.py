"""Gymnasium, PettingZoo and Stable-Baselines3 views of the model."""

from gymnasium.error import ResetNeeded

from dcsim.errors import UserError


class NoEpisodeError(UserError, ResetNeeded):
    """A step before the first reset, or after the end of an episode."""
