"""How one table's rows become tasks, or are skipped and why."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from trace_tools.arrays import text_to_arrow, to_numpy
from trace_tools.errors import TraceError
from trace_tools.job_table import DTYPES, gpus_fit
from trace_tools.jobs import requests, times
from trace_tools.jobs.joining import Lookup
from trace_tools.jobs.merging import ID, arrival_order
from trace_tools.jobs.options import JobOptions
from trace_tools.jobs.roles import ROLES
from trace_tools.tables.columns import Table
from trace_tools.tables.fields import Text
from trace_tools.tables.numerals import MISSING
from trace_tools.tables.plan import Plan
from trace_tools.tables.rows import Rows
from trace_tools.tables.times import TIME_LIMIT_S

MAX_CORES = 1_000_000
MAX_INSTANCES = 1_000_000_000
MAX_PRIORITY = 10**12
MAX_MEMORY_GIB = 10**8
Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Tasks:
    """Sorted by arrival. A column in `names` holds positions in its list there."""

    columns: Columns
    names: dict[str, list[str]]
    rounded_gpus: int


def plan_jobs(table: Table, options: JobOptions) -> Plan:
    """Settle a table's columns and units, or raise with the option that would."""
    plan = Plan(table, options, ROLES)
    if options.requests_only:
        for role in (*times.MOMENTS, *times.LENGTHS):
            plan.drop(role)
    else:
        times.find_times(plan)
    requests.read_requests(plan, options)
    if not options.requests_only:
        times.read_times(plan, options)
    plan.read_whole_numbers()
    order = ["layout", *options.roles, *ROLES]
    plan.said = {role: plan.said[role] for role in order if role in plan.said}
    return plan


@dataclass(frozen=True)
class Reading:
    plan: Plan
    options: JobOptions
    lookup: Lookup | None

    @np.errstate(invalid="ignore", over="ignore")
    def convert(self, rows: Rows) -> Tasks:
        """Return a block's tasks, and reject its other rows."""
        rows.numbers = {role: np.asarray(own, float) for role, own in rows.numbers.items()}
        if self.lookup:
            self.lookup.join(rows)
        for role in ("memory", "gpus"):
            if role in rows and np.any(unknown := rows[role] < 0):  # as logs write -1
                rows[role] = np.where(unknown, np.nan, rows[role])
        if "gpu_share" in rows:  # of each card, or of one where none is counted
            share, cards = rows.get("gpu_share", 0), rows.get("gpus", 0)
            rows["gpus"] = np.where(share <= 0, cards, np.maximum(1, np.ceil(cards)) * share)
            rows.reject("GPUs unreadable or too many", np.isnan(rows["gpus"]))
        cores, gpus = rows.get("cpu", 0), rows.get("gpus", 0)
        if not (self.plan.layout and self.plan.layout.zero_cpu):
            rows.leave_out("no CPU request", (cores == 0) & ~(gpus > 0))
        columns = self._times(rows) | {"cores": cores} | self._requests(rows, cores, gpus)
        texts = {role: rows.texts[role] for role in ("site", "gpu_models") if role in rows.texts}
        columns |= {role: text.codes for role, text in texts.items()}
        if "id" in rows.keys:
            columns[ID] = rows.keys["id"]

        good = np.arange(rows.count)[rows.good]
        good = good[arrival_order(columns["arrival_s"][good])]
        records = {
            name: np.asarray(column.take(good), DTYPES.get(name, "<u8"))
            for name, column in columns.items()
        }
        names = {str(role): text.names.to_pylist() for role, text in texts.items()}
        rounded = np.count_nonzero(~gpus_fit(gpus[good])) if "gpus" in rows else 0
        return Tasks(records, names, int(rounded))

    def _times(self, rows: Rows) -> Columns:
        if self.options.requests_only:
            return dict.fromkeys(("arrival_s", "duration_s"), np.zeros(rows.count))
        arrival_s = rows["arrival"]
        after_wait_s = arrival_s + rows.get("wait", 0) if "wait" in rows else arrival_s
        start_s = rows.numbers.get("start", after_wait_s)
        rows.leave_out("no end or duration", rows.empty("end" if "end" in rows else "duration"))
        # Float noise must not push a whole minute into the next tick.
        duration_s = np.round(rows["end"] - start_s if "end" in rows else rows["duration"], 6)
        rows.reject("arrival missing or unreadable", np.isnan(arrival_s))
        rows.reject("arrival negative or too large", (arrival_s < 0) | (arrival_s >= TIME_LIMIT_S))
        rows.reject("start missing or before the arrival", ~(start_s >= arrival_s))
        rows.reject("end or duration unreadable or too large", ~(duration_s < TIME_LIMIT_S))
        rows.reject("ends before it starts", duration_s < 0)
        columns = {"arrival_s": arrival_s, "duration_s": duration_s}
        if "estimate" in rows:  # such as UNLIMITED, or -1, is none
            known = (rows["estimate"] > 0) & (rows["estimate"] < TIME_LIMIT_S)
            columns["estimate_s"] = np.where(known, rows["estimate"], np.nan)
        if role := next((role for role in ("deadline", "due_in") if role in rows), None):
            deadline_s = rows[role] + (arrival_s if role == "due_in" else 0)
            rows.reject(
                "deadline unreadable", ~(np.abs(deadline_s) < TIME_LIMIT_S) & ~rows.empty(role)
            )
            columns["deadline_s"] = np.where(rows[role] > 0, deadline_s, np.nan)
        return columns

    def _requests(self, rows: Rows, cores: np.ndarray, gpus: np.ndarray) -> Columns:
        instances = rows["instances"] if "instances" in rows else np.ones(rows.count)
        columns = {"instances": instances}
        rows.reject("CPU unreadable, negative or too large", ~_within(cores, MAX_CORES))
        whole = (instances >= 1) & (instances <= MAX_INSTANCES) & (instances == np.rint(instances))
        rows.reject("instances missing or not a whole number from 1", ~whole)
        if "gpus" in rows:
            rows.reject("GPUs unreadable or too many", ~_within(gpus, MAX_CORES))
            cards = np.where(gpus < 1, gpus, np.ceil(gpus))
            columns["gpus"] = np.where(rows.empty("gpus"), np.nan, cards)
        if "memory" in rows:
            per_core = requests.per(self.plan, "memory") in ("cpu", "core")
            columns["memory_gib"] = rows["memory"] * (cores if per_core else 1)
            fits = _within(columns["memory_gib"], MAX_MEMORY_GIB) | rows.empty("memory")
            rows.reject("memory unreadable or too large", ~fits)
        if "gang" in rows.texts:
            columns["gang"] = rows.texts["gang"].matching("(?i)^(true|t|yes|y|1|1[.]0)$")
        elif "gang" in rows:
            columns["gang"] = rows["gang"]
        elif "instances" in rows and requests.per(self.plan, "cpu") in ("node", "host"):
            columns["gang"] = np.ones(rows.count, bool)
        if "priority" in rows.texts:
            rows["priority"] = self._ranks(rows.texts["priority"], rows)
        if "priority" in rows:
            columns["priority"] = rows["priority"]
            fits = _within(rows["priority"], MAX_PRIORITY)
            rows.reject("priority missing, negative or too large", ~fits)
        return columns

    def _ranks(self, classes: Text, rows: Rows) -> np.ndarray:
        """Return each row's place in the user's order, from 1."""
        order = text_to_arrow([name.lower() for name in self.options.priorities])
        ranks = to_numpy(pc.index_in(pc.utf8_lower(classes.names), order)) + 1.0
        used = np.unique(classes.codes[rows.good])
        for code in used[np.isnan(ranks[used])].tolist():
            if (name := classes.names[code].as_py()).lower() not in MISSING:
                raise TraceError(
                    f"{self.plan.shape.name} has the priority {name!r}: add it to --priorities"
                )
        return ranks[classes.codes]


def _within(values: np.ndarray, most: float) -> np.ndarray:
    return (values >= 0) & (values <= most)
