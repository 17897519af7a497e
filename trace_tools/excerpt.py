"""What a choice of machines and span holds: its figures, and its bins as a file of their own."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from trace_tools.atomic import atomic_output
from trace_tools.durations import format_span
from trace_tools.errors import TraceError
from trace_tools.machine import COVERAGE_BIN_S, Machine
from trace_tools.resample import tick_means
from trace_tools.selection import Choice
from trace_tools.series import Series
from trace_tools.series_file import write_series


def measure(series: Series, choice: Choice) -> tuple[float, float]:
    """Return the mean CPU, and the share of 5-minute bins that have a sample."""
    edges_s = np.append(np.arange(choice.start_s, choice.end_s, COVERAGE_BIN_S), choice.end_s)
    cpu_pct, empty = 0.0, 0
    for machine in series.load(choice.machine_ids):
        means, carried = tick_means(machine, series.step_s, edges_s)
        cpu_pct += float(np.average(means, weights=np.diff(edges_s)))
        empty += carried
    machines = len(choice.machine_ids)
    return cpu_pct / machines, 1 - empty / (machines * (len(edges_s) - 1))


def write_excerpt(
    path: Path,
    series: Series,
    choice: Choice,
    *,
    force: bool,
    progress: Callable[[float, float], None],
) -> None:
    """Write the bins that overlap the span, unfilled and on the trace's own clock."""

    def machines() -> Iterator[Machine]:
        for done, machine in enumerate(series.load(sorted(choice.machine_ids))):
            bounds_s = [choice.start_s - series.step_s + 1, choice.end_s]
            inside = slice(*np.searchsorted(machine.time_s, bounds_s))
            if inside.start == inside.stop:
                raise TraceError(
                    f"machine {machine.machine_id} has no sample from "
                    f"{format_span(choice.start_s, choice.end_s)}: choose a longer span"
                )
            progress(done, len(choice.machine_ids))
            memory_pct = None if machine.memory_pct is None else machine.memory_pct[inside]
            time_s, cpu_pct = machine.time_s[inside], machine.cpu_pct[inside]
            yield replace(machine, time_s=time_s, cpu_pct=cpu_pct, memory_pct=memory_pct)

    with atomic_output(path, force=force) as partial:
        write_series(
            partial,
            machines(),
            step_s=series.step_s,
            source=f"part of {series.source}",
            normalised=series.normalised,
        )
