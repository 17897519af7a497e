"""Which columns of an inventory hold what, checked against the rest of the row."""

import re

from trace_tools.tables import roles, units
from trace_tools.tables.columns import Table
from trace_tools.tables.options import NONE, SizeOptions
from trace_tools.tables.plan import Plan
from trace_tools.tables.roles import COUNT, HOST, Role
from trace_tools.tables.times import middle

_HAS = f"(?:cap|capacity|allocatable|installed|{HOST}|{COUNT})?"
_EACH = f"(?:per{HOST}|each)?"
ROLES = {
    "site": Role(f"{roles.SITE.names}|region|location"),
    "machine": Role(f"{roles.MACHINE.names}|name|id"),
    "type": Role(f"(?:{HOST}|hardware)?(?:type|class|sku|flavou?r)"),
    "cores": Role(
        f"(?:{roles.CORES.names}|{_HAS}(?:cpu|cores){_HAS}){_EACH}", units.CORES, "cpu|core"
    ),
    "memory": Role(f"{_HAS}(?:mem|memory|ram)(?:size|{_HAS}){_EACH}", units.MEMORY),
    "gpus": Role(f"{_HAS}(?:nvidiacom|amdcom)?gpus?{_HAS}{COUNT}{_EACH}", units.CARDS),
    "gpu_model": Role("gpu(?:model|type|name)"),
    "idle_w": Role("(?:power)?idle(?:power)?|minpower", units.POWER),
    "peak_w": Role("(?:power)?peak(?:power)?|maxpower|powermax", units.POWER),
    "gpu_w": Role("gpu(?:w|kw|watts?|power|tdp)", units.POWER),
    "cost": Role("(?:annual|yearly)?cost(?:(?:per|a)?year)?(?:usd|eur|gbp)?", units.NUMBER),
    "count": Role(
        f"count|quantity|qty|anzahl|{COUNT}(?:machines|nodes|hosts|servers)|{HOST}count",
        units.NUMBER,
    ),
    "time": Role("(?!)", units.NUMBER),
    "event": Role("(?!)"),
}
SOCKETS = Role(f"{COUNT}(?:cpu)?sockets?{COUNT}")
MAY_COUNT = Role(f"amount|units|size|n|num|number|{COUNT}(?:instances|replicas|vms)")
PER_SOCKET = Role("(?:cpu)?cores?(?:per)?(?:socket|cpu|processor)")
FIELDS = {role: role for role in ROLES if role not in ("count", "time", "event")}
FIELDS["memory"] = "memory_gib"


class InventoryOptions(SizeOptions):
    roles = (*FIELDS, "count")


def plan_inventory(table: Table, options: InventoryOptions) -> Plan:
    plan = Plan(table, options, ROLES)
    shape = plan.shape
    _find_cores_of_sockets(plan)
    for role in ("cores", "gpu_w", *ROLES):
        named = plan.named(ROLES[role])
        if role == "machine":  # `name` and `id` only for want of a better one
            named = [c for c in named if roles.MACHINE.fits(shape.names[c])] or named
        elif role == "site":
            named = [c for c in named if roles.SITE.fits(shape.names[c])] or named
        elif role == "gpu_model":  # `gpu` may hold the model
            named = named or [c for c in plan.named(ROLES["gpus"]) if shape.kinds[c] == "t"]
        elif role == "gpus":
            named = [c for c in named if shape.kinds[c] != "t"] or plan.gres_columns()
        plan.find(role, list(filter(shape.cells, named)), needed=role == "cores")
        if "cores" not in plan.at:
            raise plan.lacking("cores", "cores=2")
    _check_count(plan)
    _check_sizes(plan)
    for role, own in ROLES.items():
        if own.units is None:
            plan.read_text(role)
        elif role in plan.at:
            plan.read_number(role, optional=role != "cores")
    return plan


def _find_cores_of_sockets(plan: Plan) -> None:
    """Beside the cores of one CPU, `CPUs` counts either sockets or all threads."""
    each = plan.named(PER_SOCKET)
    if not each or "cores" in plan.at:
        return
    sockets, named = plan.named(SOCKETS), plan.named(ROLES["cores"])
    if totals := [c for c in named if "core" in plan.shape.names[c].lower()]:
        plan.find("cores", totals, needed=True)
    elif sockets and not named:
        plan.give("cores", plan.product(each[0], sockets[0]))
    elif named and not sockets:
        raise plan.doubt(
            f"{plan.shape.label(named[0])} could count sockets, of {plan.shape.label(each[0])}",
            [plan.paste(cores=plan.product(each[0], named[0])), plan.paste(cores=named[0])],
        )


def _check_count(plan: Plan) -> None:
    """Raise if a row may stand for several machines, and its sizes for all of them."""
    shape, given = plan.shape, plan.options.columns
    named = "machine" in plan.at and roles.MACHINE.fits(shape.names[plan.at["machine"][0]])
    if not named and "count" not in plan.at and "count" not in given:
        for column in plan.counts(plan.named(MAY_COUNT)):
            problem = f"{shape.label(column)} could count machines"
            raise plan.doubt(problem, [plan.paste(count=column), plan.paste(count=NONE)])
    if "count" in plan.at and plan.counts(plan.at["count"]):
        totals = [r for r in ("cores", "memory", "gpus") if r in plan.at and r not in given]
        if totals := [role for role in totals if "total" in plan.words(role)]:
            count = shape.spelt(plan.at["count"][0])
            shared = {role: f"{shape.spelt(plan.at[role][0])}/{count}" for role in totals}
            raise plan.doubt(
                f"{plan.label(totals[0])} could be for all of {plan.label('count')} together",
                [
                    f"{plan.paste(**shared)} if so",
                    f"{plan.paste(**{role: plan.at[role] for role in totals})} if it is for each",
                ],
            )
    names = shape.cells(plan.at["machine"][0]) if "machine" in plan.at else []
    ranged = next((name for name in names if re.search(r"\[\d+[-,]\d", name)), None)
    if ranged and "count" not in plan.at and "count" not in given:
        raise plan.doubt(
            f"{ranged!r} stands for several machines", ["--columns count=NAME with their number"]
        )


def _check_sizes(plan: Plan) -> None:
    shape, given = plan.shape, plan.options.columns
    if "gpu_model" in plan.at and "gpus" not in plan.at and "gpus" not in given:
        raise plan.doubt(
            f"{plan.label('gpu_model')} names GPUs, and no column counts them",
            [f"{plan.paste(gpu_model=NONE)} to go without", "--columns gpus=NAME"],
        )
    summed = "/" in plan.operators.get("cores", ())
    if not (summed or plan.stated_unit("cores")) and middle(plan.bare_numbers("cores")) >= 1_000:
        problem = f"{plan.label('cores')} could be in cores or millicores"
        raise plan.doubt(problem, ["--cpu-unit millicores", "--cpu-unit cores"])
    bare = "memory" in plan.at and len(plan.bare_numbers("memory"))
    if bare and not (plan.stated_unit("memory") or plan.official_unit("memory")):
        cures = [*plan.memory_cures(), plan.paste(memory=NONE)]
        raise plan.doubt(f"{plan.label('memory')} names no unit", cures)
    factors = [] if plan.named(PER_SOCKET) else plan.counts(plan.named(SOCKETS))
    whole = re.search("total|cpus|logical|" + f"per{HOST}", "".join(plan.words("cores")))
    if factors and not whole and "cores" not in plan.options.columns:
        raise plan.doubt(
            f"{plan.label('cores')} could be for each of {shape.label(factors[0])}",
            [
                f"{plan.paste(cores=plan.at['cores'])} if it is for the whole machine",
                f"{plan.paste(cores=plan.product(*plan.at['cores'], factors[0]))} if not",
            ],
        )
