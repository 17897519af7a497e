"""Means with 95% intervals that cover arrivals and training seeds."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtrit

from dcsim.model.scenario import Scenario
from dcsim.model.streams import Purpose
from trace_tools.durations import format_duration

CONFIDENCE = 0.95
ENOUGH_REPEATS = 10
WELCH_FREEDOM = 4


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
    means add. The days are given, not sampled, so the interval is for the mean over all strata
    alike, also where some have an episode more.
    """
    _, stratum, sizes = np.unique(strata, return_inverse=True, return_counts=True)
    weights = 1 / (len(sizes) * sizes[stratum])
    noise, freedom = _noise(values.mean(axis=0), stratum, sizes)
    parts = [(noise * float(weights @ weights), freedom)]
    if len(values) > 1:
        parts.append((float((values @ weights).var(ddof=1)) / len(values), len(values) - 1))
    mean, centre, margin = float(values.mean()), float((values @ weights).mean()), _margin(parts)
    centre = mean if sizes.min() == sizes.max() else centre
    return Estimate(mean, min(mean, centre - margin), max(mean, centre + margin))


def _noise(values: np.ndarray, stratum: np.ndarray, sizes: np.ndarray) -> tuple[float, float]:
    """Return an episode's variance around its own stratum's mean, and the degrees of freedom.

    With few repeats it comes from the steps between neighbours in time, and errs on the wide side.
    """
    count, freedom = len(values), len(values) - len(sizes)
    if sizes.min() > 1 or freedom >= ENOUGH_REPEATS:
        residuals = values - (np.bincount(stratum, values) / sizes)[stratum]
        return float(residuals @ residuals) / freedom, freedom
    steps = np.diff(values[np.argsort(stratum, kind="stable")])
    return float(steps @ steps) / (2 * (count - 1)), 2 * (count - 1) ** 2 / (3 * count - 4)


def _margin(parts: list[tuple[float, float]]) -> float:
    """Combine (variance, degrees of freedom) as Welch does or, with few of those, as Banerjee."""
    variances, freedoms = np.array(parts).T
    if not variances.any():
        return 0.0
    if freedoms.min() >= WELCH_FREEDOM:
        freedoms = variances.sum() ** 2 / (variances**2 / freedoms).sum()
    return float(np.sum(stdtrit(freedoms, (1 + CONFIDENCE) / 2) ** 2 * variances) ** 0.5)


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

    def covers(self, seeds: int, fitted: bool) -> str:
        """Say what varies within an interval."""
        sampled = "days" if self.blocks else "arrivals"
        return (
            f"{sampled}, {seeds} seeds"
            if seeds > 1
            else f"{sampled}, not its seed"
            if fitted
            else sampled
        )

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
