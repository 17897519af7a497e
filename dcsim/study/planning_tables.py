"""Sweeps and capacity as tables of text."""

from dcsim.study.presentation import SHARES, Result, Table, amount, relative


def sweep_table(result: Result) -> Table:
    rows, baseline = result["points"], result["baseline"]
    wholes = {str(row["point"]): row["reward"] for row in rows if row["name"] == baseline}
    shares = {key: title for key, title in SHARES.items() if key in rows[0]}

    def cells(row: Result) -> list[str]:
        gain = relative([row["vs_baseline"], *row["vs_baseline_ci"]], wholes[str(row["point"])])
        difference = "{} ({} to {})".format(*gain) + " ~" * (not row["detectable"])
        return [
            *map(str, row["point"].values()),
            row["name"],
            amount(row["reward"]),
            "baseline" if row["name"] == baseline else difference,
            *(f"{row[key]:.1%}" for key in shares),
        ]

    records = [
        row["point"]
        | {"policy": row["name"]}
        | {k: v for k, v in row.items() if isinstance(v, float)}
        for row in rows
    ]
    seeds = f"and {result['seeds']} seeds" if result["seeds"] > 1 else "but not the seed of tuning"
    caption = (
        f"Mean of {result['episodes']} held-out episodes. The 95% intervals cover arrivals "
        f"{seeds}, given the test span. ~ is no detectable difference."
    )
    header = [*result["vary"], "policy", "reward", f"against {baseline}", *shares.values()]
    return Table("results", header, list(map(cells, rows)), caption, records)


def sweep_verdict(result: Result) -> list[str]:
    return [each["sentence"] for each in result["break_even"]]


def capacity_table(result: Result) -> Table:
    by_load = result["find"] == "load"

    def written(value: float | None) -> str:
        return "out of reach" if value is None else f"{value:.3g} ×" if by_load else f"{value:,}"

    def cells(row: Result) -> list[str]:
        found = written(row["load_factor" if by_load else "machines"])
        found = "over " * row.get("at_least", False) + found
        interval = " to ".join(map(written, row["ci"])) if any(row["ci"]) else ""
        split = [" + ".join(map(str, row["by_site"] or ()))] if not by_load else []
        saved = [] if by_load else ["" if row["saved"] is None else str(row["saved"])]
        return [row["name"], found, interval, f"{row['achieved']:.2%}", *split, *saved]

    header = ["policy", result["find"], "95% interval", "achieved"]
    caption = f"For {result['target']} over {result['episodes']} held-out episodes. " + (
        "The load is a multiple of the config's."
        if by_load
        else f"The config has {result['configured']:,} machines. The jobs stay the same, and every "
        "machine, added or not, carries background like those of its site."
    )
    header += [] if by_load else ["by site", "saved"]
    return Table("capacity", header, list(map(cells, result["policies"])), caption)


def capacity_verdict(result: Result) -> str:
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
        return f"The target can't be met {reach}."
    best = min(able or [local], key=lambda row: sign * row[key])
    if not local[key]:
        return f"{best['name']} meets the target, which local can't."
    if sign * best[key] >= sign * local[key]:
        return "No policy does better than local."
    if sign < 0:
        return f"{best['name']} carries {best[key] / local[key] - 1:.0%} more load than local."
    return (
        f"{best['name']} saves {best['saved']:,} of the {local[key]:,} machines that local needs."
    )
