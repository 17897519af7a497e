"""The units of a table's durations and CPU requests, from their names and their values."""

import numpy as np

from trace_tools.errors import TraceError
from trace_tools.jobs.options import DURATION_UNITS, JobOptions
from trace_tools.tables.shape import Shape, words
from trace_tools.tables.times import named_unit

MILLI_WORDS = {"m", "milli", "millis", "millicores", "millicpu", "mcpu", "mcores"}
CORE_ENDINGS = ("cores", "core", "cpus", "vcpu", "procs", "processors")
# Under a name without a unit, a usual request above this could as well be percent or millicores.
PLAINLY_CORES = 16


def duration_unit(shape: Shape, column: int, time_unit: str, options: JobOptions) -> str:
    """Return the unit of the durations, beside arrivals in `time_unit` (s for dates)."""
    if unit := options.duration_unit or named_unit(shape, column):
        return unit
    if time_unit == "s" or (time_unit == options.time_unit and time_unit in DURATION_UNITS):
        return time_unit
    raise TraceError(
        f"{shape.name}: the times are in {time_unit}, but {shape.label(column)} names no unit: "
        f"pass --duration-unit with one of {', '.join(DURATION_UNITS)}"
    )


def cpu_unit(shape: Shape, column: int, values: np.ndarray, alibaba: bool) -> str:
    """Return the unit of the CPU column, whose sample rows hold `values`."""
    name = words(shape.names[column])
    if shape.says_percent(column):
        return "percent"
    if MILLI_WORDS.intersection(name):
        return "millicores"
    values = values[values > 0]
    usual = float(np.median(values)) if len(values) else None
    if alibaba:
        if usual is None or usual >= 5:  # less suggests that someone has divided by 100
            return "percent"
    elif any(word.endswith(CORE_ENDINGS) for word in name):
        if usual is None or usual < 50 or np.any(values % 5):  # not 50, 100, 250 and the like
            return "cores"
    elif usual is not None and usual <= PLAINLY_CORES:
        return "cores"
    seen = "the first values" if usual is None else f"values such as {usual:.4g}"
    raise TraceError(
        f"{shape.name}: {seen} in {shape.label(column)} could be cores, percent of a core or "
        "millicores: pass --cpu-unit cores, --cpu-unit percent or --cpu-unit millicores"
    )
