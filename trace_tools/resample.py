"""Machines' series on a regular grid of ticks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trace_tools.durations import format_duration, format_moment, format_span
from trace_tools.errors import TraceError
from trace_tools.holes import fill_from_site, holes_within
from trace_tools.lifetimes import lifetimes
from trace_tools.machine import MAX_GAP_S, Machine, usable_spans
from trace_tools.series import Series


@dataclass(frozen=True)
class Grid:
    """`cpu_pct` is float32[ticks, machines]; `filled_share` of its cells had no sample."""

    cpu_pct: np.ndarray
    filled_share: float


def resample(
    series: Series,
    machine_ids: Sequence[str],
    start_s: int,
    end_s: int,
    tick_s: int,
    fill_holes: bool = False,
) -> Grid:
    """Load machines from `start_s` to `end_s`, which may cut the last tick short.

    A tick takes the mean of the bins that overlap it, and with none the last bin before it.
    A long hole is refused or, with `fill_holes`, filled from the others: they are one site's.
    One that joins or retires then has no load outside its lifetime.
    """
    if tick_s <= 0 or end_s <= start_s:
        raise TraceError(f"there are no ticks of {tick_s} s from {format_span(start_s, end_s)}")
    series.check_ids(machine_ids)
    if not fill_holes:
        for machine_id in machine_ids:
            check_span(series, machine_id, start_s, end_s)
    edges_s = np.append(np.arange(start_s, end_s, tick_s), end_s)
    cpu_pct = np.empty((len(edges_s) - 1, len(machine_ids)), dtype=np.float32)
    filled = 0
    for column, machine in enumerate(series.load(machine_ids)):
        cpu_pct[:, column], carried = tick_means(machine, series.step_s, edges_s)
        filled += carried
    holes = [holes_within(series.stretches(m), start_s, end_s) for m in machine_ids if fill_holes]
    if any(holes):
        if filled == cpu_pct.size:
            more = f" and {len(machine_ids) - 1:,} more" if len(machine_ids) > 1 else ""
            raise TraceError(
                f"no machine of the site ({machine_ids[0]}{more}) has a sample from "
                f"{format_span(start_s, end_s)}: choose another span"
            )
        fill_from_site(cpu_pct, edges_s, holes)
        for column, (first_s, last_s) in enumerate(
            map(lifetimes(series, machine_ids).__getitem__, machine_ids)
        ):
            absent = (edges_s[1:] <= first_s) | (edges_s[:-1] >= last_s)
            cpu_pct[absent, column], filled = 0, filled - int(absent.sum())
    return Grid(cpu_pct, filled / max(cpu_pct.size, 1))


def long_holes(
    series: Series, machine_ids: Sequence[str], start_s: int, end_s: int
) -> dict[str, int]:
    """Return the seconds that `resample` fills in long holes, for one site's machines with any."""
    series.check_ids(machine_ids)
    holes_s = {}
    for machine, (first_s, last_s) in lifetimes(series, machine_ids).items():
        holes = holes_within(series.stretches(machine), start_s, end_s)
        if seconds := sum(max(0, min(end, last_s) - max(start, first_s)) for start, end in holes):
            holes_s[machine] = seconds
    return holes_s


def tick_means(machine: Machine, step_s: int, edges_s: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the CPU between each two edges, and how many of those values were carried over."""
    first, last = np.searchsorted(machine.time_s, edges_s[[0, -1]], side="right")
    near = slice(max(first - 1, 0), last + 1)
    time_s, cpu_pct = machine.time_s[near], machine.cpu_pct[near].astype(np.float64)

    # Integrate the sampled time and its CPU up to each edge: whole bins, and a part of one.
    latest = np.maximum(np.searchsorted(time_s, edges_s, side="right") - 1, 0)
    into_latest_s = np.clip(edges_s - time_s[latest], 0, step_s)
    sampled_s = np.diff(latest * step_s + into_latest_s)
    cpu_before = np.cumsum(cpu_pct) - cpu_pct
    area = np.diff(cpu_before[latest] * step_s + cpu_pct[latest] * into_latest_s)

    means = np.divide(area, sampled_s, out=cpu_pct[latest[:-1]], where=sampled_s > 0)
    return means.clip(0, 100), int(np.count_nonzero(sampled_s == 0))


def check_span(series: Series, machine_id: str, start_s: int, end_s: int) -> None:
    """Raise unless the machine can be loaded over the span."""
    stretches = series.stretches(machine_id)
    spans = usable_spans(stretches)
    if np.any((spans[:, 0] <= start_s) & (end_s <= spans[:, 1])):
        return
    following = np.count_nonzero(spans[:, 0] <= start_s)
    if following == 0:
        missing = f"before {format_moment(stretches[0][0])}"
    elif following == len(stretches):
        missing = f"after {format_moment(stretches[-1][1])}"
    else:
        missing = f"from {format_span(stretches[following - 1][1], stretches[following][0])}"
    raise TraceError(
        f"machine {machine_id} has no samples {missing}, so it can't run from "
        f"{format_span(start_s, end_s)} (gaps of up to {format_duration(MAX_GAP_S)} are filled): "
        "choose another span or machine"
    )
