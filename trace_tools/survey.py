"""What a series holds, at a glance."""

from dataclasses import dataclass

import numpy as np

from trace_tools.errors import TraceError
from trace_tools.excerpt import measure
from trace_tools.machine import COVERAGE_BIN_S, MAX_GAP_S
from trace_tools.selection import IDLE_BELOW_PCT, choose
from trace_tools.series import Series

HOUR_S = 3_600


@dataclass(frozen=True)
class Survey:
    machines: int
    step_s: int
    start_s: int
    end_s: int
    mean_cpu_pct: float  # of all bins
    coverage: float  # the share of the machines' 5-minute bins that have a sample
    holes: list[tuple[int, int]]  # longer than 30 minutes, in which no machine has a sample
    machines_with_holes: int  # of their own, besides those
    idle_machines: list[str]
    busiest_hour_s: int | None  # its start; None where no busy machine has a whole hour
    busiest_hour_cpu_pct: float | None
    cores: float | None  # of all machines together, where the trace gives them


def survey(series: Series) -> Survey:
    profiles = list(series.profiles.values())
    stretches = np.array(sorted(each for profile in profiles for each in profile.stretches))
    reached = np.maximum.accumulate(stretches[:, 1])
    (before,) = np.nonzero(stretches[1:, 0] - reached[:-1] > MAX_GAP_S)
    holes = [(int(reached[row]), int(stretches[row + 1, 0])) for row in before]
    start_s, end_s = int(stretches[0, 0]), int(reached[-1])

    bin_s = max(series.step_s, COVERAGE_BIN_S)
    span_s = ((end_s - 1) // bin_s - start_s // bin_s + 1) * bin_s
    hole_starts = np.array([start for start, _ in holes])

    def has_own_hole(own: list[tuple[int, int]]) -> bool:
        shared_before = np.searchsorted(hole_starts, [start for start, _ in own])
        return bool((np.diff(shared_before) == 0).any())

    means, bins = zip(*((profile.mean_cpu_pct, profile.bins) for profile in profiles), strict=True)
    return Survey(
        len(profiles),
        series.step_s,
        start_s,
        end_s,
        float(np.average(means, weights=bins)),
        min(1.0, sum(profile.covered_s for profile in profiles) / (span_s * len(profiles))),
        holes,
        sum(has_own_hole(profile.stretches) for profile in profiles if profile.stretches[1:]),
        [profile.machine_id for profile in profiles if profile.mean_cpu_pct < IDLE_BELOW_PCT],
        *_busiest_hour(series),
        sum(series.cores.values()) or None,
    )


def _busiest_hour(series: Series) -> tuple[int | None, float | None]:
    try:
        choice = choose(series, machines=None, length_s=HOUR_S)
    except TraceError:
        return None, None
    return choice.start_s, measure(series, choice)[0]
