"""Columns that may tell apart the rows of one machine and time, which must not be averaged then.

Each sample carries a tag with a few bits for each such column. Where samples coincide, the bits in
which their tags differ name the column.
"""

import re
import shlex

import numpy as np

from trace_tools.errors import TraceError
from trace_tools.tables.fields import mixed
from trace_tools.tables.options import FILE_NAME
from trace_tools.tables.plan import Plan
from trace_tools.tables.rows import Rows
from trace_tools.tables.shape import words
from trace_tools.tables.times import holds_days_only
from trace_tools.usage.options import ReadOptions

SLOTS, SLOT_BITS = 4, 16
MEASURE = re.compile(
    r"(?i)mem|ram|swap|disk|net|load|temp|power|watt|util|us(ag)?e|pct|percent|%|byte|read|write"
    r"|idle|sys|wait|steal|nice|hz|(?<!ac)count|rate|\bio|^(index|unnamed.*|)$"
)


def label_columns(plan: Plan, options: ReadOptions) -> list[int]:
    """Return the unused columns that hold names, or whole numbers that are no measurements."""
    shape, averaged = plan.shape, set(map(plan.shape.find, options.average))
    times = {tuple(row[c] for c in plan.at.get("time", ())) for row in shape.rows}
    several_times = len(times) > 1

    def is_label(column: int) -> bool:
        cells = shape.cells(column)
        if len(set(cells)) == len(shape.rows) and several_times:  # it numbers the rows
            return False
        if shape.kinds[column] != "n":
            return shape.kinds[column] == "t"
        numbered = all(re.fullmatch(r"-?\d+(\.0|(\.\d+){2,})?", cell) for cell in cells)
        name = words(shape.names[column])
        is_id = name[-1:] in (("id",), ("no",))
        return numbered and (is_id or not MEASURE.search(" ".join(name)))

    if plan.options.columns.get("machine") == FILE_NAME:  # which says that all rows are one's
        return []
    return [column for column in plan.free if column not in averaged and is_label(column)]


class Labels:
    """The label columns of all tables of an import, by their names."""

    def __init__(self) -> None:
        self._first: dict[str, tuple[Plan, int]] = {}

    def read(self, plan: Plan, columns: list[int]) -> dict[str, int]:
        """Add these columns to the plan, and return each one's slot by its role."""
        slots = {}
        for column in columns:
            name = plan.shape.spelt(column)
            self._first.setdefault(name, (plan, column))
            slots[plan.watch(column)] = list(self._first).index(name) % SLOTS
        return slots

    def doubt(self, machine_id: str, bits: int) -> TraceError:
        """Return the error for a machine whose coinciding samples differ in these bits."""
        differing = [
            (plan, column)
            for place, (plan, column) in enumerate(self._first.values())
            if bits >> (place % SLOTS * SLOT_BITS) & (2**SLOT_BITS - 1)
        ]
        plan, column = max(differing, key=lambda own: len(set(own[0].shape.cells(own[1]))) > 1)
        name, values = plan.shape.spelt(column), list(dict.fromkeys(plan.shape.cells(column)))
        telling = [
            value for value in values if re.search("(?i)idle|cpu|^(average|avg|mean)$", value)
        ]
        kept = next((value for value in telling if "idle" in value.lower()), None)
        where = f"{name}={kept or (telling or values or ['VALUE'])[0]}"
        cures = [
            f"{plan.paste(machine=(column, *plan.at.get('machine', ())))} if each is a machine",
            f"--where {shlex.quote(where)} to keep one kind",
            f"--average {shlex.quote(name)} for their mean",
        ]
        if re.search("(?i)cpu|core|processor|socket", name):
            cures.insert(0, cures.pop())
        elif telling:
            cures.insert(0, cures.pop(1))
        day = plan.at.get("time", ())
        if (
            len(day) == 1
            and holds_days_only(plan.shape, day[0])
            and plan.shape.kinds[column] == "n"
        ):
            cures.insert(0, f"{plan.paste(time=(*day, column))} if it is the hour")
        return plan.doubt(
            f"machine {machine_id!r} has several rows at one time, which "
            f"{plan.shape.label(column)} tells apart ({', '.join(values[:4])})",
            cures,
        )


def tags(rows: Rows, slots: dict[str, int]) -> np.ndarray:
    tag = np.zeros(rows.count, np.uint64)
    for role, slot in slots.items():
        tag ^= mixed(rows.keys[role]) >> (64 - SLOT_BITS) << (slot * SLOT_BITS)
    return tag
