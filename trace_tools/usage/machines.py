"""Which column of a usage table names the machines, and whether each name is one machine."""

import re
import shlex
from collections import defaultdict
from itertools import pairwise

import numpy as np

from trace_tools.tables import roles
from trace_tools.tables.fields import number_field
from trace_tools.tables.options import FILE_NAME, NONE
from trace_tools.tables.plan import Plan
from trace_tools.tables.roles import Role
from trace_tools.tables.shape import words
from trace_tools.usage.options import ReadOptions

PLACE = Role("(?:cluster|region|zone|env|environment|account|project|tenant|rack)(?:id|name)?")
LIKE_A_TOTAL = re.compile("(?i)total|(?<![a-z])(sum|all|mean|av[eg]|cluster|fleet|pool)(?![a-z])")
ROUNDING_PCT = 0.06


def find_machine(plan: Plan, processor: int | None) -> None:
    named = [column for column in plan.named(roles.MACHINE) if column != processor]
    named.sort(key=lambda column: len(set(plan.shape.cells(column))) < 2)
    plan.find("machine", named[:1] if _one_to_one(plan, named) else named, needed=True)


def _one_to_one(plan: Plan, columns: list[int]) -> bool:
    """Tell whether the columns are several names for the same machines."""
    combined = {tuple(row[column] for column in columns) for row in plan.shape.rows}
    return len(combined) > 1 and all(
        len(set(plan.shape.cells(c))) == len(combined) for c in columns
    )


def check_one_machine(plan: Plan) -> None:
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


def _machine_of_each_row(plan: Plan) -> list[str]:
    return ["/".join(row[column] for column in plan.at["machine"]) for row in plan.shape.rows]


def check_one_place(plan: Plan, options: ReadOptions) -> None:
    """Raise if a machine's rows go back and forth between places, be it at different seconds."""
    shape, averaged = plan.shape, set(map(plan.shape.find, options.average))
    sites = [] if "site" in options.columns else plan.at.get("site", ())
    for column in {*sites, *plan.named(PLACE)} - averaged - set(plan.at["machine"]):
        places, machines = defaultdict(list), _machine_of_each_row(plan)
        for row in np.argsort(plan.times["time"].sample(shape), kind="stable").tolist():
            if machines[row] and (place := shape.rows[row][column].lower()):
                places[machines[row]].append(place)
        for machine, own in places.items():
            if sum(a != b for a, b in pairwise(own)) > max(2, len(own) // 3):
                both = plan.paste(machine=(column, *plan.at["machine"]))
                other = f"--average {shlex.quote(shape.spelt(column))}"
                raise plan.doubt(
                    f"{shape.label(column)} has machine {machine!r} in several places at once",
                    [
                        f"{both} if each is a machine",
                        f"{plan.paste(site=NONE) + ' ' if column in sites else ''}{other} if not",
                    ],
                )


def totals(plan: Plan, wide: tuple[int, ...]) -> str:
    """Return the pattern of ids that are no machines. `max` is one if another machine passes it."""
    shape = plan.shape
    names = {shape.names[c] for c in wide} or set(_machine_of_each_row(plan))
    names = {name for name in names if not re.match(roles.TOTALS, name)}
    patterns = [roles.TOTALS, roles.SPREAD]
    others = {name for name in names if not re.match(roles.PERCENTILE, name)}
    if others and not any(re.fullmatch(r"(?i)[pq]\d+", name) for name in others):
        patterns.append(roles.PERCENTILE)
    for pattern, sign in ((roles.HIGHEST, 1), (roles.LOWEST, -1)):
        named = {name for name in names if re.match(pattern, name)}
        machines = {name for name in others if not re.match(roles.SPREAD, name)}
        passed = (
            sign * (value - moment[name]) > 1  # which is more than rounding
            for moment in (_moments(plan, wide) if named else ())
            for name in named & moment.keys()
            for other, value in moment.items()
            if other in machines
        )
        if named != names and not any(passed):
            patterns.append(pattern)
    return "(?i)" + "|".join(pattern.removeprefix("(?i)") for pattern in patterns)


def _moments(plan: Plan, wide: tuple[int, ...] = ()) -> list[dict[str, float]]:
    """Return each machine's CPU, for each time in the sample."""
    shape = plan.shape
    if wide:
        columns = [number_field(shape, c, plan.options.decimal_mark).sample(shape) for c in wide]
        names = [shape.names[column] for column in wide]
        return [dict(zip(names, row, strict=True)) for row in np.transpose(columns).tolist()]
    if "cpu" not in plan.at or "time" not in plan.times:
        return []
    at: dict[float, dict[str, float]] = defaultdict(dict)
    time_s, cpu = plan.times["time"].sample(shape), plan.sample("cpu")
    for machine, own_s, value in zip(_machine_of_each_row(plan), time_s, cpu, strict=True):
        at[own_s][machine] = value
    return list(at.values())


def check_no_total(plan: Plan) -> None:
    """Raise if one machine's CPU is the mean or the sum of the others', time after time."""
    if "cpu" not in plan.at or plan.at["machine"][1:] or "machine" in plan.options.columns:
        return
    if plan.at["machine"][0] in plan.filters:
        return
    skipped = re.compile(totals(plan, ()))
    at = [{m: v for m, v in own.items() if not skipped.match(m)} for own in _moments(plan)]
    most = max(map(len, at), default=0)
    moments = [own for own in at if len(own) == most > 2]
    for machine in moments[0] if moments else ():
        own = np.array([moment.get(machine, np.nan) for moment in moments])
        rest = np.array([sum(moment.values()) for moment in moments]) - own
        fits = any(
            np.all(np.abs(own - rest / n) < ROUNDING_PCT * own.clip(max=1)) for n in (1, most - 1)
        )
        # One of three machines often lies halfway between the others in a table made by hand.
        hinted = [name for name in moments[0] if LIKE_A_TOTAL.search(name)] == [machine]
        if fits and hinted and any(len(set(moment.values())) > 1 for moment in moments):
            name = plan.shape.spelt(plan.at["machine"][0])
            raise plan.doubt(
                f"{machine!r} has the other machines' mean or sum, so it could be a total",
                [
                    f"--where {shlex.quote(f'{name}!={machine}')} to leave it out",
                    f"{plan.paste(machine=plan.at['machine'])} to keep it",
                ],
            )
