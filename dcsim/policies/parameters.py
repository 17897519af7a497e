"""A policy's parameters, as tuning sees them."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Parameter:
    """A value between `low` and `high`. Past `knee`, if given, it is searched on a log scale."""

    default: float
    low: float
    high: float
    knee: float | None = None

    def _stretch(self, value: float) -> float:
        offset = value - self.low
        return math.log1p(offset / self.knee) if self.knee else offset

    @property
    def start(self) -> float:
        """The default's position in the range, from 0 to 1."""
        return self._stretch(self.default) / self._stretch(self.high)

    def at(self, position: float) -> float:
        stretched = min(max(position, 0), 1) * self._stretch(self.high)
        return self.low + (self.knee * math.expm1(stretched) if self.knee else stretched)
