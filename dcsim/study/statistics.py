"""Means with 95% intervals that cover arrivals and training seeds."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtrit

from dcsim.model.scenario import Scenario
from dcsim.model.streams import Purpose
from trace_tools.durations import format_duration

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


@dataclass(frozen=True)
class Sampling:
    """What a scenario's intervals are taken over: episodes, or the blocks of a record's one."""

    starts_s: np.ndarray  # [samples] of the episode that each belongs to
    shares: np.ndarray | None = None  # [samples] of the time, where they are blocks
    blocks: str | None = None  # in words

    @classmethod
    def of(cls, scenario: Scenario, episodes: int) -> Self:
        if not scenario.record:
            return cls(np.array([scenario.start_s(Purpose.TEST, n) for n in range(episodes)]))
        timing = scenario.timing(Purpose.TEST)
        edges = np.append(np.arange(timing.blocks) * timing.block, timing.ticks)
        length = format_duration(timing.block * scenario.config.tick_s)
        starts_s = np.full(timing.blocks, scenario.test_s[0])
        return cls(starts_s, np.diff(edges) / timing.ticks, f"{timing.blocks} blocks of {length}")

    def amount(self, values: np.ndarray) -> Estimate:
        """Estimate an episode's amount from `values` [seeds, samples]."""
        if self.shares is not None:
            totals = values.sum(axis=1, keepdims=True)
            values = totals + len(self.shares) * (values - self.shares * totals)
        return estimate(values, self.starts_s)

    def ratio(self, parts: np.ndarray, wholes: np.ndarray) -> Estimate:
        """Estimate a ratio of sums, through the samples' deviations from it. 0 of 0 is all."""
        if not wholes.any():
            return Estimate(1, 1, 1)
        ratio = float(parts.sum() / wholes.sum())
        around = estimate(((parts - ratio * wholes) / wholes.mean())[None], self.starts_s)
        margin = around.high - around.mean
        return Estimate(ratio, ratio - margin, ratio + margin)
