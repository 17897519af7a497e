"""Which columns of a usage table hold the machine, the CPU and the rest, and in which units."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np

from trace_tools.tables import roles, units, when
from trace_tools.tables.columns import Filter, Table
from trace_tools.tables.date_field import DateField
from trace_tools.tables.fields import number_field
from trace_tools.tables.options import HEADER, NONE
from trace_tools.tables.plan import Plan
from trace_tools.tables.roles import HOST, Role
from trace_tools.tables.shape import words
from trace_tools.tables.times import CountField, middle
from trace_tools.usage import machines, wide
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
    "idle": Role(
        f"{_WHOLE}(?:cpu|processor)?(?:usage)?idle(?:cpu|time)?{_WHOLE}|cpu(?:free|available)",
        units.SHARE,
    ),
    "memory": Role(f"{_MEMORY}{_USE}{_WHOLE}", units.SHARE),
    "memory_used": Role(f"{_MEMORY}(?:usage|used)?", units.MEMORY),
    "memory_total": Role(f"{_MEMORY}(?:total|capacity|size)(?:provisioned)?", units.MEMORY),
    "site": roles.SITE,
    "cores": roles.CORES,
}
PROCESSOR = Role("(?:cpu|core|processor|instance)(?:id|number|no)?")
MODE = Role("(?:cpu)?(?:usage)?(?:idle|user|usr|system|sys)", units.SHARE)
BUSY_MODE = Role("(?:cpu)?(?:usage)?(?:user|usr|us|system|sys|sy|nice|irq|softirq)", units.SHARE)
ANY_USAGE = Role(
    f"{_WHOLE}(?:util(?:i[sz]ation)?|usage|busy|%|pct|percent|load(?:pct|percent|%))", units.SHARE
)
CAPACITY = Role(
    "(?:cpu|cores?)(?:capacity|total|allocatable|limits?)|(?:capacity|total|allocatable)(?:cpu|cores)",
    units.CORES,
)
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
    machines.find_machine(plan, processor)
    plan.series = plan.at.get("machine", ())
    if not (plan.layout and plan.layout.step_s):
        time = when.read_when(plan, EXAMPLE)
        if isinstance(time, DateField) and time.half:
            plan.times["end"] = replace(time, half=2)
        starts = roles.START.fits(shape.names[plan.at["time"][0]])
        if "end" not in plan.times and "end" not in given and plan.find("duration"):
            if not starts and "duration" not in given:
                raise plan.doubt(
                    f"{plan.label('duration')} could be how long a row holds from its time",
                    [plan.paste(duration=plan.at["duration"]), plan.paste(duration=NONE)],
                )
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
        machines.check_one_machine(plan)
    if "machine" in plan.at:
        plan.read_text("machine")
    else:
        plan.read_file_name("machine")
    plan.read_text("site")
    if "machine" in plan.at and "time" in plan.times and not plan.layout:
        machines.check_one_place(plan, options)
        machines.check_no_total(plan)
    plan.read_text("cores")
    _read_memory(plan)
    plan.read_whole_numbers()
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
            plan.add_filter(
                column, Filter(ALL_PROCESSORS, "one processor, beside its machine's total")
            )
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
    cells = shape.cells(column)
    starts_again = len(set(cells)) < len(cells) or "0" in cells[:2]
    return bool(same) and starts_again and sum(rises) > 1 and 2 * sum(rises) >= len(rises)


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
        named = [c for c in named if c != processor and c not in plan.filters]
        stated = {c: units.USAGE.named(words(shape.names[c])) for c in named}
        in_percent = [c for c in named if stated[c] == "percent"]
        shares = [c for c in named if stated[c] in (None, "fraction")]
        if not in_percent and "cpu" not in plan.at:  # `cpu` may count processors, or be a load
            shares = [c for c in plan.named(ANY_USAGE) if shares and shape.kinds[c] == "n"] + shares
        plan.find("cpu", in_percent or shares or named, needed=True)
    if "cpu" in plan.at and _says_idle(plan):
        plan.at["idle"] = plan.at.pop("cpu")
    vmstat = plan.named(Role("id")) if plan.named(Role("us")) and plan.named(Role("sy")) else None
    if "cpu" not in plan.at and not plan.find("idle", vmstat):
        more = f". If each column is a machine, pass --columns machine={HEADER}"
        modes = tuple(plan.named(BUSY_MODE))
        raise plan.lacking("cpu", EXAMPLE, more, [modes] if modes[1:] else [])
    role = "cpu" if "cpu" in plan.at else "idle"
    suffixed = any(re.fullmatch(r"\d+m", cell) for cell in shape.cells(plan.at[role][0]))
    unit = "cores" if suffixed else _share_unit(plan, role)
    if unit == "percent" and role == "cpu" and not plan.options.cpu_unit:
        _check_percent_of_all_cores(plan)
    if unit in units.OF_CORES and (role == "idle" or "cores" not in plan.at):
        problem = f"{plan.label(role)} is in {unit}, and no column has the machine's cores"
        raise plan.doubt(problem, [plan.paste(cores=next(iter(plan.named(CAPACITY)), "NAME"))])
    suffixes = {"m": float(units.USAGE.size("millicores"))} if unit == "cores" else {}
    plan.roles = {**plan.roles, role: Role("", replace(units.USAGE, suffixes=suffixes))}
    plan.read_number(role, unit)
    if role == "idle":
        plan.said[role] += "; the CPU is the rest"


def _check_percent_of_all_cores(plan: Plan) -> None:
    """`top` and `docker stats` give 100% for each busy core."""
    if "cores" in plan.at and not plan.layout:
        used, cores = plan.sample("cpu"), plan.sample("cores")
        names = ([row[c] for c in plan.at.get("machine", ())] for row in plan.shape.rows)
        totals = [any(re.match(roles.TOTALS, name) for name in own) for own in names]
        used = np.where(totals, np.nan, used)
        if np.mean(used > 101) > 0.02 and not np.any(used > 102 * cores):
            raise plan.doubt(
                f"{plan.label('cpu')} passes 100%, so it could be percent of one core",
                ["--cpu-unit core-percent", "--cpu-unit percent"],
            )


def _says_idle(plan: Plan) -> bool:
    """Tell whether the CPU column is the idle share, by its name or by what every row says."""
    said = [value for name, value in plan.options.where if not name.endswith("!")]
    said += [own.pop() for c in plan.free if len(own := set(plan.shape.cells(c))) == 1]
    name = "".join(plan.words("cpu"))
    return bool(re.search("(?<!non)(?<!not)idle", name)) or any(map(ROLES["idle"].fits, said))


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
    for column in plan.at.get("cores") or plan.named(CAPACITY):
        if stated is None and role == "cpu" and _could_be_cores(plan, column):
            of = plan.shape.label(column)
            also = "" if "cores" in plan.at else f" {plan.paste(cores=column)}"
            raise plan.doubt(
                f"{seen} in {plan.label(role)} could be cores in use, of {of}",
                [f"--cpu-unit cores{also}", f"--cpu-unit {'fraction' if small else 'percent'}"],
            )
    if stated is None and small is False:
        return "percent"
    raise plan.doubt(
        f"{seen} in {plan.label(role)} could be a fraction (1 = full) or percent (100 = full)",
        ["--cpu-unit fraction", "--cpu-unit percent"],
    )


def _unit_column(plan: Plan) -> str | None:
    """Return the unit that a column such as `Unit` gives for every row."""
    cells = {cell for column in plan.named(Role("units?")) for cell in plan.shape.cells(column)}
    if len(cells) != 1:
        return None
    unit = units.USAGE.named(words(cell := cells.pop()))
    if not unit and re.fullmatch("(?i)[kmg]?hz|m?s|(milli)?seconds?", cell):
        problem = f"{plan.label('cpu' if 'cpu' in plan.at else 'idle')} is in {cell!r}, no share"
        raise plan.doubt(problem, ["--columns cpu=NAME with a column in percent"])
    return unit


def _could_be_cores(plan: Plan, column: int) -> bool:
    if any(word.startswith("util") for word in plan.words("cpu")):
        return False
    used = plan.sample("cpu")
    cores = number_field(plan.shape, column, plan.options.decimal_mark).sample(plan.shape)
    known = np.isfinite(used) & (cores > 0)
    if plan.words("cpu") == ("cpu",) and middle(cores[known]) > FEW_CORES:
        return False
    return bool(known.any() and np.all(used[known] <= 1.02 * cores[known]))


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
