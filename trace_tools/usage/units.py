"""The unit of the CPU column, from its name and its values."""

import numpy as np

from trace_tools.errors import TraceError
from trace_tools.tables.shape import Shape, words
from trace_tools.usage.columns import Columns

FRACTION_WORDS = {"fraction", "frac", "ratio"}


def cpu_unit(shape: Shape, columns: Columns, values: np.ndarray) -> str:
    """Return the unit of the CPU column, whose sample rows hold `values`."""
    name = set(words(shape.names[columns.cpu]))
    if shape.says_percent(columns.cpu):
        return "percent"
    official = columns.layout.cpu_unit if columns.layout else None
    stated = "fraction" if name & FRACTION_WORDS else official
    values = values[(values > 0) & (values <= 100)]
    small = bool(np.mean(values <= 1) > 0.5 and np.mean(values < 2) > 0.99) if len(values) else None
    if stated and (small is None or small == (stated == "fraction")):
        return stated
    if stated == "percent" and np.all(values % 1 == 0):
        return stated  # an idle machine in whole percents
    if stated is None and small is False:
        return "percent"
    seen = f"values such as {np.median(values):.4g}" if len(values) else "the first values"
    raise TraceError(
        f"{shape.name}: {seen} in {shape.label(columns.cpu)} could be a fraction (1 = full) or "
        "percent (100 = full): pass --cpu-unit fraction or --cpu-unit percent"
    )
