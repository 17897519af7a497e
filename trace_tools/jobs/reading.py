"""How one table's rows become tasks, or are skipped and why."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from trace_tools.errors import TraceError
from trace_tools.inputs import Table
from trace_tools.job_table import DTYPES
from trace_tools.jobs import units
from trace_tools.jobs.columns import TIMES, Columns, find_columns
from trace_tools.jobs.merging import arrival_order
from trace_tools.jobs.options import CPU_UNITS, JobOptions
from trace_tools.tables.fields import (
    TEXT,
    ElapsedField,
    NumberField,
    date_field,
    distinct_names,
    missing,
    number_field,
)
from trace_tools.tables.options import TIME_UNITS
from trace_tools.tables.reader import Cells
from trace_tools.tables.shape import Shape
from trace_tools.tables.times import TIME_LIMIT_S, TimeField, named_unit, stated_unit, time_unit

MAX_CORES = 1_000_000
MAX_INSTANCES = 1_000_000_000
MAX_PRIORITY = 10**12
NO_CPU = "no CPU request"
NO_END = "no end or duration"


@dataclass(frozen=True)
class Tasks:
    """Records sorted by arrival, whose `site` is a position in `site_names`."""

    records: np.ndarray
    site_names: list[str]


@dataclass(frozen=True)
class Reading:
    """The columns and units of one table. Each role but the site is in `times` or in `numbers`."""

    times: Mapping[str, TimeField]
    numbers: Mapping[str, NumberField | ElapsedField]
    cpu_unit: str
    duration_unit: str
    columns: Columns

    @property
    def types(self) -> dict[int, pa.DataType]:
        owns = [field.types for field in self.times.values()]
        owns += [field.types for field in self.numbers.values()]
        if "site" in self.columns.at:
            owns.append({self.columns.at["site"]: TEXT})
        return {column: kind for own in owns for column, kind in own.items()}

    def describe(self, shape: Shape) -> dict[str, str]:
        said = {role: field.describe(shape) for role, field in self.times.items()}
        said |= {role: shape.label(field.column) for role, field in self.numbers.items()}
        if duration := self.numbers.get("duration"):
            elapsed = isinstance(duration, ElapsedField)
            said["duration"] += ", as H:MM:SS" if elapsed else f", in {self.duration_unit}"
        said["cpu"] += f", in {self.cpu_unit} ({CPU_UNITS[self.cpu_unit]} = one core) an instance"
        said.setdefault("instances", "no column, so one a task")
        if "site" in self.columns.at:
            said["site"] = shape.label(self.columns.at["site"])
        return said

    @np.errstate(invalid="ignore", over="ignore")
    def convert(self, cells: Cells) -> tuple[Tasks, dict[str, np.ndarray]]:
        """Return a block's tasks, and its other rows by the first reason that fits."""
        times = {role: field.read(cells) for role, field in self.times.items()}
        numbers = {role: field.read(cells) for role, field in self.numbers.items()}
        arrival_s, cores = times["arrival"], numbers["cpu"] / CPU_UNITS[self.cpu_unit]
        instances = numbers.get("instances", np.ones(len(cores)))
        no_end = missing(cells[self.columns.at["end" if "end" in times else "duration"]])
        if "end" in times:
            start_s = times.get("start", arrival_s)
            duration_s = times["end"] - start_s
            no_end |= (times["end"] == 0) & self.columns.alibaba
        else:
            start_s, (seconds_in_one, ones_in_a_second, _) = (
                arrival_s,
                TIME_UNITS[self.duration_unit],
            )
            duration_s = numbers["duration"] * seconds_in_one / ones_in_a_second
        # Float noise must not push a whole minute into the next tick.
        duration_s = np.round(duration_s, 6)

        faults = {
            NO_CPU: missing(cells[self.columns.at["cpu"]]) | (cores == 0),
            NO_END: no_end,
            "arrival missing or unreadable": np.isnan(arrival_s),
            "arrival negative or too large": (arrival_s < 0) | (arrival_s >= TIME_LIMIT_S),
            "start missing or before the arrival": ~(start_s >= arrival_s),
            "end or duration unreadable or too large": ~(duration_s < TIME_LIMIT_S),
            "ends before it starts": duration_s < 0,
            "CPU unreadable, negative or too large": ~((cores > 0) & (cores <= MAX_CORES)),
            "instances missing or not a whole number from 1": ~(
                (instances >= 1) & (instances <= MAX_INSTANCES) & (instances == np.rint(instances))
            ),
        }
        values = {
            "arrival_s": arrival_s,
            "duration_s": duration_s,
            "cores": cores,
            "instances": instances,
        }
        if (priority := numbers.get("priority")) is not None:
            values["priority"] = priority
            fits = (priority >= 0) & (priority <= MAX_PRIORITY)
            faults["priority missing, negative or too large"] = ~fits
        site_names, values["site"] = self._sites(cells, len(cores))
        good = np.flatnonzero(~np.logical_or.reduce(list(faults.values())))
        good = good[arrival_order(arrival_s[good])]
        tasks = np.empty(len(good), [(name, DTYPES[name]) for name in values])
        for name, column in values.items():
            tasks[name] = column[good]
        return Tasks(tasks, site_names), faults

    def _sites(self, cells: Cells, rows: int) -> tuple[list[str], np.ndarray]:
        if "site" not in self.columns.at:
            return [""], np.zeros(rows, np.int32)
        names, site = distinct_names(cells[self.columns.at["site"]])
        return names.to_pylist(), site


def plan_reading(table: Table, options: JobOptions) -> Reading:
    """Settle a table's columns and units, or raise with the option that would."""
    shape = table.shape
    columns = find_columns(shape, table.layout, options.columns)
    times = _time_fields(shape, columns, options)
    numbers: dict[str, NumberField | ElapsedField] = {
        role: ElapsedField(column)
        if shape.kinds[column] == "t"
        else number_field(shape, column, options.decimal_mark)
        for role, column in columns.at.items()
        if role not in (*TIMES, "site")
    }
    duration, duration_unit = numbers.get("duration"), "s"
    if isinstance(duration, NumberField):
        duration_unit = units.duration_unit(shape, duration.column, times["arrival"].unit, options)
    cpu = number_field(shape, columns.at["cpu"], options.decimal_mark)
    cpu_unit = options.cpu_unit or units.cpu_unit(
        shape, cpu.column, cpu.sample(shape), columns.alibaba
    )
    return Reading(times, numbers, cpu_unit, duration_unit, columns)


def _time_fields(shape: Shape, columns: Columns, options: JobOptions) -> dict[str, TimeField]:
    at = {role: column for role, column in columns.at.items() if role in TIMES}
    kinds = {shape.kinds[column] for column in at.values()}
    if {"d", "n"} <= kinds:
        raise TraceError(
            f"{shape.name}: {' and '.join(map(shape.label, at.values()))} mix dates and numbers: "
            "write them alike, or pass --columns duration=NAME"
        )
    if "d" in kinds:
        return {
            role: TimeField(date_field(shape, column, options.date_order, columns.clocks.get(role)))
            for role, column in at.items()
        }
    fields = {role: number_field(shape, own, options.decimal_mark) for role, own in at.items()}
    stated = {
        role: options.time_unit or stated_unit(shape, field.column, field.sample(shape))
        for role, field in fields.items()
    }
    unit = next(filter(None, stated.values()), "s" if columns.alibaba else None)
    if unit is None:
        arrivals = fields["arrival"].sample(shape)
        unit = time_unit(shape, at["arrival"], arrivals)
        beside = named_unit(shape, columns.at["duration"]) if "duration" in columns.at else None
        since_1970 = bool(np.any(arrivals >= 1e9))
        if beside not in (None, unit) and not since_1970:
            raise TraceError(
                f"{shape.name}: the durations are in {beside}, but {shape.label(at['arrival'])} "
                f"names no unit: pass --time-unit s or --time-unit {beside}"
            )
    return {role: TimeField(field, stated[role] or unit) for role, field in fields.items()}
