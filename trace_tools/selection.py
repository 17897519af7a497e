"""Choosing machines, and a span in which none of them has a long hole.

Spans are int64[n, 2] arrays of (start, end) in seconds.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_high

import numpy as np

from trace_tools.durations import format_duration, format_moment, format_span
from trace_tools.errors import TraceError
from trace_tools.machine import COVERAGE_BIN_S, MAX_GAP_S, usable_spans
from trace_tools.resample import check_span, tick_means
from trace_tools.series import Series

DAY_S = 86_400
IDLE_BELOW_PCT = 10
WELL_COVERED_SHARE = 0.75  # of the time that the median machine covers


@dataclass(frozen=True)
class Choice:
    machine_ids: tuple[str, ...]
    start_s: int
    end_s: int


def choose(
    series: Series,
    *,
    machines: int | None,
    ids: Sequence[str] = (),
    length_s: int | None = None,
    start_s: int | None = None,
) -> Choice:
    """Return `ids`, up to `machines` more that are well covered and not idle, and a span.

    The span is the busiest one of `length_s` or, without that, the longest run of whole days.
    `start_s` fixes where it starts. `machines=None` takes all that don't shorten the span.
    """
    if length_s is not None and length_s <= 0:
        raise TraceError(f"a span can't last {format_duration(length_s)}: give a positive length")
    if machines is not None and machines < 0:
        raise TraceError(f"can't choose {machines} machines")
    named = tuple(dict.fromkeys(ids))
    series.check_ids(named)
    candidates = [m for m in _candidates(series) if m not in named] if machines != 0 else []
    if not named and not candidates:
        raise TraceError(
            f"every machine of the trace is idle (mean CPU below {IDLE_BELOW_PCT}%): "
            "name the machines to use by their ids"
            if machines != 0
            else "no machines were asked for: give a number of machines or their ids"
        )
    rule = _SpanRule(series, length_s, start_s)
    chosen = named + _companions(rule, named, candidates, machines)
    spans = rule.shared_spans(chosen)
    if not chosen or not len(spans):
        raise _no_span(rule, named or tuple(candidates[:1]), bool(named))
    if length_s is None:
        start_s, end_s = spans[np.argmax(spans[:, 1] - spans[:, 0])].tolist()
        return Choice(chosen, start_s, end_s)
    if start_s is None:
        start_s = _busiest_start(rule, chosen, spans)
    return Choice(chosen, start_s, start_s + length_s)


def _candidates(series: Series) -> list[str]:
    busy = [p for p in series.profiles.values() if p.mean_cpu_pct >= IDLE_BELOW_PCT]
    enough_s = WELL_COVERED_SHARE * median_high([p.covered_s for p in busy] or [0])
    return [profile.machine_id for profile in busy if profile.covered_s >= enough_s]


class _SpanRule:
    """Where a span may lie: inside the trace, on a grid, and from `start_s` if that is given."""

    def __init__(self, series: Series, length_s: int | None, start_s: int | None) -> None:
        self.series, self.start_s = series, start_s
        self.whole_days = length_s is None
        self.least_s = length_s or DAY_S
        self.grid_s = DAY_S if self.whole_days else max(series.step_s, COVERAGE_BIN_S)
        self.first_s = min(p.stretches[0][0] for p in series.profiles.values())
        self.last_s = max(p.stretches[-1][1] for p in series.profiles.values())

    def spans(self, machine_id: str) -> np.ndarray:
        """Return the machine's longest spans that obey the rule."""
        starts, ends = usable_spans(self.series.stretches(machine_id)).T
        grid_s = self.grid_s
        ends = np.minimum(ends, self.last_s + -self.last_s % grid_s)
        if self.start_s is None:
            starts = np.maximum(starts + -starts % grid_s, self.first_s - self.first_s % grid_s)
        else:
            ends = ends[starts <= self.start_s]
            starts = np.full_like(ends, self.start_s)
        if self.whole_days:
            ends = ends - (ends - starts) % DAY_S
        return self.long_enough(np.column_stack([starts, ends]))

    def long_enough(self, spans: np.ndarray) -> np.ndarray:
        return spans[spans[:, 1] - spans[:, 0] >= self.least_s]

    def shared_spans(self, machine_ids: Sequence[str]) -> np.ndarray:
        return self.long_enough(_overlaps([self.spans(m) for m in machine_ids]))


def _overlaps(span_sets: Sequence[np.ndarray]) -> np.ndarray:
    """Return the spans that lie in every set."""
    if not span_sets:
        return np.empty((0, 2), dtype=np.int64)
    bounds = np.sort(np.concatenate(span_sets), axis=0)
    starts, ends = bounds[:, 0], bounds[:, 1]
    ended = np.searchsorted(ends, starts, side="right")
    in_all = np.arange(1, len(starts) + 1) - ended == len(span_sets)
    return np.column_stack([starts[in_all], ends[ended[in_all]]])


def _companions(
    rule: _SpanRule, named: Sequence[str], candidates: Sequence[str], wanted: int | None
) -> tuple[str, ...]:
    """Return the first `wanted` candidates that share a long span with the named machines.

    That span is the longest that half of the candidates have, or shorter if more are wanted.
    So the choice grows by appending, and one machine's hole shortens it only out of need.
    """
    limits = [rule.shared_spans(named)] if named else []
    span_sets = [rule.long_enough(_overlaps([rule.spans(m), *limits])) for m in candidates]
    if not any(map(len, span_sets)):
        return ()
    spans = np.concatenate(span_sets)
    owners = np.repeat(np.arange(len(candidates)), list(map(len, span_sets)))

    available = len(_best_covered(spans, rule.least_s))
    half = (available + 1) // 2
    if wanted is None or (rule.whole_days and wanted > available):
        needed = half
    else:
        needed = max(half, min(wanted, available))
    # Lengths go by whole days, so that a few minutes more don't set a machine apart.
    longest_s = int(np.ptp(spans, axis=1).max())
    lengths_s = [rule.least_s, *range((rule.least_s // DAY_S + 1) * DAY_S, longest_s + 1, DAY_S)]
    too_long = bisect_left(lengths_s, True, key=lambda s: len(_best_covered(spans, s)) < needed)
    sharing = owners[_best_covered(spans, lengths_s[too_long - 1])]
    return tuple(candidates[owner] for owner in sharing[:wanted])


def _best_covered(spans: np.ndarray, length_s: int) -> np.ndarray:
    """Find the time of `length_s` that lies in the most spans, and return their positions."""
    (fit,) = np.nonzero(spans[:, 1] - spans[:, 0] >= length_s)
    earliest, latest = spans[fit, 0], spans[fit, 1] - length_s
    starts = np.sort(earliest)
    covering = np.arange(1, len(fit) + 1) - np.searchsorted(np.sort(latest), starts)
    best = starts[np.argmax(covering)]
    return fit[(earliest <= best) & (best <= latest)]


def _busiest_start(rule: _SpanRule, machine_ids: Sequence[str], spans: np.ndarray) -> int:
    grid_s, length_s = rule.grid_s, rule.least_s
    edges = [np.append(np.arange(start, end, grid_s), end) for start, end in spans]
    all_edges = np.concatenate(edges)
    cpu_pct = np.zeros(len(all_edges) - 1)
    for machine in rule.series.load(machine_ids):
        cpu_pct += tick_means(machine, rule.series.step_s, all_edges)[0]
    work = np.append(0, np.cumsum(cpu_pct * np.diff(all_edges)))
    starts = np.concatenate([edge[edge + length_s <= edge[-1]] for edge in edges])
    within = np.interp(starts + length_s, all_edges, work) - np.interp(starts, all_edges, work)
    return int(starts[np.argmax(within)])


def _no_span(rule: _SpanRule, machine_ids: Sequence[str], named: bool) -> TraceError:
    if rule.start_s is not None:
        for machine_id in machine_ids:
            check_span(rule.series, machine_id, rule.start_s, rule.start_s + rule.least_s)
    wanted = "whole day" if rule.whole_days else f"span of {format_duration(rule.least_s)}"
    start = "" if rule.start_s is None else f" from {format_moment(rule.start_s)}"
    who = ", ".join(machine_ids) if named else "any machine that is well covered and not idle"
    return TraceError(
        f"the trace, which runs from {format_span(rule.first_s, rule.last_s)}, has no {wanted}"
        f"{start} free of holes longer than {format_duration(MAX_GAP_S)} for {who}: "
        "ask for a shorter span or other machines or, if the samples are that far apart, import "
        "them with a --step as long as their spacing"
    )
