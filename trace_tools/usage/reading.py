"""How one table's rows become samples, or are skipped and why."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from trace_tools.arrays import text_to_arrow, to_numpy
from trace_tools.errors import TraceError
from trace_tools.tables import units
from trace_tools.tables.fields import Text, number_field
from trace_tools.tables.numerals import parse_numbers
from trace_tools.tables.plan import Plan
from trace_tools.tables.rows import Rows
from trace_tools.tables.times import TIME_LIMIT_S
from trace_tools.usage import labels, machines
from trace_tools.usage.binning import Samples, stored_type
from trace_tools.usage.facts import distinct_pairs

TOTALS = "a row of totals"
INVALID_MARKERS = (-1, 101)
MAX_SPREAD_BINS = 50_000_000  # of one block's periods


@dataclass(frozen=True)
class Reading:
    """`wide` has the machines' columns where each has its own, and `slots` the labels' roles."""

    plan: Plan
    wide: tuple[int, ...]
    slots: dict[str, int]
    step_s: int

    @cached_property
    def totals(self) -> str:
        return machines.totals(self.plan, self.wide)

    @property
    def cores_decimal(self) -> str:
        if "cores" not in self.plan.at:
            return "."
        shape, options = self.plan.shape, self.plan.options
        return number_field(shape, self.plan.at["cores"][0], options.decimal_mark).decimal

    @np.errstate(invalid="ignore", divide="ignore")
    def convert(self, rows: Rows) -> Samples:
        """Return the samples in a block, and reject its other rows."""
        layout, machine = self.plan.layout, self._machines(rows)
        time_s = rows.lines * float(layout.step_s) if layout and layout.step_s else rows["time"]
        if self.wide or "machine" in self.plan.at:  # a file may have any name
            for reason, pattern in (("no machine id", "^$"), (TOTALS, self.totals)):
                if to_numpy(pc.match_substring_regex(machine.names, pattern)).any():
                    reject = rows.leave_out if reason == TOTALS else rows.reject
                    reject(reason, machine.matching(pattern))
        if not _all_within(time_s, TIME_LIMIT_S - 1):
            rows.reject("time missing or unreadable", np.isnan(time_s))
            rows.reject("time negative or too large", ~((time_s >= 0) & (time_s < TIME_LIMIT_S)))
        if "duration" in rows:
            rows["end"] = time_s + rows["duration"]
        if "end" in rows:
            rows.reject(
                "ends before it starts, or too late",
                (rows["end"] < time_s) | (rows["end"] > TIME_LIMIT_S),
            )
        values = {"time_s": time_s, "cpu_pct": self._cpu_pct(rows)}
        if "memory" in rows or "memory_total" in rows:
            memory = (
                rows["memory"]
                if "memory" in rows
                else 100.0 * rows["memory_used"] / rows["memory_total"]
            )
            if not _all_within(memory, 100):
                memory = np.where((memory >= 0) & (memory <= 100), memory, np.nan)
            values["memory_pct"] = memory
        if self.slots:
            values["tag"] = labels.tags(rows, self.slots)

        good = rows.good
        codes, values = machine.codes[good], {name: own[good] for name, own in values.items()}
        facts = {
            role: distinct_pairs(machine.names, codes, text.names, text.codes[good])
            for role in ("site", "cores")
            if (text := rows.texts.get(role))
        }
        if "end" in rows:
            copies, time_s = self._spread(values["time_s"], rows["end"][good])
            codes, values = codes.repeat(copies), {n: v.repeat(copies) for n, v in values.items()}
            values["time_s"] = time_s
        typed = {
            name: own.astype(stored_type(name, own), copy=False) for name, own in values.items()
        }
        return Samples(machine.names, codes, typed, facts)

    def _machines(self, rows: Rows) -> Text:
        if not self.wide:
            return rows.texts["machine"]
        names = text_to_arrow([self.plan.shape.names[column] for column in self.wide])
        return Text(names, np.arange(len(names), dtype=np.int32).repeat(len(rows.lines)))

    def _cpu_pct(self, rows: Rows) -> np.ndarray:
        role = "cpu" if "cpu" in rows else "idle"
        share, unit = rows[role], self.plan.units[role]
        if unit in units.OF_CORES:
            cores = rows.texts["cores"]
            share = share / parse_numbers(cores.names, self.cores_decimal)[cores.codes]
        if not _all_within(share, 100):
            markers = np.multiply(INVALID_MARKERS, 100 if unit == "fraction" else 1)
            rows.leave_out("no CPU value", rows.empty(role))
            rows.reject("CPU unreadable", np.isnan(share))
            rows.leave_out("CPU marked invalid (-1 or 101)", np.isin(share, markers))
            rows.reject("CPU outside 0 to 100%", ~((share >= 0) & (share <= 100)))
        return share if role == "cpu" else 100 - share

    def _spread(self, start_s: np.ndarray, end_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return how many bins each period overlaps, and a time of the period in each of them."""
        first = start_s // self.step_s
        copies = np.fmax(1, np.ceil(end_s / self.step_s) - first).astype(np.int64)
        if copies.sum() > MAX_SPREAD_BINS:
            raise TraceError(
                f"{self.plan.shape.name} has periods that cover over {MAX_SPREAD_BINS:,} bins: "
                "pass a longer --step, or --columns end=@none to take each at its start"
            )
        later = np.arange(copies.sum()) - (copies.cumsum() - copies).repeat(copies)
        bin_s = (first.repeat(copies) + later) * self.step_s
        return copies, np.maximum(bin_s, start_s.repeat(copies))


def _all_within(values: np.ndarray, most: float) -> bool:
    return bool(values.min(initial=0) >= 0 and values.max(initial=0) <= most)
