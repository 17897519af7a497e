"""Which columns of a usage table hold the machine, the CPU and the rest, and in which units."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np

from trace_tools.tables import roles, units, when
from trace_tools.tables.columns import Table
from trace_tools.tables.options import FILE_NAME, HEADER, NONE
from trace_tools.tables.plan import Plan
from trace_tools.tables.roles import HOST, Role
from trace_tools.tables.shape import words
from trace_tools.tables.times import CountField, DateField, middle
from trace_tools.usage import wide
from trace_tools.usage.options import ReadOptions

_WHOLE = f"(?:avg|mean|average|total|overall|all|{HOST})*"
_USE = "(?:util(?:i[sz]ation)?|usage|used|use|load|busy)?(?:rate)?"
_MEMORY = f"{_WHOLE}(?:used)?(?:mem|memory|ram)"
ROLES = {
    "machine": roles.MACHINE,
    "time": roles.TIME,
    "end": roles.END,
    "duration": Role("duration|length", units.TIME),
    "cpu": Role(
        f"{_WHOLE}(?:used|busy|util|usage)?cpu{_WHOLE}{_USE}{_WHOLE}|processor(?:time|util\\w*)"
        "|usageactive|(?:cpu)?coresused|usedcores",
        units.USAGE,
        hint="us(ag)?e|util|busy|load|value",
    ),
    "idle": Role(f"{_WHOLE}(?:cpu|processor)?(?:usage)?idle(?:cpu|time)?{_WHOLE}", units.SHARE),
    "memory": Role(f"{_MEMORY}{_USE}{_WHOLE}", units.SHARE),
    "memory_used": Role(f"{_MEMORY}(?:usage|used)?", units.MEMORY),
    "memory_total": Role(f"{_MEMORY}(?:total|capacity|size)(?:provisioned)?", units.MEMORY),
    "site": roles.SITE,
    "cores": roles.CORES,
}
PROCESSOR = Role("(?:cpu|core|processor|instance)(?:id|number|no)?")
MODE = Role("(?:cpu)?(?:usage)?(?:idle|user|usr|system|sys)", units.SHARE)
ALL_PROCESSORS = "(?i)^(|-1|all|_?total|cpu-?total|cpu)$"
# A plain `cpu` is percent, unless it never passes so few cores that this would be a coincidence.
FEW_CORES = 32
EXAMPLE = "machine=1,time=2,cpu=3"


def plan_usage(table: Table, options: ReadOptions) -> tuple[Plan, tuple[int, ...]]:
    """Settle a table's columns and units, or raise with the option that would.

    Also return the machines' columns, where each has its own.
    """
    plan = Plan(table, options, ROLES)
    shape, given = plan.shape, options.columns
    processor = _keep_totals(plan)
    machines = [c for c in plan.named(roles.MACHINE) if c != processor]
    plan.find("machine", machines[:1] if _one_to_one(plan, machines) else machines, needed=True)
    plan.series = plan.at.get("machine", ())
    if not (plan.layout and plan.layout.step_s):
        time = when.read_when(plan, EXAMPLE)
        if isinstance(time, DateField) and time.half:
            plan.times["end"] = replace(time, half=2)
        starts = roles.START.fits(shape.names[plan.at["time"][0]])
        if starts and "end" not in plan.times and "end" not in given and plan.find("duration"):
            counted = time.unit if isinstance(time, CountField) else "s"
            plan.read_number("duration", plan.stated_unit("duration") or counted)
    if given.get("machine") == HEADER or (
        given.keys() <= {"time", "end"}
        and not plan.series
        and wide.names_machines(shape, plan.taken)
    ):
        return plan, _read_wide(plan)

    plan.find("cores")
    _read_cpu(plan, processor)
    plan.find("site")
    if "machine" not in plan.at and "machine" not in given:
        _check_one_machine(plan)
    if "machine" in plan.at:
        plan.read_text("machine")
    else:
        plan.read_file_name("machine")
    plan.read_text("site")
    plan.read_text("cores")
    _read_memory(plan)
    plan.numbers = {role: own.as_whole(shape) for role, own in plan.numbers.items()}
    if isinstance(counts := plan.times.get("time"), CountField) and counts.unit == "s":
        plan.times["time"] = replace(counts, number=counts.number.as_whole(shape))
    plan.said = {role: plan.said[role] for role in ("layout", *ROLES) if role in plan.said}
    return plan, ()


def _keep_totals(plan: Plan) -> int | None:
    """Find a column that numbers processors. Where it also marks totals, keep only those rows."""
    shape = plan.shape
    for column in plan.named(PROCESSOR):
        cells = [row[column] for row in shape.rows]
        single = [cell for cell in cells if not re.match(ALL_PROCESSORS, cell)]
        if not any(cells) or not all(re.fullmatch(r"(?i)(cpu)?\d{1,4}", c) for c in single):
            continue
        name = words(shape.names[column])
        # Under these names, small numbers may as well be percent, or machines.
        if shape.kinds[column] == "n" and name[0] in ("cpu", "instance"):
            if name[0] == "cpu":
                beside = bool(plan.named(MODE) or plan.at.keys() & {"cpu", "idle"})
            else:
                beside = len(plan.named(roles.MACHINE)) > 1 or "machine" in plan.at
            from_zero = beside and (not single or "0" in cells[:3])
            if not from_zero and not (name[0] == "cpu" and _counts_within_a_time(plan, column)):
                continue
        if len(single) < len(cells):
            plan.filters[column] = ALL_PROCESSORS, "one processor, beside its machine's total"
        return column
    return None


def _counts_within_a_time(plan: Plan, column: int) -> bool:
    """Tell whether the column mostly goes up by one between rows of one time and machine."""
    shape = plan.shape
    named = (*plan.taken, *plan.named(roles.TIME), *plan.named(roles.MACHINE))
    same = [c for c in range(shape.width) if c != column and (c in named or shape.kinds[c] != "n")]
    rises = [
        a[column].isdecimal()
        and b[column] == str(int(a[column]) + 1)
        and all(a[c] == b[c] for c in same)
        for a, b in pairwise(shape.rows[:50])
    ]
    return bool(same) and sum(rises) > 1 and 2 * sum(rises) >= len(rises)


def _one_to_one(plan: Plan, columns: list[int]) -> bool:
    """Tell whether the columns are several names for the same machines."""
    combined = {tuple(row[column] for column in columns) for row in plan.shape.rows}
    return len(combined) > 1 and all(
        len(set(plan.shape.cells(c))) == len(combined) for c in columns
    )


def _read_wide(plan: Plan) -> tuple[int, ...]:
    columns = wide.machine_columns(plan.shape, plan.taken)
    whole, plan.shape = plan.shape, wide.stacked(plan.shape, columns)
    plan.at["cpu"] = columns[:1]
    plan.read_number("cpu", _share_unit(plan, "cpu"))
    plan.shape = whole
    plan.said["cpu"] = f"{len(columns):,} columns from {plan.said['cpu']}"
    plan.said = {"machine": "the header's names; each of their cells counts as a row"} | plan.said
    return columns


def _read_cpu(plan: Plan, processor: int | None) -> None:
    """Read the role `cpu`, or `idle` where the table has only that."""
    shape = plan.shape
    if "idle" in plan.options.columns:
        plan.drop("cpu")
    else:
        named = [c for c in plan.named(ROLES["cpu"]) if not roles.CORES.fits(shape.names[c])]
        named = [c for c in named if c != processor]
        stated = {c: units.USAGE.named(words(shape.names[c])) for c in named}
        in_percent = [c for c in named if stated[c] == "percent"]
        shares = [c for c in named if stated[c] in (None, "fraction")]
        plan.find("cpu", in_percent or shares or named, needed=True)
    if "cpu" in plan.at and _says_idle(plan):
        plan.at["idle"] = plan.at.pop("cpu")
    if "cpu" not in plan.at and not plan.find("idle"):
        more = f". If each column is a machine, pass --columns machine={HEADER}"
        raise plan.lacking("cpu", EXAMPLE, more)
    role = "cpu" if "cpu" in plan.at else "idle"
    suffixed = any(re.fullmatch(r"\d+m", cell) for cell in shape.cells(plan.at[role][0]))
    unit = "cores" if suffixed else _share_unit(plan, role)
    if unit in ("cores", "millicores") and (role == "idle" or "cores" not in plan.at):
        problem = f"{plan.label(role)} is in {unit}, and no column has the machine's cores"
        raise plan.doubt(problem, ["--columns cores=NAME"])
    suffixes = {"m": float(units.USAGE.size("millicores"))} if unit == "cores" else {}
    plan.roles = {**plan.roles, role: Role("", replace(units.USAGE, suffixes=suffixes))}
    plan.read_number(role, unit)
    if role == "idle":
        plan.said[role] += "; the CPU is the rest"


def _says_idle(plan: Plan) -> bool:
    """Tell whether the CPU column is the idle share, by its name or by what every row says."""
    kept = [value.lower() for value in plan.options.where.values()]
    constants = [set(map(str.lower, plan.shape.cells(column))) for column in plan.free]
    name = "".join(plan.words("cpu"))
    return bool(re.search("(?<!non)(?<!not)idle", name)) or "idle" in kept or {"idle"} in constants


def _share_unit(plan: Plan, role: str) -> str:
    stated = plan.options.cpu_unit or plan.stated_unit(role)
    stated = stated or _unit_column(plan)
    official = plan.official_unit(role)
    # A name that a layout has lent a table without a header is no evidence of its own.
    lent = official and not plan.shape.top_lines and not plan.options.fields
    if stated and (plan.options.cpu_unit or not (lent or stated == "fraction")):
        return stated
    stated = stated or official
    if not stated:
        plan.check_no_unknown_unit(role)
    values = plan.bare_numbers(role)
    values = values[(values > 0) & (values <= 100)]
    small = bool(np.mean(values <= 1) > 0.5 and np.mean(values < 2) > 0.99) if len(values) else None
    if stated and (small is None or small == (stated == "fraction")):
        return stated
    if stated == "percent" and np.all(values % 1 == 0):
        return stated  # an idle machine in whole percents
    seen = f"values such as {middle(values):.4g}" if len(values) else "the first values"
    if stated is None and role == "cpu" and _could_be_cores(plan):
        problem = f"{seen} in {plan.label(role)} could be cores in use, of {plan.label('cores')}"
        cures = ["cores", "fraction" if small else "percent"]
        raise plan.doubt(problem, [f"--cpu-unit {unit}" for unit in cures])
    if stated is None and small is False:
        return "percent"
    raise plan.doubt(
        f"{seen} in {plan.label(role)} could be a fraction (1 = full) or percent (100 = full)",
        ["--cpu-unit fraction", "--cpu-unit percent"],
    )


def _unit_column(plan: Plan) -> str | None:
    """Return the unit that a column such as `Unit` gives for every row."""
    cells = {cell for column in plan.named(Role("units?")) for cell in plan.shape.cells(column)}
    return units.USAGE.named(words(cells.pop())) if len(cells) == 1 else None


def _could_be_cores(plan: Plan) -> bool:
    if "cores" not in plan.at or any(word.startswith("util") for word in plan.words("cpu")):
        return False
    used, cores = (plan.sample(role) for role in ("cpu", "cores"))
    known = np.isfinite(used) & (cores > 0)
    if plan.words("cpu") == ("cpu",) and middle(cores[known]) > FEW_CORES:
        return False
    return bool(known.any() and np.all(used[known] <= 1.02 * cores[known]))


def _check_one_machine(plan: Plan) -> None:
    """Averaging several machines as one would pass unnoticed, so look for ids under any name."""
    shape = plan.shape
    for column in plan.free:
        ids = shape.cells(column)
        if len(ids) < 0.9 * len(shape.rows) or not 1 < len(set(ids)) < len(ids):
            continue
        named = words(shape.names[column])[-1:] == ("id",)
        if named or (shape.kinds[column] == "t" and not any(" " in cell for cell in ids)):
            raise plan.doubt(
                f"no column is named as the machine, but {shape.label(column)} could be it",
                [
                    plan.paste(machine=column),
                    f"{plan.paste(machine=FILE_NAME)} if the whole file is one machine",
                ],
            )


def _read_memory(plan: Plan) -> None:
    """Read memory where it is plainly a share, or an amount beside the total. It costs no row."""
    shape, given = plan.shape, plan.options.columns.get("memory")
    shares = [
        column
        for column in plan.named(ROLES["memory"])
        if shape.kinds[column] == "n"
        and ("util" in shape.names[column].lower() or units.SHARE.named(words(shape.names[column])))
    ]
    plan.find("memory", shares if len(shares) == 1 else [])
    if "memory" in plan.at and (given or shape.kinds[plan.at["memory"][0]] == "n"):
        fraction = np.all(plan.bare_numbers("memory") <= 1)
        unit = plan.stated_unit("memory") or ("fraction" if fraction else "percent")
        plan.read_number("memory", unit, optional=True)
        return
    plan.drop("memory")
    amounts = {
        role: [
            (column, named)
            for column in plan.named(ROLES[role])
            if shape.kinds[column] == "n"
            and (named := units.MEMORY.named(words(shape.names[column])))
        ]
        for role in ("memory_used", "memory_total")
    }
    if given != NONE and all(len(own) == 1 for own in amounts.values()):
        for role, ((column, own_unit),) in amounts.items():
            plan.at[role] = (column,)
            plan.read_number(role, own_unit, optional=True)
