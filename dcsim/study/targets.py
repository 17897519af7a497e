"""What `capacity` must meet: a share of the work served, or a limit on any metric."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from dcsim.errors import UserError
from dcsim.model.metrics import LACKING, METRICS, Metric
from trace_tools.durations import format_duration, parse_duration
from trace_tools.errors import TraceError

TARGET = re.compile(r"(\w+)([<>]?)=(\d*[.,]?\d+)(%|[a-z][a-z\d.]*)?")


@dataclass(frozen=True)
class Target:
    metric: Metric
    limit: float

    def miss(self, value: float) -> float:
        """Return 0 if a value meets it, and otherwise more the further off that is."""
        if self.metric.better == "higher":
            return max(0.0, self.limit - value) / (
                1 if self.metric.is_share else abs(self.limit) or 1
            )
        return math.log1p(max(0.0, value - self.limit) / (abs(self.limit) or 0.01))

    def __str__(self) -> str:
        metric, limit = self.metric, f"{self.limit:g}"
        if metric.unit == "s" and not self.limit % 1:
            limit = format_duration(int(self.limit))
        limit = f"{100 * self.limit:g}%" if metric.is_share else limit
        return f"{metric.target or metric.name} {'≥' if metric.sign > 0 else '≤'} {limit}"


def parse_target(text: str, available: Sequence[Metric]) -> Target:
    match = TARGET.fullmatch(text.lower().replace(" ", "").replace("-", "_"))
    named = [m for m in METRICS.values() if match and m.better and match[1] in (m.name, m.target)]
    if named and named[0].needs and named[0] not in available:
        raise UserError(f"the target {text} needs {LACKING[named[0].needs]}")
    if match and named and match[2] in ("", ">" if named[0].sign > 0 else "<"):
        limit = _limit(named[0], match[3].replace(",", "."), match[4] or "")
        if limit is not None:
            return Target(named[0], limit)
    names = [metric.target for metric in available if metric.target]
    example = "wait_p95=1h" if "wait_p95" in names else "served=99%"
    raise UserError(
        f"{text!r} is no target: write one of {', '.join(names)} or another metric, as in {example}"
    )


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
