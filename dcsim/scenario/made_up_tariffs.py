"""Made-up hourly prices and carbon, with the mean, the daily shape and the swings of real grids.

Each is fitted to the grid's 2023 series from Electricity Maps, with life-cycle carbon and without
the dearest 1% of hours. Times are UTC.
"""

import zlib
from typing import NamedTuple

import numpy as np

from dcsim.errors import UserError
from dcsim.scenario.fields import DAY_S, Span

PREFIX = "made-up:"
SETTLING_DAYS = 30


class Shape(NamedTuple):
    mean: float
    daily: tuple[float, float]  # a cosine's height, and the hour of its peak
    twice_daily: tuple[float, float]
    noise: float  # the standard deviation of the rest
    memory: float  # its correlation with the same hour a day before
    least: float


GRIDS = {
    "germany-carbon": Shape(367, (48, 22.2), (29, 5.5), 121, 0.63, 150),
    "germany-price": Shape(0.102, (0.012, 19), (0.024, 6.4), 0.040, 0.51, -0.006),
    "texas-carbon": Shape(381, (18, 1.2), (25, 0.4), 71, 0.34, 190),
    "texas-price": Shape(0.045, (0.040, 22.7), (0.024, 11.1), 0.020, 0.67, 0.007),
    "ontario-carbon": Shape(73, (21, 20.4), (9, 1.3), 26, 0.51, 14),
    "ontario-price": Shape(0.020, (0.004, 19.4), (0.002, 0.5), 0.008, 0.31, 0),
}


def is_made_up(source: object) -> bool:
    return isinstance(source, str) and source.startswith(PREFIX)


def made_up(source: str, span_s: Span) -> tuple[np.ndarray, np.ndarray]:
    """Return the hours that cover a span, and their values."""
    if (shape := GRIDS.get(name := source.removeprefix(PREFIX))) is None:
        raise UserError(
            f"{source} is no made-up series: use {PREFIX} and one of {', '.join(GRIDS)}"
        )
    days = range(span_s[0] // DAY_S - SETTLING_DAYS, -(-span_s[1] // DAY_S))
    seed, kept = zlib.crc32(name.encode()), shape.memory ** (1 / 24)
    shocks = [np.random.default_rng([seed, day % 2**32]).standard_normal(24) for day in days]
    noise = np.concatenate(shocks) * shape.noise * (1 - kept**2) ** 0.5
    for hour in range(1, len(noise)):
        noise[hour] += kept * noise[hour - 1]
    hours = np.arange(24 * days.start, 24 * days.stop)
    values = shape.mean + noise
    for cycles, (height, peak) in enumerate((shape.daily, shape.twice_daily), 1):
        values += height * np.cos(cycles * np.pi / 12 * (hours - peak))
    used = slice(24 * SETTLING_DAYS, None)
    return 3600 * hours[used], np.maximum(values[used], shape.least).round(5)
