"""An inventory: a table of machines, with their sizes, power and cost."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from os import PathLike, fspath
from typing import Any

import numpy as np

from trace_tools.errors import TraceError
from trace_tools.inputs import Inputs
from trace_tools.inventory_columns import FIELDS, InventoryOptions, plan_inventory
from trace_tools.machine import alike_note, site_key
from trace_tools.tables.numerals import MISSING
from trace_tools.tables.options import NONE, split_source
from trace_tools.tables.plan import Report
from trace_tools.tables.reader import MALFORMED, Skipped
from trace_tools.tables.roles import HIGHEST, LOWEST, TOTALS
from trace_tools.tables.rows import Rows

MAX_MACHINES = 10_000_000
MAX_CORES = 4_096


@dataclass(frozen=True, eq=False)
class Inventory:
    """One entry a machine, in the file's order. A column that the file lacks is None.

    Names are arrays of `str`, with "" for none. An empty power or cost is NaN.
    """

    cores: np.ndarray  # float64, > 0
    site: np.ndarray | None = None
    machine: np.ndarray | None = None  # a row with a count gives NAME-1, NAME-2 and so on
    type: np.ndarray | None = None
    memory_gib: np.ndarray | None = None  # float64, > 0
    gpus: np.ndarray | None = None  # int64, whole cards
    gpu_model: np.ndarray | None = None  # "" where there is no GPU
    idle_w: np.ndarray | None = None
    peak_w: np.ndarray | None = None
    gpu_w: np.ndarray | None = None  # of one busy card
    cost: np.ndarray | None = None  # a year
    offers: "Inventory | None" = None  # an entry for each row with a count of 0
    report: Report = field(default_factory=Report, repr=False)

    def __len__(self) -> int:
        return len(self.cores)


def read_inventory(source: str | PathLike[str], **settings: Any) -> Inventory:
    """Read a file or a folder, whose name may be followed by options as in `--columns cores=4`.

    A row that can't be used is an error, since a fleet without it would be another fleet.
    """
    path, _, typed = split_source(fspath(source))
    if not path.exists():
        raise TraceError(f"there is no file {path}")
    options = InventoryOptions.typed(typed | settings)
    inputs = Inputs([path], "inventory", options)
    report, parts = Report(inputs.passed_over), list[dict[str, np.ndarray]]()
    with closing(inputs.tables()) as tables:
        for table in tables:
            plan = plan_inventory(table, options)
            parts += plan.read(_machines, report)
            for reason, lost in report.rows.skipped.items():
                if reason == MALFORMED or reason.endswith(" out of range"):
                    raise TraceError(
                        f"{lost.table}, line {lost.line:,}: {reason} in {lost.text!r}: correct it"
                    )
    if not report.rows.used:
        raise TraceError(f"there is no machine in {inputs.name}: {report.rows.reasons}")
    if len({frozenset(part) for part in parts}) > 1:
        raise TraceError(f"the tables in {inputs.name} have different columns: make them alike")
    columns = {role: np.concatenate([part[role] for part in parts]) for role in parts[0]}
    _note_alike(columns, report)
    each = _expanded(_once_each(columns, report, inputs.name), inputs.name)
    fields: dict[str, Any] = {FIELDS[role]: own for role, own in each.items()}
    if np.any(offered := columns.get("count", 1) == 0):
        listed: dict[str, Any] = {FIELDS[role]: columns[role][offered] for role in each}
        fields["offers"] = Inventory(**listed)
    return Inventory(**fields, report=report)


def _machines(rows: Rows) -> dict[str, np.ndarray]:
    names = {}
    for role in rows.texts.keys() & FIELDS.keys():
        text = rows.texts[role]
        cells = ["" if n.lower() in MISSING and n != "NA" else n for n in text.names.to_pylist()]
        names[role] = np.array(cells, object)[text.codes]
        if role != "gpu_model" and role in rows.cells:  # a file may have any name
            rows.leave_out("a row of totals", text.matching(TOTALS))
    _leave_out_extremes(rows)
    numbers = {role: rows[role] for role in (*FIELDS, "count") if role in rows}
    numbers |= {
        role: rows.get(role, usual) for role, usual in (("gpus", 0), ("count", 1)) if role in rows
    }
    for role, values in numbers.items():
        fits = (values >= 0) & np.isfinite(values)
        if role in ("cores", "memory"):
            fits &= (values > 0) & (values <= (MAX_CORES if role == "cores" else np.inf))
        elif role in ("gpus", "count"):
            fits &= (values == np.rint(values)) & (values <= MAX_MACHINES)
        else:
            fits |= rows.empty(role)
        rows.reject(f"{role} missing, unreadable or out of range", ~fits)
    good = rows.good
    columns = {role: values[good] for role, values in (names | numbers).items()}
    if "gpus" in columns:
        columns["gpus"] = columns["gpus"].astype(np.int64)
        if "gpu_model" in columns:
            columns["gpu_model"][columns["gpus"] == 0] = ""
    return columns


def _leave_out_extremes(rows: Rows) -> None:
    """A row named `Max` is no machine if it ends the table and repeats the most cores above it."""
    labels = [
        rows.texts[r] for r in ("site", "machine", "type") if r in rows.texts and r in rows.cells
    ]
    highest, lowest = (
        np.any([np.zeros(rows.count, bool), *(text.matching(pattern) for text in labels)], axis=0)
        for pattern in (HIGHEST, LOWEST)
    )
    plain = np.zeros(rows.count, bool)
    plain[rows.good] = True
    plain &= ~(highest | lowest) & np.isfinite(rows["cores"])
    if plain.sum() > 1:
        cores, below = rows["cores"], np.arange(rows.count) > np.flatnonzero(plain)[-1]
        repeats = highest & (cores == cores[plain].max()) | lowest & (cores == cores[plain].min())
        rows.leave_out("a row of totals", below & repeats)


def _note_alike(columns: Mapping[str, np.ndarray], report: Report) -> None:
    spellings: dict[str, str] = {}
    for name in filter(None, columns.get("machine", ())):
        if (other := spellings.setdefault(site_key(name), name)) != name:
            report.note(alike_note(other, name))
            return


def _once_each(
    columns: Mapping[str, np.ndarray], report: Report, source: str
) -> Mapping[str, np.ndarray]:
    """Count a named machine once, however often it is listed."""
    if "machine" not in columns or np.any(columns.get("count", 1) != 1):
        return columns
    *names, last = columns["machine"]
    if names[1:] and all(names) and not last and 2 * columns["cores"][-1] == columns["cores"].sum():
        report.rows.used -= 1
        report.rows.skipped.setdefault("a row of totals", Skipped(0)).rows += 1
        columns = {role: own[:-1] for role, own in columns.items()}
    first: dict[tuple[str, str], str] = {}
    kept = []
    sites = columns.get("site", [""] * len(columns["machine"]))
    entries = map(repr, zip(*(own.tolist() for own in columns.values()), strict=True))
    for row, (site, machine, entry) in enumerate(
        zip(sites, columns["machine"], entries, strict=True)
    ):
        if not machine or (site, machine) not in first:
            first[site, machine] = entry
            kept.append(row)
        elif first[site, machine] != entry:
            raise TraceError(
                f"{source} lists machine {machine!r} twice, with different values: keep one row, "
                f"or pass --columns machine={NONE} if each row is a machine"
            )
    if repeats := len(sites) - len(kept):
        report.rows.used -= repeats
        report.rows.skipped["a repeat of another row's machine"] = Skipped(repeats)
    return {role: own[kept] for role, own in columns.items()}


def _expanded(columns: Mapping[str, np.ndarray], source: str) -> Mapping[str, np.ndarray]:
    if "count" not in columns:
        return columns
    counts = columns["count"].astype(np.int64)
    if not 1 <= counts.sum() <= MAX_MACHINES:
        raise TraceError(f"{source} counts {counts.sum():,} machines: give 1 to {MAX_MACHINES:,}")
    each = {role: own.repeat(counts) for role, own in columns.items() if role != "count"}
    if "machine" in each:
        names = [
            f"{name}-{number + 1}" if name and count > 1 else name
            for name, count in zip(columns["machine"], counts.tolist(), strict=True)
            for number in range(count)
        ]
        each["machine"] = np.array(names, object)
    return each
