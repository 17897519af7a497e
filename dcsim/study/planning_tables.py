"""Sweeps and capacity as tables of text."""

import shlex
from collections.abc import Mapping, Sequence

from dcsim.study.presentation import (
    ENERGY,
    SHARES,
    UNSERVED,
    Result,
    Table,
    amount,
    covers,
    interval_scope,
    percent,
    relative,
    shortage,
)

CAUSES = {
    "services": "some of the services find no room",
    "outage": "too many jobs are lost to the outage",
    "no_room": "too many jobs fit on no machine",
    "overload": "too much work runs above the machines' limit",
}
DEMAND = {"work_arrived": "jobs' demand", "background": "services' demand"}


def _differing(rows: Sequence[Result], titles: Mapping[str, str]) -> dict[str, str]:
    """Return those of these amounts that are not the same in every row."""
    values = {key: [row.get(key, 0) for row in rows] for key in titles}
    return {
        key: titles[key] for key, own in values.items() if max(own) - min(own) > 1e-9 * max(own)
    }


def sweep_table(result: Result) -> Table:
    rows, baseline = result["points"], result["baseline"]
    wholes = {str(row["point"]): row["reward"] for row in rows if row["name"] == baseline}
    shares = {key: title for key, title in SHARES.items() if key in rows[0]}
    demand, sizes = _differing(rows, DEMAND), _differing(rows, {"machines": "machines"})
    short = UNSERVED if any(row.get("background_unserved") for row in rows) else {}
    amounts = short | {key: title for key, title in ENERGY.items() if key in rows[0]}

    def cells(row: Result) -> list[str]:
        gain = relative([row["vs_baseline"], *row["vs_baseline_ci"]], wholes[str(row["point"])])
        difference = "{} ({} to {})".format(*gain) + " ~" * (not row["detectable"])
        return [
            *map(str, row["point"].values()),
            *(f"{row[key]:,}" for key in sizes),
            *(amount(row[key]) for key in demand),
            row["name"],
            amount(row["reward"]),
            "baseline" if row["name"] == baseline else difference,
            covers(row),
            *(percent(row[key]) for key in shares),
            *(amount(row[key]) for key in amounts),
        ]

    records = [
        row["point"]
        | {"policy": row["name"]}
        | {k: v for k, v in row.items() if isinstance(v, float)}
        for row in rows
    ]
    same = "Demand is the same at every point."
    differs = "Demand, in core-hours, differs between the points."
    caption = f"{interval_scope(result)} "
    caption += f"~ is no detectable difference. {differs if demand else same}"
    header = [*result["vary"], *sizes.values(), *demand.values(), "policy", "reward"]
    header += [f"against {baseline}", "covers", *shares.values(), *amounts.values()]
    return Table("results", header, list(map(cells, rows)), caption, records)


def sweep_shortage(result: Result) -> list[str]:
    worst = max(result["points"], key=lambda row: row.get("background_unserved", 0))
    where = ", ".join(f"{key} = {value}" for key, value in worst["point"].items())
    return shortage(worst.get("background_unserved", 0), worst.get("span_episodes"), f" at {where}")


def sweep_verdict(result: Result) -> list[str]:
    sentences = [each["sentence"] for each in result["break_even"]]
    if demand := _differing(result["points"], DEMAND):
        sentences.append(f"The points differ in the {' and the '.join(demand.values())}.")
    return sentences


def capacity_table(result: Result) -> Table:
    by_load, names = result["find"] == "load", result["site_names"]
    apart = result["each_site_searched"]

    def written(value: float | None) -> str:
        return "out of reach" if value is None else f"{value:.3g} ×" if by_load else f"{value:,}"

    def cells(row: Result) -> list[str]:
        found = written(row["load_factor" if by_load else "machines"])
        found = "over " * row.get("at_least", False) + found
        interval = " to ".join(map(written, row["ci"])) if any(row["ci"]) else ""
        cells = [row["name"], found, interval, percent(row["achieved"], 2)]
        if by_load:
            return cells
        split = [f"{count:,}" for count in row["by_site"] or ()] or [""] * len(names)
        saved = "" if row["saved"] is None else f"{row['saved']:,}"
        return [*cells, *(split if apart else [" + ".join(filter(None, split))]), saved]

    header = ["policy", result["find"], "95% interval", "achieved"]
    header += [] if by_load else [*(names if apart else ["by site"]), "saved"]
    rows = list(map(cells, result["policies"]))
    over = f"{result['episodes']:,} episodes."
    over = f"one replay. Intervals are over its {result['blocks']}." if result["blocks"] else over
    caption = f"For {result['target']} and all of the services' demand, over {over} "
    if by_load:
        return Table("capacity", header, rows, f"{caption}The load is a multiple of the config's.")
    today = [f"{count:,}" for count in result["configured_by_site"]]
    rows.append(["(today)", f"{result['configured']:,}", "", "", *(today if apart else [""]), ""])
    caption += "Demand stays the same, and each site keeps its mix of machines. "
    searched = "No site can lose one more." if apart else "Sites grow in proportion to their jobs."
    caption += searched if any(row["machines"] for row in result["policies"]) else ""
    return Table("capacity", header, rows, caption)


def capacity_advice(result: Result) -> list[str]:
    """Say how to play the best fleet, and whether the placement rule sets its size."""
    sized = [row for row in result["policies"] if row.get("add")]
    if not sized:
        return []
    best = min(sized, key=lambda row: row["machines"])
    add = shlex.quote(f"sites.add=[{','.join(map(str, best['add']))}]")
    options = ["-p", shlex.quote(best["name"]), "--set", add, *result["simulate_options"]]
    advice = [f"To play {best['name']}'s fleet, give `simulate` {' '.join(options)}"]
    if result["placement"] != "worst-fit" and 2 * best["overload_share"] > 1 - best["achieved"] > 0:
        advice.append(
            f"Most of what goes unserved there is overload: {result['placement']} fills machines, "
            "whose services then rise. --set service.placement=worst-fit may need far fewer."
        )
    return advice


def capacity_shortage(result: Result) -> list[str]:
    today = f" on today's {result['configured']:,} machines"
    return shortage(result["background_unserved"], result["span_episodes"], today)


def capacity_verdict(result: Result) -> str:
    return " ".join([*capacity_shortage(result), _best_policy(result)])


def _best_policy(result: Result) -> str:
    local, *others = result["policies"]
    key, sign = ("load_factor", -1) if result["find"] == "load" else ("machines", 1)
    if unbounded := [row["name"] for row in result["policies"] if row.get("at_least")]:
        return (
            f"{', '.join(unbounded)}: the target holds as far as the search goes. Raise the load."
        )
    able = [row for row in others or [local] if row[key]]
    if not able and not local[key]:
        reach = (
            "even at the lowest load"
            if sign < 0
            else f"with {result['searched']} times the machines"
        )
        return f"The target can't be met {reach}: {CAUSES[local['cause']]}."
    best = min(able or [local], key=lambda row: sign * row[key])
    if not local[key]:
        return f"{best['name']} meets the target, which local can't."
    if sign * best[key] >= sign * local[key]:
        needs = (
            f"carries {local[key]:.3g} times the load"
            if sign < 0
            else f"needs {local[key]:,} machines"
        )
        return f"local {needs}, and no policy does better." if others else f"local {needs}."
    if sign < 0:
        return f"{best['name']} carries {best[key] / local[key] - 1:.0%} more load than local."
    return (
        f"{best['name']} saves {best['saved']:,} of the {local[key]:,} machines that local needs."
    )
