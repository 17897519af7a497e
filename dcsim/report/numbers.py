"""Numbers as a reader sees them, and differences between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

from dcsim.model.metrics import METRICS, Metric
from dcsim.study.results import Capacity, Comparison, Paired, Played, Sweep, Totals

YEAR_S = 365 * 86_400

SIGNED = ("reward", "energy_cost")  # the metrics that can be below 0


def relative(differences: Sequence[float], whole: float) -> list[str]:
    """Write differences as shares of the baseline's value, if that is positive."""
    return [f"{value / whole:+.2%}" if whole > 0 else f"{value:+,.2f}" for value in differences]


def amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:,.2f}"


def percent(share: float, digits: int = 1) -> str:
    """Only all is 100%."""
    return f"{min(share, 1 - 0.01 / 10**digits) if share < 1 else share:.{digits}%}"


def duration(seconds: float) -> str:
    for unit, size, least in (("d", 86_400, 4), ("h", 3600, 1.5), ("min", 60, 1.5)):
        if abs(seconds) >= least * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds:.2g} s" if 0.01 <= abs(seconds) < 10 else f"{seconds:.0f} s"


def figure(metric: Metric, value: float) -> str:
    if metric.unit == "s":
        return duration(value)
    return percent(value) if metric.is_share else amount(value)


def short(value: float) -> str:
    """Write about three digits, or all of a whole number's."""
    if abs(value) >= 100 or value == round(value):
        return f"{round(value):,}"
    return f"{value:.3g}" if abs(value) >= 0.001 else f"{value:.1g}"


def cluster_figure(metric: Metric, value: float) -> str:
    """A few late jobs among many still show, as do the small margins between placements."""
    if metric.name == "gpu_allocated":
        return percent(value, 2)
    if metric.is_share and 0 < value < 0.0005:
        return "<0.1%"
    return short(value) if metric.is_amount else figure(metric, value)


def per_episode(record: bool | None) -> str:
    return "over the span" if record else "an episode"


def shortage(unserved: float, span_episodes: int | None, where: str = "") -> list[str]:
    """Say that services found no room, if any did. That leads every answer."""
    if not (total := unserved * (span_episodes or 1)):
        return []
    hours = amount(total) if total >= 0.01 else "Under 0.01"
    mean = "" if span_episodes else " an episode"
    return [f"{hours} core-hours of the services' demand go unserved{mean}{where}."]


def yearly(result: Comparison | Capacity, value: float) -> float:
    """Carry an amount over to a year at the same rate."""
    return value * YEAR_S / result.counted_s


def roughly(value: float) -> str:
    """Write three significant digits."""
    return short(float(f"{value:.3g}"))


def mass(kilograms: float) -> str:
    return (
        f"{roughly(kilograms / 1000)} tonnes" if abs(kilograms) > 1000 else f"{short(kilograms)} kg"
    )


def joined(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def rows_of(result: Played | Comparison | Sweep) -> Sequence[Totals]:
    if isinstance(result, Played):
        return [result]
    return result.policies if isinstance(result, Comparison) else result.points


def is_queued(result: Played | Comparison | Sweep) -> bool:
    return all("wait_mean_s" in row.totals for row in rows_of(result))


def is_cluster(result: Played | Comparison | Sweep) -> bool:
    """Say whether a run is about waiting or packing, and not about the work that is served."""
    return result.stay or is_queued(result)


def figure_in(study: Comparison | Sweep, metric: Metric, value: float) -> str:
    return cluster_figure(metric, value) if is_cluster(study) else figure(metric, value)


@dataclass(frozen=True)
class Scale:
    """What a study's differences from its baseline are given in."""

    kind: Literal["share", "points", "time", "amount"]
    size: float = 1  # the difference that is 100%, a point, a second or 1

    @classmethod
    def of(cls, study: Comparison | Sweep, baseline: Paired) -> Self:
        """A queued run's reward is negative, so a share is one of its size."""
        metric, whole = METRICS[study.metric], baseline.mean
        if is_cluster(study):
            if metric.unit == "s":
                return cls("time")
            if metric.is_share:
                return cls("points", 0.01)
            whole = abs(whole)
        return cls("share", whole) if whole > 0 else cls("amount")

    def written(self, difference: float, interval: Sequence[float]) -> list[str]:
        values = [difference, *interval]
        if self.kind == "time":
            return [f"{'-' if value < 0 else '+'}{duration(abs(value))}" for value in values]
        if self.kind == "points":
            mean, *ends = (f"{value / self.size:+.2f}" for value in values)
            return [f"{mean} points", *ends]
        return relative(values, self.size if self.kind == "share" else 0)


def gain(study: Comparison | Sweep, own: Paired, baseline: Paired) -> list[str]:
    """Write a difference from the baseline, and the ends of its interval."""
    low, high = own.vs_baseline_ci
    if study.metric not in SIGNED:  # nothing falls by more than all of it
        low = max(low, -baseline.mean)
    return Scale.of(study, baseline).written(own.vs_baseline, (low, high))
