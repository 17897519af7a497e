"""What `capacity` must meet: a share of the work served, or a limit on any metric."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dcsim.errors import UserError
from dcsim.model.metrics import LACKING, METRICS, Metric, wait_counts
from trace_tools.durations import format_duration, parse_duration
from trace_tools.errors import TraceError

QUANTILE_WEIGHT = 0.02
TARGET = re.compile(r"(\w+)(=|[<>]=?|[≤≥])(\d*[.,]?\d+)(%|[a-z][a-z\d.]*)?")
RELATIONS = {1: ("=", ">=", ">", "≥"), -1: ("=", "<=", "<", "≤")}  # by a metric's sign


@dataclass(frozen=True)
class Target:
    metric: Metric
    limit: float

    @property
    def favours_fewer(self) -> bool:
        """Whether removing machines helps to meet it."""
        return self.metric.needs == "energy" or self.metric.name.endswith("utilisation")

    def excess(self, value: float, tallies: np.ndarray | None = None) -> float:
        """Return by how much a value misses it, which is at most 0 if it is met.

        A quantile says little about which machines help. With its `tallies`, most of the excess is
        that of the jobs that wait longer than the limit.
        """
        metric, gap = self.metric, self.metric.sign * (self.limit - value)
        if metric.is_share:
            return gap / max(0.01, 1 - self.limit if metric.sign > 0 else self.limit)
        excess = math.copysign(math.log1p(abs(gap) / (abs(self.limit) or 0.01)), gap)
        if metric.quantile is None or tallies is None:
            return excess
        waits_s, (jobs,) = wait_counts(tallies.reshape(1, -1))
        allowed, longer = 1 - metric.quantile, jobs[waits_s > self.limit].sum() / (jobs.sum() or 1)
        return QUANTILE_WEIGHT * excess + np.sign(gap) * abs(longer - allowed) / max(0.01, allowed)

    def __str__(self) -> str:
        metric, limit = self.metric, f"{self.limit:g}"
        if metric.unit == "s" and not self.limit % 1:
            limit = format_duration(int(self.limit))
        limit = f"{100 * self.limit:g}%" if metric.is_share else limit
        return f"{metric.target or metric.name} {'≥' if metric.sign > 0 else '≤'} {limit}"


def parse_targets(texts: Sequence[str], available: Sequence[Metric]) -> list[Target]:
    usual = "wait_p95=1h" if METRICS["wait_p95_s"] in available else "served=99%"
    targets = [_parse_target(text, available) for text in texts or [usual]]
    if len({target.metric for target in targets}) < len(targets):
        raise UserError("two targets are for the same metric: keep one")
    return targets


def _parse_target(text: str, available: Sequence[Metric]) -> Target:
    match = TARGET.fullmatch(text.lower().replace(" ", "").replace("-", "_"))
    named = [m for m in METRICS.values() if match and m.better and match[1] in (m.name, m.target)]
    if named and named[0].needs and named[0] not in available:
        raise UserError(f"the target {text} needs {LACKING[named[0].needs]}")
    if match and named and match[2] in RELATIONS[named[0].sign]:
        if advice := _ambiguity(named[0], match[1], match[3], match[4] or ""):
            raise UserError(f"the target {text} is unclear: write {advice}")
        limit = _limit(named[0], match[3].replace(",", "."), match[4] or "")
        if limit is not None:
            return Target(named[0], limit)
    names = [metric.target for metric in available if metric.target]
    example = "wait_p95=1h" if "wait_p95" in names else "served=99%"
    raise UserError(
        f"{text!r} is no target: write one of {', '.join(names)} or another metric, as in {example}"
    )


def _ambiguity(metric: Metric, name: str, number: str, unit: str) -> str | None:
    """Return the plain ways to write a limit that may be meant in more than one."""
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", number) and not metric.is_share:
        return f"{number.replace(',', '')}{unit} or {number.replace(',', '.')}{unit}"
    value = float(number.replace(",", "."))
    if unit or not value:
        return None
    if metric.is_share and (metric.sign < 0 or value > 1):
        return f"a percentage, as in {name}={number}%"
    if metric.unit == "s" and name != metric.name:
        return f"a unit, as in {name}={number}m or {name}={number}h"
    return None


def _limit(metric: Metric, number: str, unit: str) -> float | None:
    value = float(number)
    if metric.is_share and unit in ("", "%"):
        share = value / 100 if unit else value
        return share if share <= 1 and (share > 0 or metric.sign < 0) else None
    if metric.unit == "s" and unit:
        try:
            return parse_duration(number + unit)
        except TraceError:
            return None
    return None if unit else value
