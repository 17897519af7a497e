"""What each instance of a table's jobs asks for, and how many there are."""

import re
import shlex

import numpy as np

from trace_tools.jobs import roles
from trace_tools.jobs.options import JobOptions
from trace_tools.jobs.times import EXAMPLE
from trace_tools.tables import units
from trace_tools.tables.options import NONE
from trace_tools.tables.plan import Plan
from trace_tools.tables.times import middle

CORE_ENDINGS = ("cores", "core", "cpus", "vcpu", "procs", "processors", "ppn", "count", "num")
# Under a name without a unit, a usual request above this could as well be percent or millicores.
PLAINLY_CORES = 16
SIZES = ("cpu", "memory", "gpus")
WHOLE_JOB = re.compile(r"total|alloc|ncpus|procs|processors")
PART_NAMES = {"node": "node|host|machine", "host": "node|host|machine"}


def read_requests(plan: Plan, options: JobOptions) -> None:
    joined = plan.layout.join.roles if plan.layout and plan.layout.join else ()
    has_cpu = plan.find("cpu", needed=True) or "cpu" in joined
    has_cpu |= not plan.at.keys().isdisjoint(("tres", "asked_tres"))
    if not plan.find("gpus") and not has_cpu:
        raise plan.lacking("cpu", EXAMPLE, ", or name the GPUs with gpus=NAME")
    for role in ("memory", "instances", "gang", "site"):
        plan.find(role)
    if "gpus" in plan.at:
        plan.find("gpu_models")
    if "cpu" in plan.at:
        plan.read_number("cpu", _cpu_unit(plan))
    _read_memory(plan)
    if not plan.layout:
        _find_factor(plan)
    for role in ("gpus", "gpu_share", "instances", "nodes", "event"):
        if role in plan.at:
            plan.read_number(role, optional=True)
    for role in ("gpu_models", "gang", "site", "step", "tres", "asked_tres", "asked_memory"):
        plan.read_text(role)
    _read_priority(plan, options)
    if (
        "id" not in plan.at
        and "id" not in options.columns
        and (ids := plan.named(roles.ROLES["id"]))
    ):
        plan.at["id"] = (*ids, *plan.named(roles.PART))
    cells = plan.shape.cells(plan.at["id"][0]) if "id" in plan.at and not plan.layout else []
    if any(cell.endswith((".batch", ".extern")) for cell in cells):  # from Slurm, under other names
        plan.filters[plan.at["id"][0]] = "^[^.]*$", "a step of a job"
    if options.requests_only and "id" not in options.columns:
        plan.drop("id")  # without an arrival, a reused id can't be told from a repeat
    plan.read_key("id")
    if plan.layout and (plan.layout.join or plan.layout.in_order):
        plan.read_key("key")
    else:
        plan.drop("key")


def per(plan: Plan, role: str) -> str | None:
    """Return what the role's column is counted for, as `node` in `cores_per_node`."""
    name = "".join(plan.words(role)) if role in plan.at else ""
    found = re.search("per(node|host|task|instance|pod|worker|replica|cpu|core)", name)
    return "node" if name == "ppn" else found[1] if found else None


def _cpu_unit(plan: Plan) -> str:
    if unit := plan.stated_unit("cpu"):
        return unit
    values, official = plan.bare_numbers("cpu"), plan.official_unit("cpu")
    values = values[values > 0]
    usual = middle(values)
    # In percent, a usual request under 5 suggests that someone has divided by 100.
    if official and not (official == "percent" and 0 < usual < 5):
        return official
    plan.check_no_unknown_unit("cpu")
    cells = plan.shape.cells(plan.at["cpu"][0])
    if not official and (cells and (usual <= PLAINLY_CORES or any(c[-1] == "m" for c in cells))):
        return "cores"
    named = not official and any(word.endswith(CORE_ENDINGS) for word in plan.words("cpu"))
    if named and (usual < 50 or np.any(values % 5)):  # not 50, 100, 250 and the like
        return "cores"
    seen = f"values such as {usual:.4g}" if len(values) else "the first values"
    problem = f"{seen} in {plan.label('cpu')} could be cores, percent of a core or millicores"
    raise plan.doubt(problem, plan.unit_cures(units.CORES))


def _read_memory(plan: Plan) -> None:
    if "memory" not in plan.at:
        return
    if (
        plan.stated_unit("memory")
        or plan.official_unit("memory")
        or not plan.bare_numbers("memory").any()
    ):
        plan.read_number("memory", optional=True)
    elif "memory" in plan.options.columns:
        raise plan.doubt(f"{plan.label('memory')} names no unit", plan.unit_cures(units.MEMORY))
    else:
        plan.notes.append(
            f"Left out {plan.label('memory')}, which names no unit: to keep it, pass "
            f"--memory-unit with one of {', '.join(units.MEMORY.known)}."
        )
        plan.drop("memory")


def _find_factor(plan: Plan) -> None:
    """Take the nodes or tasks as instances where sizes are counted for each, or raise in doubt."""
    shape, given = plan.shape, plan.options.columns
    if "instances" in given:
        return
    factors = [
        column
        for column in plan.named(roles.FACTOR)
        if shape.kinds[column] == "n" and not set(shape.cells(column)) <= {"0", "1", "1.0"}
    ]
    parts = {role: per(plan, role) for role in SIZES if role in plan.at}
    parts = {role: part for role, part in parts.items() if part not in ("cpu", "core")}
    if not factors or not parts:
        return
    (first, part), *_ = parts.items()
    if len(set(parts.values())) == 1 and part and "instances" not in plan.at:
        wanted = PART_NAMES.get(part, part)
        own = [c for c in factors if re.search(wanted, shape.names[c].lower())]
        if len(own) == 1:
            plan.at["instances"] = (own[0],)
            return
    if not any(parts.values()) and WHOLE_JOB.search("".join(plan.words(first))):
        return
    sizes = " and ".join(map(plan.label, parts))
    others = {role: NONE for role, own in parts.items() if own != part}
    raise plan.doubt(
        f"{sizes} could be for the whole job, or for each of {shape.label(factors[0])}",
        [
            f"{plan.paste(instances=factors[0], **others)} if it is for each",
            f"{plan.paste(instances=plan.at.get('instances', NONE), **others)} if not",
        ],
    )


def _read_priority(plan: Plan, options: JobOptions) -> None:
    shape = plan.shape
    plan.find("priority", list(filter(shape.cells, plan.named(roles.ROLES["priority"]))))
    if options.priorities:
        numbers = "priority" in plan.at and shape.kinds[plan.at["priority"][0]] == "n"
        unnamed = "priority" not in plan.at or (numbers and "priority" not in options.columns)
        if unnamed and plan.find("class"):
            plan.at["priority"] = plan.at["class"]
        if "priority" not in plan.at:
            raise plan.doubt("no column is named as the priority", ["--columns priority=NAME"])
        plan.read_text("priority")
        plan.said["priority"] += f", as classes from {options.priorities[0]!r} up"
    elif "priority" in plan.at and shape.kinds[plan.at["priority"][0]] == "t":
        classes = ",".join(sorted(set(shape.cells(plan.at["priority"][0])))[:20])
        raise plan.doubt(
            f"{plan.label('priority')} holds names, and nothing says which is worth more",
            [
                f"--priorities {shlex.quote(classes)} in order from the lowest",
                plan.paste(priority=NONE),
            ],
        )
    elif "priority" in plan.at:
        plan.read_number("priority", optional=True)
    plan.drop("class")
