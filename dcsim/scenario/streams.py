"""Random streams, keyed so that no result depends on who draws first or in which process."""

from enum import IntEnum

import numpy as np


class Purpose(IntEnum):
    TRAIN = 0  # arrivals on the training span
    VALIDATE = 1  # other arrivals on the training span, which nothing learns from
    TEST = 2  # arrivals on the held-out span
    WEIGHTS = 3
    REPLAY = 4
    SEARCH = 5
    DISCOVERY = 6
    RECORD = 7  # what a job table does not say: sites and priorities
    TIES = 8  # the order of equally good machines


def stream(seed: int, purpose: Purpose, site: int | None, episode: int) -> np.random.Generator:
    """Return the stream of one site, or with `site=None` the one that all sites share."""
    key = (int(purpose), 0 if site is None else site + 1, episode)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))
