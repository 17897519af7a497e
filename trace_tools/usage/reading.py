"""How one table's rows become samples, or are skipped and why."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trace_tools.arrays import text_to_arrow, to_numpy
from trace_tools.inputs import Table
from trace_tools.tables.fields import (
    TEXT,
    NumberField,
    date_field,
    distinct_names,
    missing,
    number_field,
)
from trace_tools.tables.reader import Cells
from trace_tools.tables.shape import Shape
from trace_tools.tables.times import TIME_LIMIT_S, TimeField, time_unit
from trace_tools.usage import units, wide
from trace_tools.usage.binning import SAMPLE, Samples
from trace_tools.usage.columns import Columns, find_columns
from trace_tools.usage.facts import distinct_pairs
from trace_tools.usage.options import CPU_UNITS, ReadOptions

INVALID_MARKERS = (-1, 101)
NO_CPU = "no CPU value"
MARKED_INVALID = "CPU marked invalid (-1 or 101)"


@dataclass(frozen=True)
class Reading:
    """The columns and units of one table.

    Without a machine column, `ids` are its machines: the file's name, or those in its header.
    """

    columns: Columns
    ids: list[str]
    time: TimeField
    cpu: NumberField
    cpu_unit: str
    cores_decimal: str

    @property
    def types(self) -> dict[int, pa.DataType]:
        names = [c for c in (self.columns.machine, *self.columns.facts.values()) if c is not None]
        machines = dict.fromkeys(self.columns.wide, self.cpu.types[self.cpu.column])
        return dict.fromkeys(names, TEXT) | self.time.types | self.cpu.types | machines

    @property
    def rows_a_line(self) -> int:
        return len(self.columns.wide) or 1

    def describe(self, shape: Shape) -> dict[str, str]:
        machine = self.columns.machine
        said = {
            "machine": "the file's name" if machine is None else shape.label(machine),
            "time": self.time.describe(shape),
            "cpu": f"{shape.label(self.cpu.column)}, as {self.cpu_unit}",
        }
        if self.columns.wide:
            said["machine"] = "the header's names; each of their cells counts as a row"
            said["cpu"] = f"{len(self.ids):,} columns from {said['cpu']}"
        return said | {role: shape.label(column) for role, column in self.columns.facts.items()}

    def convert(self, cells: Cells) -> tuple[Samples, dict[str, np.ndarray]]:
        """Return the samples in a block, and its other rows by reason. The first reason counts."""
        time_s = self.time.read(cells)
        ids, machine = self._machines(cells, len(time_s))
        if self.columns.wide:
            time_s = np.tile(time_s, len(ids))
            cells = {self.cpu.column: pa.concat_arrays([cells[c] for c in self.columns.wide])}
        cpu, scale = self.cpu.read(cells), CPU_UNITS[self.cpu_unit]
        no_id = to_numpy(pc.binary_length(ids)) == 0
        totals = to_numpy(pc.match_substring_regex(ids, wide.TOTALS).cast(pa.uint8())) > 0
        time_fits = (time_s >= 0) & (time_s < TIME_LIMIT_S)
        cpu_fits = (cpu >= 0) & (cpu <= 100 / scale)

        good, faults = time_fits & cpu_fits, {}
        if no_id.any() or totals.any() or not good.all():
            good &= ~(no_id | totals)[machine]
            faults = {
                "no machine id": no_id[machine],
                "a row of totals": totals[machine],
                "time missing or unreadable": np.isnan(time_s),
                "time negative or too large": ~time_fits,
                NO_CPU: missing(cells[self.cpu.column]),
                "CPU unreadable": np.isnan(cpu),
                MARKED_INVALID: np.isin(cpu, INVALID_MARKERS),
                "CPU outside 0 to 100%": ~cpu_fits,
            }
            machine, time_s, cpu = machine[good], time_s[good], cpu[good]
        values = np.empty(len(cpu), SAMPLE)
        values["time_s"], values["cpu_pct"] = time_s, cpu if scale == 1 else cpu * scale
        facts = {}
        for role, column in self.columns.facts.items():
            texts, text = distinct_names(cells[column])
            facts[role] = distinct_pairs(ids, machine, texts, text[good])
        return Samples(ids, machine, values, facts), faults

    def _machines(self, cells: Cells, lines: int) -> tuple[pa.Array, np.ndarray]:
        if self.columns.machine is None:
            return text_to_arrow(self.ids), np.arange(len(self.ids), dtype=np.int32).repeat(lines)
        return distinct_names(cells[self.columns.machine])


def plan_reading(table: Table, options: ReadOptions) -> Reading:
    """Settle a table's columns and units, or raise with the option that would."""
    shape = table.shape
    columns = find_columns(shape, table.layout, options.columns)
    if shape.kinds[columns.time] == "d":
        time = TimeField(date_field(shape, columns.time, options.date_order, columns.clock))
    else:
        counts = number_field(shape, columns.time, options.decimal_mark)
        official = columns.layout.time_unit if columns.layout else None
        unit = options.time_unit or time_unit(
            shape, columns.time, counts.sample(shape), official, columns.machine
        )
        time = TimeField(counts, unit)
    ids = [shape.names[column] for column in columns.wide]
    if columns.wide:
        shape = wide.stacked(shape, columns.wide)
    elif columns.machine is None:
        ids = [table.stem.encode(errors="backslashreplace").decode()]
    cpu = number_field(shape, columns.cpu, options.decimal_mark)
    cpu_unit = options.cpu_unit or units.cpu_unit(shape, columns, cpu.sample(shape))
    cores = (
        cpu if columns.cores is None else number_field(shape, columns.cores, options.decimal_mark)
    )
    return Reading(columns, ids, time, cpu, cpu_unit, cores.decimal)
