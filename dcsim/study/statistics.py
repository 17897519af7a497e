"""Means with 95% intervals that cover arrivals and training seeds."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dcsim.model.metrics import Metric, quantile_of, wait_counts
from dcsim.scenario.scenario import Scenario
from dcsim.scenario.streams import Purpose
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
    def interval(self) -> tuple[float, float]:
        return self.low, self.high


def estimate(
    values: np.ndarray, strata: np.ndarray, baseline: np.ndarray | None = None
) -> Estimate:
    """Estimate the mean of `values` [seeds, episodes]. `strata` says where each episode starts.

    Every seed meets the same episodes, so the variances of the seeds' means and of the episodes'
    means add. The days are given, not sampled, so the interval is for the mean over all strata
    alike, also where some have an episode more. With a `baseline` it is for the difference, in
    which seeds are paired too unless the two have several and not as many.
    """
    _, stratum, sizes = np.unique(strata, return_inverse=True, return_counts=True)
    weights = 1 / (len(sizes) * sizes[stratum])
    groups = [values]
    if baseline is not None:
        paired = len(values) == len(baseline) or 1 in (len(values), len(baseline))
        groups = [values - baseline] if paired else [values, -baseline]
    means, parts = np.sum([group.mean(axis=0) for group in groups], axis=0), []
    if len(means) > 1:
        noise, freedom = _noise(means, stratum, sizes)
        parts.append((noise * float(weights @ weights), freedom))
    for group in groups:
        if len(group) > 1:
            parts.append((float((group @ weights).var(ddof=1)) / len(group), len(group) - 1))
    mean, centre, margin = float(means.mean()), float(means @ weights), _margin(parts)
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
    from scipy.special import stdtrit  # slow to import

    variances, freedoms = np.array(parts or [(0, 1)]).T
    if not variances.any():
        return 0.0
    if freedoms.min() >= WELCH_FREEDOM:
        freedoms = variances.sum() ** 2 / (variances**2 / freedoms).sum()
    return float(np.sum(stdtrit(freedoms, (1 + CONFIDENCE) / 2) ** 2 * variances) ** 0.5)


def _jackknifed(share: float, samples: np.ndarray) -> np.ndarray:
    """Return values around a quantile of the waits, which vary as it does when one is left out."""
    waits_s, counts = wait_counts(samples)
    everyone = counts.sum(axis=0)
    without = np.array([quantile_of(waits_s, everyone - own, share) for own in counts])
    return quantile_of(waits_s, everyone, share) + (len(counts) - 1) * (without.mean() - without)


@dataclass(frozen=True)
class Sampling:
    """What a scenario's intervals are taken over: episodes, or the blocks of a record's one."""

    starts_s: np.ndarray  # [samples] of the episode that each belongs to
    shares: np.ndarray | None = None  # [samples] of the time, where they are blocks
    blocks: str | None = None  # in words
    exact: bool = False  # whether nothing is sampled

    @classmethod
    def of(cls, scenario: Scenario, episodes: int) -> Self:
        if not scenario.record:
            return cls(np.array(scenario.starts_s(Purpose.TEST, range(episodes))))
        timing = scenario.timing(Purpose.TEST)
        edges = np.append(np.arange(timing.blocks) * timing.block, timing.ticks)
        length = format_duration(timing.block * scenario.config.tick_s)
        starts_s = np.full(timing.blocks, scenario.test_s[0])
        return cls(starts_s, np.diff(edges) / timing.ticks, f"{timing.blocks} blocks of {length}")

    def covers(self, seeds: int, fitted: bool) -> str:
        """Say what varies within an interval."""
        sampled = [] if self.exact else ["days" if self.blocks else "arrivals"]
        seeded = [f"{seeds} seeds"] if seeds > 1 else ["not its seed"] if fitted and sampled else []
        return ", ".join(sampled + seeded) or "exact"

    def values(self, metric: Metric, samples: np.ndarray) -> np.ndarray:
        """Return a value for each of [samples, sites] TALLY, whose mean is the metric."""
        if metric.quantile is not None:
            return _jackknifed(metric.quantile, samples)
        parts = metric.part(samples)
        if metric.whole is None:
            return self.amounts(parts)
        if not (wholes := metric.whole(samples)).any():
            return np.full(len(parts), float(metric.of_nothing))
        ratio = parts.sum() / wholes.sum()
        return ratio + (parts - ratio * wholes) / wholes.mean()

    def amounts(self, parts: np.ndarray) -> np.ndarray:
        """Scale each block's deviation from its share of a record's total to the whole."""
        if self.shares is None:
            return parts
        return parts.sum() + len(parts) * (parts - self.shares * parts.sum())
