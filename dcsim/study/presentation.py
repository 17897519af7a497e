"""Results as tables of text, for the terminal and the report alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Result = Mapping[str, Any]


@dataclass(frozen=True)
class Table:
    name: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str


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


def comparison_tables(result: Result) -> list[Table]:
    tables = [_standings(result), _days(result), _learners(result)]
    return [table for table in tables if table.rows]


def _difference(result: Result, mean: float, interval: Sequence[float]) -> str:
    return "{} ({} to {})".format(*relative([mean, *interval], baseline_reward(result)))


def _standings(result: Result) -> Table:
    rows, baseline = result["policies"], result["baseline"]
    gaps = all(row.get("gap_closed") is not None for row in rows)

    def cells(row: Result) -> list[str]:
        difference = _difference(result, row["vs_baseline"], row["vs_baseline_ci"])
        return [
            row["name"],
            amount(row["reward"]),
            " to ".join(map(amount, row["ci"])),
            "baseline" if row["name"] == baseline else difference + " ~" * (not row["detectable"]),
            *([f"{row['gap_closed']:.1%}"] if gaps else []),
            f"{row['served_share']:.1%}",
            f"{row['offloaded_share']:.1%}",
        ]

    header = ["policy", "reward", "95% interval", f"against {baseline}", *["gap closed"] * gaps]
    seeds = max(row["seeds"] for row in rows)
    covered = f"arrivals and {seeds} seeds of training and tuning" if seeds > 1 else "arrivals only"
    caption = (
        f"Mean of the same {result['episodes']} held-out episodes. Intervals cover {covered}, "
        f"given the test span. ~ is no detectable difference. {result['bound_note']}"
    )
    return Table("results", [*header, "served", "offloaded"], list(map(cells, rows)), caption)


def _days(result: Result) -> Table:
    days = [day["day"] for day in result["policies"][0]["by_day"]]
    rows = [
        [row["name"], *(_difference(result, day["mean"], day["ci"]) for day in row["by_day"])]
        for row in result["policies"]
        if row["name"] != result["baseline"] and len(days) > 1
    ]
    caption = (
        f"Against {result['baseline']}, day by day. Other days may differ as much as these do."
    )
    return Table("days", ["policy", *days], rows, caption)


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

    caption = (
        f"Seeds that got {result['quality']}, the median episodes and seconds that took, "
        "and the MB sent in a whole run."
    )
    header = ["learner", "seeds", "episodes", "seconds", *kinds]
    return Table("learners", header, list(map(cells, learners)), caption)
