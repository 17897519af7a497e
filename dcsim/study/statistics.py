"""Means with 95% intervals that cover arrivals and training seeds."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float
    high: float

    @property
    def interval(self) -> list[float]:
        return [self.low, self.high]


def estimate(values: np.ndarray, strata: np.ndarray) -> Estimate:
    """Estimate the mean of `values` [seeds, episodes]. `strata` says where each episode starts.

    Every seed meets the same episodes, so the variances of the seeds' means and of the episodes'
    means add. The test days are given, not sampled: episodes vary only around their own stratum's
    mean. The degrees of freedom are Welch and Satterthwaite's.
    """
    seeds, episodes = values.shape
    by_episode = values.mean(axis=0)
    _, stratum, sizes = np.unique(strata, return_inverse=True, return_counts=True)
    if len(sizes) == episodes:  # no stratum has a second episode to vary from
        stratum, sizes = np.zeros_like(stratum), np.array([episodes])
    residuals = by_episode - (np.bincount(stratum, by_episode) / sizes)[stratum]
    freedom = episodes - len(sizes)
    parts = [(float(residuals @ residuals) / freedom / episodes, freedom)]
    if seeds > 1:
        parts.append((float(values.mean(axis=1).var(ddof=1)) / seeds, seeds - 1))

    mean, variance = float(values.mean()), sum(part for part, _ in parts)
    if not variance:
        return Estimate(mean, mean, mean)
    freedom = variance**2 / sum(part**2 / degrees for part, degrees in parts)
    margin = float(stdtrit(freedom, (1 + CONFIDENCE) / 2)) * variance**0.5
    return Estimate(mean, mean - margin, mean + margin)
