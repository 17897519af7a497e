"""The files of prices and carbon that a config names."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dcsim.errors import UserError
from dcsim.scenario.config import Config
from dcsim.scenario.fields import DAY_S, MAX_RATE, Span
from dcsim.scenario.made_up_tariffs import is_made_up, made_up
from trace_tools.errors import TraceError
from trace_tools.tables.options import split_source

if TYPE_CHECKING:
    from trace_tools import signals
    from trace_tools.tables.rates import Kind

Signal = tuple[tuple[int, ...], tuple[float, ...]]  # each value holds from its time to the next


def read_signals(config: Config, span_s: Span, reach_s: Span | None = None) -> dict[str, Signal]:
    """Read the files that the config names, as far as they bear on the span."""
    return {source: read_signal(source, span_s, kind, reach_s) for source, kind in _sources(config)}


def signal_notes(config: Config, span_s: Span) -> Iterator[str]:
    """Say which units were converted, which column was chosen and which gaps are filled."""
    for source, kind in _sources(config):
        if not is_made_up(source) and rate_file(source)[0].is_file():
            signal = _over(source, span_s, kind)
            (said,) = signal.report.columns.values()
            chosen = "layout" in said and not rate_file(source)[1]
            if chosen or (signal.rate and signal.rate.factor != 1):
                yield f"The {kind} in {Path(signal.name).name} is {said['value']}."
            yield from signal.report.notes


def rate_file(source: str) -> tuple[Path, str | None]:
    """Return the file and any column of `FILE[:COLUMN] [OPTIONS]`."""
    return split_source(source)[:2]


def read_rate(source: str) -> tuple[np.ndarray, np.ndarray]:
    """Return all of a file's times and values."""
    if is_made_up(source):
        return made_up(source, (0, DAY_S))
    signal = _read(source)
    return signal.time_s, signal.values


def read_signal(
    source: str, span_s: Span, kind: "Kind | None" = None, reach_s: Span | None = None
) -> Signal:
    """A file must cover the span. Around it, up to `reach_s`, it is used as far as it is sound."""
    if is_made_up(source):
        time_s, values = made_up(source, reach_s or span_s)
    else:
        signal = _over(source, span_s, kind)
        time_s, values = _widened(source, kind, signal, span_s, reach_s or span_s)
    if np.abs(values).max() > MAX_RATE:
        raise UserError(f"{source} has a value beyond the limit of ±{MAX_RATE:,} for a kWh")
    return tuple(time_s.tolist()), tuple(values.tolist())


def _widened(
    source: str, kind: "Kind | None", signal: "signals.Signal", span_s: Span, reach_s: Span
) -> tuple[np.ndarray, np.ndarray]:
    """After the last sound value, its day repeats."""
    if reach_s == span_s:
        return signal.time_s, signal.values
    whole, (start_s, end_s) = _read(source), span_s
    has_s = reach_s if whole.repeats else (whole.time_s[0], whole.time_s[-1] + whole.step_s)
    with suppress(TraceError):
        signal = whole.over((earlier_s := int(max(reach_s[0], has_s[0])), end_s), kind)
        start_s = earlier_s
    with suppress(TraceError):
        signal = whole.over((start_s, later_s := int(min(reach_s[1], has_s[1]))), kind)
        end_s = later_s
    time_s, values = (column[signal.time_s < end_s] for column in (signal.time_s, signal.values))
    first = max(0, int(np.searchsorted(time_s, end_s - DAY_S, "right")) - 1)
    days = np.arange(1, 1 - (end_s - reach_s[1]) // DAY_S)
    repeated_s = np.maximum(time_s[first:], end_s - DAY_S) + DAY_S * days[:, None]
    return np.append(time_s, repeated_s), np.append(values, np.tile(values[first:], len(days)))


def _sources(config: Config) -> dict[tuple[str, "Kind"], None]:
    kinds: tuple[Kind, ...] = ("price", "carbon") if config.energy else ()
    named = ((rate, kind) for kind in kinds for rate in getattr(config.energy, kind))
    return dict.fromkeys((rate, kind) for rate, kind in named if isinstance(rate, str))


def _over(source: str, span_s: Span, kind: "Kind | None") -> "signals.Signal":
    try:
        return _read(source).over(span_s, kind)
    except TraceError as error:
        if " --" not in str(error):
            raise
        raise TraceError(
            f"{error}. In [energy], write options after the file's name, within its quotes"
        ) from None


def _read(source: str) -> "signals.Signal":
    file = rate_file(source)[0]
    if not file.is_file():
        raise UserError(f"{source!r} in [energy] is no number and no file")
    return _read_unless_changed(
        source, file.absolute(), file.stat().st_ctime_ns, file.stat().st_size
    )


@lru_cache(maxsize=16)
def _read_unless_changed(source: str, file: Path, changed_ns: int, size: int) -> "signals.Signal":
    from trace_tools import signal_file  # and with it pyarrow

    return signal_file.read_signal(source)
