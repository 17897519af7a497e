"""Results as tables of text, for the terminal and the report alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Result = Mapping[str, Any]
Record = Mapping[str, str | float | None]

ENERGY = {"kwh": "kWh", "energy_cost": "energy cost", "co2_kg": "kg CO2"}
UNSERVED = {"background_unserved": "services unserved"}
SHARES = {"gap_closed": "gap closed", "served_share": "served", "offloaded_share": "offloaded"}


@dataclass(frozen=True)
class Table:
    name: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str
    records: Sequence[Record] = ()  # the same results unrounded, one to a row of a CSV file


def relative(differences: Sequence[float], baseline_reward: float) -> list[str]:
    """Write differences as shares of the baseline's reward, if that is positive."""
    return [
        f"{value / baseline_reward:+.2%}" if baseline_reward > 0 else f"{value:+,.2f}"
        for value in differences
    ]


def amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:,.2f}"


def baseline_reward(result: Result) -> float:
    return next(row["reward"] for row in result["policies"] if row["name"] == result["baseline"])


def per_episode(record: bool | None) -> str:
    return "over the span" if record else "an episode"


def shortage(unserved: float, span_episodes: int | None, where: str = "") -> list[str]:
    """Say that services found no room, if any did. That leads every answer."""
    if not (total := unserved * (span_episodes or 1)):
        return []
    hours, mean = (
        amount(total) if total >= 0.01 else "Under 0.01",
        "" if span_episodes else " an episode",
    )
    return [f"{hours} core-hours of the services' demand go unserved{mean}{where}."]


def played_shortage(played: Result) -> list[str]:
    short = [site["name"] for site in played["sites"] if site.get("background_unserved")]
    where = f", from {', '.join(short)}"
    return shortage(played.get("background_unserved", 0), played.get("span_episodes"), where)


def simulation_verdict(policy: str, played: Result, earnings: str = "") -> str:
    """`earnings` goes before what the policy serves."""
    return " ".join(
        [
            *played_shortage(played),
            f"{policy} {earnings}serves {percent(played['served_share'])} of the work "
            f"and offloads {played['offloaded_share']:.1%} of the jobs.",
        ]
    )


def percent(share: float, digits: int = 1) -> str:
    """Only all is 100%."""
    return f"{min(share, 1 - 0.01 / 10**digits) if share < 1 else share:.{digits}%}"


def interval_scope(result: Result) -> str:
    """Say what a study's amounts are, and what their intervals cover."""
    covered = "An interval covers what its row says, and a difference also what the baseline's says"
    if "episodes" not in result:
        return f"Returns are exact. {covered}."
    if result.get("record"):
        return f"Totals of one replay, whose days are taken in {result['blocks']}. {covered}."
    return f"Mean of the same {result['episodes']:,} episodes. {covered}, given the days."


def covers(row: Result) -> str:
    """A row of version 1 has only its number of seeds."""
    seeds = f", {row['seeds']} seeds" if row["seeds"] > 1 else ""
    return row.get(
        "interval_covers", f"arrivals{seeds}" if "flows" in row else seeds[2:] or "exact"
    )


def site_table(result: Result) -> Table:
    """Sum up one policy's episodes, site by site."""
    names = result["site_names"] or [f"site {site}" for site in range(len(result["sites"]))]
    sites = list(zip(names, result["sites"], strict=True))
    sites.append(("total", result))
    energy = {key: title for key, title in ENERGY.items() if key in result}
    short = UNSERVED if result.get("background_unserved") else {}
    amounts = ("reward", "work_served", "link_cost", "overload", *short, *energy)
    shares = ("served_share", "utilisation")
    header = ["reward", "work", "link cost", "overload", *short.values(), *energy.values()]
    header += ["served", "utilisation", *result["jobs"]]
    rows = [
        [
            name,
            *(f"{totals[key]:,.1f}" for key in amounts),
            *(percent(totals[key]) for key in shares),
            *(f"{count:,}" for count in totals["jobs"].values()),
        ]
        for name, totals in sites
    ]
    records = [
        {"site": name} | _picked(totals, *amounts, *shares) | totals["jobs"]
        for name, totals in sites
    ]
    counting = f"Amounts are per episode; jobs are counted over all {result['episodes']:,}."
    caption = (
        "Work is in core-hours. The overload, on cores above a machine's limit, is not served. "
    )
    caption += "All are totals over the span." if result.get("record") else counting
    return Table("results", ["", *header], rows, caption, records)


def losses(result: Result) -> list[str]:
    """Say why jobs were lost, if any were."""
    ranked = any(jobs["high"] for jobs in result["lost"].values())
    counts = "{low:,} low and {high:,} high" if ranked else "{low:,}"
    causes = [
        f"{cause.replace('_', ' ')} {counts.format(**jobs)}"
        for cause, jobs in result["lost"].items()
        if any(jobs.values())
    ]
    by = "cause and priority" if ranked else "cause"
    return [f"Lost, by {by}: {'; '.join(causes)}."] if causes else []


def filling(result: Result) -> list[str]:
    """Say how much of the trace was filled in, if any was."""
    share = result.get("filled_share")
    return (
        [f"{100 * share:.2g}% of the CPU values lay in gaps, and were filled in."] if share else []
    )


def throughput(result: Result) -> str:
    split, rate = result["process_seconds"], result["decisions"] / result["seconds"]
    shares = [f"{name} {part / sum(split.values()):.0%}" for name, part in split.items()]
    return f"in {result['seconds']:.2f} s ({rate:,.0f} decisions a second; {', '.join(shares)})."


def training_effort(result: Result) -> list[str]:
    factor = result["decomposability"]
    sent = [f"{kind} {size / 1e6:,.2f}" for kind, size in result["bytes_sent"].items()]
    return [
        f"{result['episodes']:,} episodes, {result['decisions']:,} decisions and "
        f"{result['updates']:,} updates {throughput(result)}",
        f"{result['messages']:,} messages. MB sent: {', '.join(sent) or 0}.",
        *([] if factor is None else [f"Decomposability factor: {factor:.2f}."]),
    ]


def earnings(result: Result) -> str:
    """Say what a trained policy earns."""
    earns = f"{result['agent']} earns {result['reward']:,.2f}"
    if test := result.get("test"):
        episodes = f"an episode over {test['episodes']} held-out episodes"
        earns += " over the test days." if test.get("record") else f" {episodes}."
        return " ".join([*played_shortage(test), earns])
    gap = f"{result['gap_closed']:.1%} of the way from a random policy to the optimum"
    return f"{earns} an episode, {gap}."


def comparison_tables(result: Result) -> list[Table]:
    tables = [_standings(result), _days(result), _learners(result)]
    return [table for table in tables if table.rows]


def _picked(source: Result, *keys: str) -> dict[str, Any]:
    return {key: source[key] for key in keys}


def _estimate(name: str, mean: float, interval: Sequence[float]) -> dict[str, float]:
    return {name: mean, f"{name}_low": interval[0], f"{name}_high": interval[1]}


def _difference(result: Result, mean: float, interval: Sequence[float]) -> str:
    return "{} ({} to {})".format(*relative([mean, *interval], baseline_reward(result)))


def _standings(result: Result) -> Table:
    rows, baseline = result["policies"], result["baseline"]
    shares = {key: title for key, title in SHARES.items() if rows[0].get(key) is not None}
    energy = {key: title for key, title in ENERGY.items() if key in rows[0]}

    def cells(row: Result) -> list[str]:
        difference = _difference(result, row["vs_baseline"], row["vs_baseline_ci"])
        return [
            row["name"],
            amount(row["reward"]),
            " to ".join(map(amount, row["ci"])),
            covers(row),
            "baseline" if row["name"] == baseline else difference + " ~" * (not row["detectable"]),
            *(percent(row[key]) if key == "served_share" else f"{row[key]:.1%}" for key in shares),
            *(amount(row[key]) for key in energy),
        ]

    records = [
        {"policy": row["name"], "baseline": baseline}
        | _estimate("reward", row["reward"], row["ci"])
        | _estimate("vs_baseline", row["vs_baseline"], row["vs_baseline_ci"])
        | _picked(row, "detectable", *shares, *energy)
        | {"interval_covers": covers(row)}
        for row in rows
    ]
    header = ["policy", "reward", "95% interval", "covers", f"against {baseline}", *shares.values()]
    caption = f"{interval_scope(result)} ~ is no detectable difference. {result['bound_note']}"
    return Table("results", [*header, *energy.values()], list(map(cells, rows)), caption, records)


def _days(result: Result) -> Table:
    days = [day["day"] for day in result["policies"][0]["by_day"]]
    others = [row for row in result["policies"] if row["name"] != result["baseline"]]
    rows = [
        [day, *(_difference(result, own["mean"], own["ci"]) for own in same_day)]
        for day, *same_day in zip(days, *(row["by_day"] for row in others), strict=True)
        if len(days) > 1 and others
    ]
    header = ["day", *(row["name"] for row in others)]
    if len(days) < len(others):  # whichever way is narrower
        header, *rows = map(list, zip(["policy", *header[1:]], *rows, strict=True))
        rows = rows if len(days) > 1 else []
    records = [
        {"policy": row["name"], "baseline": result["baseline"], "day": day["day"]}
        | _estimate("vs_baseline", day["mean"], day["ci"])
        for row in others
        for day in row["by_day"]
    ]
    caption = (
        f"Against {result['baseline']}, day by day. Other days may differ as much as these do."
    )
    return Table("days", header, rows, caption, records)


def _learners(result: Result) -> Table:
    learners = [row for row in result["policies"] if row["learning"]]
    kinds = list(dict.fromkeys(kind for row in learners for kind in row["learning"]["bytes_sent"]))

    def cells(row: Result) -> list[str]:
        cost = row["learning"]
        episodes, seconds = cost["episodes_to_quality"], cost["seconds_to_quality"]
        return [
            row["name"],
            f"{cost['seeds_at_quality']} of {row['seeds']}",
            *(["", ""] if episodes is None else [f"{episodes:,.0f}", f"{seconds:.1f}"]),
            *(f"{cost['bytes_sent'].get(kind, 0) / 1e6:,.2f}" for kind in kinds),
        ]

    records = [
        {"learner": row["name"], "seeds": row["seeds"]}
        | _picked(row["learning"], "seeds_at_quality", "episodes_to_quality", "seconds_to_quality")
        | {f"{kind}_bytes": row["learning"]["bytes_sent"].get(kind, 0) for kind in kinds}
        for row in learners
    ]
    caption = (
        f"Seeds that got {result['quality']}, the median episodes and seconds that took, "
        "and the MB sent in a whole run."
    )
    header = ["learner", "seeds", "episodes", "seconds", *kinds]
    return Table("learners", header, list(map(cells, learners)), caption, records)
