"""What each instance of a table's jobs asks for, and how many there are."""

import re
import shlex

import numpy as np

from trace_tools.errors import TraceError
from trace_tools.jobs import roles
from trace_tools.jobs.options import JobOptions
from trace_tools.jobs.times import EXAMPLE
from trace_tools.tables import units
from trace_tools.tables.columns import Filter
from trace_tools.tables.options import NONE
from trace_tools.tables.plan import Plan
from trace_tools.tables.roles import TOTALS, Role
from trace_tools.tables.shape import words
from trace_tools.tables.times import middle

CORE_ENDINGS = ("cores", "core", "cpus", "vcpu", "procs", "processors", "ppn", "count", "num")
# Under a name without a unit, a usual request above this could as well be percent or millicores.
PLAINLY_CORES = 16
SIZES = ("cpu", "memory", "gpus")
WHOLE_JOB = re.compile(r"total|alloc|ncpus|procs|processors")
PART_NAMES = dict.fromkeys(("node", "host"), "node|host|machine|server")
NODE_LIST = Role("(?:exec)?(?:node|host)(?:s|list)?")
STEPS = {"batch", "extern"}


def read_requests(plan: Plan, options: JobOptions) -> None:
    joined = plan.layout.join.roles if plan.layout and plan.layout.join else ()
    has_cpu = plan.find("cpu", needed=True) or "cpu" in joined
    has_cpu |= not plan.at.keys().isdisjoint(("tres", "asked_tres"))
    if not _find_gpus(plan) and not has_cpu:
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
    for role in ("gpus", "gpu_share", "instances", "asked_cpu", "nodes", "event"):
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
    _keep_jobs(plan)
    if options.requests_only and "id" not in options.columns:
        plan.drop("id")  # without an arrival, a reused id can't be told from a repeat
    plan.read_key("id")
    if plan.layout and (plan.layout.join or plan.layout.in_order):
        plan.read_key("key")
    else:
        plan.drop("key")


def _find_gpus(plan: Plan) -> bool:
    """A share of a card is the whole request where no column counts the cards."""
    plan.find("gpus", plan.named(roles.ROLES["gpus"]) or plan.gres_columns())
    if plan.find("gpu_share", list(filter(plan.shape.cells, plan.named(roles.ROLES["gpu_share"])))):
        unit = plan.stated_unit("gpu_share") or plan.official_unit("gpu_share")
        shares = plan.sample("gpu_share")
        above = (
            row
            for row in np.flatnonzero(np.isfinite(shares) & (shares > 1))
            if not re.match(TOTALS, plan.shape.rows[row][0])
        )
        if not unit and (row := next(above, None)) is not None:
            cures = [
                f"{plan.paste(gpus=plan.at['gpu_share'])} if it counts cards",
                f"{plan.paste(gpu_share=NONE)} to go without; for percent, end its name in _pct",
            ]
            raise plan.doubt(
                f"{shares[row]:g} in {plan.label('gpu_share')} is no share of a card", cures
            )
        if "gpus" not in plan.at:
            share = plan.at.pop("gpu_share")
            if "gpus" not in plan.options.columns:
                plan.at["gpus"] = share
    return "gpus" in plan.at


def _keep_jobs(plan: Plan) -> None:
    """Leave out Slurm's steps under any name, and rows of totals. Raise if steps can't be told."""
    shape = plan.shape
    ids = set(shape.cells(plan.at["id"][0])) if "id" in plan.at else set()
    if "step" in plan.at:
        if cut := next((own for own in sorted(ids) if re.fullmatch(r"[\d_]+\+", own)), None):
            raise TraceError(
                f"{shape.name}: ids such as {cut!r} are cut short, so jobs can't be told from "
                "their steps: run sacct with -P"
            )
        return
    if not plan.layout and any(
        own.rpartition(".")[2] in STEPS or own.rpartition(".")[0] in ids for own in ids
    ):
        plan.add_filter(plan.at["id"][0], Filter("^[^.]*$", "a step of a job"))
    elif not plan.layout and any(re.match(TOTALS, own) for own in ids):
        plan.add_filter(plan.at["id"][0], Filter(TOTALS, "a row of totals", keeps=False))
    else:
        for column, name in enumerate(shape.names):
            if column in plan.filters:
                continue
            if "step" in words(name) and STEPS.intersection(shape.cells(column)):
                plan.add_filter(column, Filter("^$", "a step of a job"))
            elif plan.layout and words(name) == ("job", "name") and _keeps_steps(plan, column):
                raise TraceError(
                    f"{shape.name} holds steps, and no JobID to tell them from jobs: add that "
                    "field, or run sacct with -X"
                )


def _keeps_steps(plan: Plan, column: int) -> bool:
    """Tell whether a row that no `--where` leaves out has a step's name in this column."""
    filters = [(at, each) for at, own in plan.filters.items() for each in own]
    return any(
        all(bool(re.search(each.pattern, row[at])) == each.keeps for at, each in filters)
        for row in plan.shape.rows
        if row[column] in STEPS
    )


def per(plan: Plan, role: str) -> str | None:
    """Return what the role's column is counted for, as `node` in `cores_per_node`."""
    name = "".join(plan.words(role)) if role in plan.at else ""
    found = re.search(
        "per(node|host|task|instance|pod|worker|replica|rank|socket|executor|vm|cpu|core)", name
    )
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
        raise plan.doubt(f"{plan.label('memory')} names no unit", plan.memory_cures())
    else:
        plan.notes.append(
            f"Left out {plan.label('memory')}, which names no unit: to keep it, pass "
            f"--memory-unit with one of {', '.join(units.MEMORY.known)}."
        )
        plan.drop("memory")


def _find_factor(plan: Plan) -> None:
    """Take the nodes or tasks as instances where sizes are counted for each, or raise in doubt."""
    shape = plan.shape
    parts = {role: per(plan, role) for role in SIZES if role in plan.at}
    parts = {role: part for role, part in parts.items() if part not in ("cpu", "core")}
    if "instances" in plan.options.columns or not parts:
        return
    part = next(filter(None, parts.values()), None)
    factors = plan.counts(plan.named(roles.FACTOR))
    if own := _number_of(plan, part) if part and "instances" not in plan.at else ():
        if len(set(parts.values())) == 1:
            plan.give("instances", plan.product(*own))
            return
    elif part and not factors and "instances" not in plan.at and not plan.named(roles.FACTOR):
        # Sizes for each node call for a number of nodes, under whatever name.
        factors = [c for c in plan.counts(plan.free) if not _is_id(plan, c)]
        lists = (c for c in plan.named(NODE_LIST) if re.search("[,+[]", "".join(shape.cells(c))))
        if not factors and (column := next(lists, None)) is not None:
            raise plan.doubt(
                f"sizes are for each {part}, and no column counts those in {shape.label(column)}",
                ["--columns instances=NAME with their number"],
            )
    if not (own or factors) or (
        not part and WHOLE_JOB.search("".join(plan.words(next(iter(parts)))))
    ):
        return
    own = own or (factors[0],)
    whole = [role for role, its in parts.items() if not its]
    totals = {r: plan.product(plan.at[r][0], *own) for r in parts if whole and r not in whole}
    cures = [
        f"{plan.paste(instances=plan.product(*own))} if it is for each",
        f"{plan.paste(instances=plan.at.get('instances', NONE), **totals)} if not",
    ]
    raise plan.doubt(
        f"{' and '.join(map(plan.label, whole or parts))} could be for the whole job, or for each "
        f"of {shape.label(own[0])}",
        cures[::-1] if totals else cures,
    )


def _number_of(plan: Plan, part: str) -> tuple[int, ...]:
    """Return the columns whose product is a job's number of such parts, by their names."""
    names = {c: "".join(words(plan.shape.names[c])) for c in plan.named(roles.FACTOR)}
    own = [c for c in names if re.search(PART_NAMES.get(part, part), names[c].partition("per")[0])]
    whole = [c for c in own if not names[c].endswith("pernode")]
    if len(whole or own) != 1:
        return ()
    if whole:
        return (*plan.counts(whole),)
    return (*own, *_number_of(plan, "node"))


def _is_id(plan: Plan, column: int) -> bool:
    name = plan.shape.names[column]
    return not name or roles.ROLES["id"].fits(name) or words(name)[-1:] == ("id",)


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
