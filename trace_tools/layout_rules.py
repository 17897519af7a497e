"""What a known layout's rows mean, beyond their names and units. Each rule changes one block."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trace_tools.arrays import to_numpy
from trace_tools.tables.dates import parse_elapsed
from trace_tools.tables.fields import TEXT, Text
from trace_tools.tables.numerals import parse_numbers, parse_suffixed
from trace_tools.tables.rows import Rows
from trace_tools.tables.units import MEMORY

DLRM_WINDOW_END_S = 2_677_541
SLURM_COUNTS = {"k": 1_024}
SLURM_PER_CPU_GIB = 2**31 / 1_024  # Slurm's flag for memory a CPU, which ReqMem shows as MiB
GPU_OF_A_MODEL = "(?:gres/)?gpu:([^=:,]*[a-zA-Z][^=:,]*)"
GOOGLE_SUBMIT, GOOGLE_SCHEDULE, GOOGLE_LAST_END = 0, 1, 6


def only_runs(rows: Rows) -> None:
    """A log that records cancelled and pending jobs gives them no time."""
    if "duration" in rows:
        rows.leave_out("never ran", rows.get("duration", 0) <= 0)
    elif "end" in rows:
        start = "start" if "start" in rows else "arrival"
        rows.leave_out("never ran", rows.empty(start) | (rows["end"] == rows[start]))


def zero_is_no_end(rows: Rows) -> None:
    if "end" in rows:
        end_s = np.nan_to_num(rows.get("end", 0), nan=np.inf)  # junk stays apart from no end
        rows["end"] = np.where(end_s == 0, np.nan, end_s)


def instance_runs(rows: Rows) -> None:
    """An instance that waits has 0 for its times, and one that still runs has 0 for its end."""
    zero_is_no_end(rows)
    if "arrival" in rows:
        rows.leave_out("started before the trace, or never", rows.get("arrival", 0) <= 0)


def swf(rows: Rows) -> None:
    only_runs(rows)
    rows["cpu"] = np.where(rows["cpu"] < 0, rows.get("asked_cpu", 0), rows["cpu"]).clip(min=0)
    rows["gang"] = np.ones(rows.count, bool)
    if "memory" in rows:
        rows["memory"] = np.where(rows["memory"] > 0, rows["memory"] * rows["cpu"], np.nan)
    if "estimate" in rows and "duration" in rows and np.any(rows["estimate"] > 0):
        rows["estimate"] = np.fmax(rows["estimate"], rows["duration"])


def slurm(rows: Rows) -> None:
    """A job is a gang with an instance on each node, unless its cards don't divide among them."""
    if "step" in rows.texts:
        rows.leave_out("a step of a job", rows.texts["step"].matching(r"\."))
    for role in ("duration", "estimate"):  # which Slurm may write as MM:SS
        if role in rows and rows.cells[role].type == TEXT:
            cells = Text.of(rows.cells[role])
            padded = pc.replace_substring_regex(cells.names, r"^(\d\d:\d\d)$", r"0:\1")
            rows.numbers[role] = _first(rows[role], parse_elapsed(padded)[cells.codes])
    only_runs(rows)
    cpu = rows["cpu"] if "cpu" in rows else _tres(rows, "cpu", SLURM_COUNTS)
    nodes = rows["nodes"] if "nodes" in rows else _tres(rows, "node", SLURM_COUNTS)
    nodes = np.where(nodes >= 1, nodes, 1)
    totals = {
        "cpu": cpu,
        "memory": _tres(rows, "mem", MEMORY.suffixes),
        "gpus": _tres_gpus(rows),
    }
    if "asked_memory" in rows.texts:
        totals["memory"] = _first(
            totals["memory"], _req_mem(rows.texts["asked_memory"], cpu, nodes)
        )
    totals |= {role: rows[role] for role in totals if role in rows}
    if "instances" not in rows:
        rows["instances"] = np.where(totals["gpus"] % nodes > 0, 1, nodes)
        totals = {role: total / rows["instances"] for role, total in totals.items()}
    rows.numbers |= totals | {"gang": np.ones(rows.count, bool)}
    if (asked := rows.texts.get("asked_tres")) and "gpu_models" not in rows.texts:
        models = pc.replace_substring_regex(asked.names, f"{GPU_OF_A_MODEL}[^,]*,?|[^,]*,?", r"\1|")
        models = pc.utf8_trim(pc.replace_substring_regex(models, r"\|+", "|"), "|")
        rows.texts["gpu_models"] = Text(models, asked.codes)


def _first(values: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), otherwise, values)


def _extract(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.extract_regex(texts, pattern).flatten()[0].fill_null("")


def _tres(rows: Rows, name: str, suffixes: Mapping[str, float]) -> np.ndarray:
    """Return one resource from `cpu=8,mem=62.5G,gres/gpu=2`, as given or else as asked for."""
    values = np.full(rows.count, np.nan)
    for text in filter(None, map(rows.texts.get, ("tres", "asked_tres"))):
        cells = _extract(text.names, f"(?:^|[,/]){name}[=:](?P<value>[0-9.]+[A-Za-z]?)(?:,|$)")
        bare = parse_numbers(cells, ".") * suffixes.get("m", 1)  # memory is in MiB
        values = _first(values, _first(bare, parse_suffixed(cells, ".", suffixes))[text.codes])
    return values


def _tres_gpus(rows: Rows) -> np.ndarray:
    """Return the total of GPUs, or else the sum of `gres/gpu:a100=2,gres/gpu:v100=1`."""
    gpus = _tres(rows, "gpu", {})
    for text in filter(None, map(rows.texts.get, ("tres", "asked_tres"))):
        entries = pc.split_pattern(text.names, ",")
        counts = pc.replace_substring_regex(
            entries.flatten(), f"^{GPU_OF_A_MODEL}[=:]([0-9]+)$|^.+", r"\2"
        )
        owners = to_numpy(pc.list_parent_indices(entries))
        sums = np.bincount(owners, np.nan_to_num(parse_numbers(counts, ".")), len(entries))
        gpus = _first(gpus, np.where(sums > 0, sums, np.nan)[text.codes])
    return gpus


def _req_mem(text: Text, cpu: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Return a job's memory from `16G`, or from `4000Mc` for each CPU and `8Gn` for each node."""
    amount = parse_suffixed(pc.utf8_rtrim(text.names, "cn"), ".", MEMORY.suffixes)[text.codes]
    per_cpu = text.matching("c$") | (amount >= SLURM_PER_CPU_GIB)
    return amount % SLURM_PER_CPU_GIB * np.select([per_cpu, text.matching("n$")], [cpu, nodes], 1)


def azure_vms(rows: Rows) -> None:
    """The 2019 table gives its largest sizes as `>24` and `>64`, which count as those bounds."""
    only_runs(rows)
    for role in ("cpu", "memory"):
        if role in rows and rows.cells[role].type == TEXT:
            cells = Text.of(rows.cells[role])
            bounds = parse_numbers(_extract(cells.names, "^>(?P<value>.*)"), ".")
            rows.numbers[role] = _first(rows[role], bounds[cells.codes])


def dlrm(rows: Rows) -> None:
    """An empty time lies outside the trace's window, so the instance is cut to the window."""
    if "arrival" in rows:
        rows["arrival"] = rows.get("arrival", 0)
    if "start" in rows:
        rows["start"] = np.where(rows.empty("start"), rows["arrival"], rows["start"])
    if "end" in rows:
        rows["end"] = rows.get("end", DLRM_WINDOW_END_S)


def google_runs(rows: Rows) -> None:
    """Make a run of each event that ends one. Events that may yet lead to a run are carried on."""
    if "arrival" not in rows:
        rows.leave_out("an event that is no submission", rows["event"] != GOOGLE_SUBMIT)
        return
    (own,) = np.nonzero(rows["event"] <= GOOGLE_LAST_END)
    asked = [role for role in ("cpu", "priority") if role in rows]
    new = {role: rows[role][own] for role in ("event", "arrival", *asked)}
    new |= {"key": rows.keys["key"][own], "row": own}
    events = {name: np.append(rows.carried.get(name, v[:0]), v) for name, v in new.items()}
    order = np.argsort(events["key"], kind="stable")
    events = {name: values[order] for name, values in events.items()}
    kind, time_s, key = events["event"], events["arrival"], events["key"]

    def follows(event: int) -> np.ndarray:
        return np.append(False, (key[1:] == key[:-1]) & (kind[:-1] == event))[: len(key)]

    submitted = follows(GOOGLE_SUBMIT) & (kind == GOOGLE_SCHEDULE)
    (ends,) = np.nonzero(follows(GOOGLE_SCHEDULE) & (kind > GOOGLE_SCHEDULE))
    starts = ends - 1
    run = {role: events[role][starts] for role in asked}
    run |= {"arrival": time_s[starts - submitted[starts]], "start": time_s[starts]}
    for role, values in (run | {"end": time_s[ends]}).items():
        rows[role] = np.full(rows.count, np.nan)
        rows[role][events["row"][ends]] = values
    rows.leave_out("an event that ends no run", np.isnan(rows["end"]))
    rows.leave_out("ends a run that began before the trace", rows["start"] == 0)
    only_runs(rows)

    unended = np.append(key[1:] != key[:-1], True)[: len(key)] & (kind <= GOOGLE_SCHEDULE)
    unended[:-1] |= (unended & submitted)[1:]
    rows.carried |= {name: values[unended] for name, values in events.items()}


def machines_at_the_start(rows: Rows) -> None:
    rows.leave_out("an event after time 0", rows["time"] > 0)


def machines_added(rows: Rows) -> None:
    rows.leave_out("an event that adds no machine", ~rows.texts["event"].matching("(?i)^add$"))
