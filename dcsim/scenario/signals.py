"""The files of prices and carbon that a config names."""

from pathlib import Path

import numpy as np

from dcsim.errors import UserError
from dcsim.scenario.config import Config
from dcsim.scenario.fields import DAY_S, MAX_RATE, Span
from trace_tools.durations import format_moment

Signal = tuple[tuple[int, ...], tuple[float, ...]]  # each value holds from its time to the next


def read_signals(config: Config, span_s: Span) -> dict[str, Signal]:
    """Read the files that the config names, as far as they bear on the span."""
    named = (*config.energy.price, *config.energy.carbon) if config.energy else ()
    return {source: read_signal(source, span_s) for source in named if isinstance(source, str)}


def rate_file(source: str) -> tuple[Path, str | None]:
    """Split FILE or FILE:COLUMN."""
    file, _, column = (source, "", "") if Path(source).exists() else source.rpartition(":")
    return Path(file), column or None


def read_rate(source: str) -> tuple[np.ndarray, np.ndarray, bool]:
    from trace_tools import signals

    if not rate_file(source)[0].is_file():
        raise UserError(f"{source!r} in [energy] is no number and no file")
    signal = signals.read_signal(*rate_file(source))
    if np.abs(signal.values).max() > MAX_RATE:
        raise UserError(f"{source} has a value beyond the limit of ±{MAX_RATE:,} for a kWh")
    return signal


def read_signal(source: str, span_s: Span) -> Signal:
    time_s, values, daily = read_rate(source)
    step_s = int(np.median(np.diff(time_s))) if len(time_s) > 1 else 0
    if daily or abs(time_s[-1] + step_s - time_s[0] - DAY_S) < step_s:  # one day, for every day
        days = np.arange(span_s[0] // DAY_S - 1, span_s[1] // DAY_S + 1)[:, None]
        order = np.argsort(time_s % DAY_S)
        time_s, values = (
            (days * DAY_S + time_s[order] % DAY_S).ravel(),
            np.tile(values[order], len(days)),
        )
    if time_s[0] > span_s[0] or time_s[-1] + step_s < span_s[1]:
        raise UserError(
            f"{source} runs from {format_moment(time_s[0])} to "
            f"{format_moment(time_s[-1] + step_s)}, and the scenario from "
            f"{format_moment(span_s[0])} to {format_moment(span_s[1])}: "
            "cover that, or give one day, which repeats"
        )
    first, end = np.searchsorted(time_s, span_s, side="right")
    return tuple(time_s[first - 1 : end].tolist()), tuple(values[first - 1 : end].tolist())
