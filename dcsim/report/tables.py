"""Results as tables of text, for the terminal and the page alike."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from dcsim.model.metrics import METRICS
from dcsim.report.sentences import figure, gain, interval_scope, percent, relative, unserved
from dcsim.study.results import Comparison, Counted, LearningCost, Paired, Played, Row, Totals

Cells = Mapping[str, object]

ENERGY = {metric.name: metric.title for metric in METRICS.values() if metric.needs == "energy"}
UNSERVED = {"background_unserved": "services unserved"}
SHARES = {"served_share": "served", "offloaded_share": "offloaded"}


@dataclass(frozen=True)
class Table:
    name: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str
    records: Sequence[Cells] = ()  # the same results unrounded, one to a row of a CSV file


def among(titles: Mapping[str, str], totals: Totals) -> dict[str, str]:
    return {key: title for key, title in titles.items() if key in totals.totals}


def against(own: Paired, baseline: Paired) -> str:
    if own is baseline:
        return "baseline"
    return "{} ({} to {})".format(*gain(own, baseline)) + " ~" * (not own.detectable)


def site_table(result: Played) -> Table:
    """Sum up one policy's episodes, site by site."""
    sites: list[tuple[str, Counted]] = [
        (result.site_names[n] if result.site_names else f"site {n}", site)
        for n, site in enumerate(result.sites)
    ]
    sites.append(("total", result))
    amounts = {
        "reward": "reward",
        "work_served": "work",
        "link_cost": "link cost",
        "overload": "overload",
    }
    amounts |= (UNSERVED if unserved(result) else {}) | among(ENERGY, result)
    shares = {"served_share": "served", "utilisation": "utilisation"}
    rows = [
        [
            name,
            *(f"{own.totals[key]:,.1f}" for key in amounts),
            *(percent(own.totals[key]) for key in shares),
            *(f"{count:,}" for count in own.jobs.values()),
        ]
        for name, own in sites
    ]
    records: list[Cells] = [
        {"site": name, **_picked(own, amounts | shares), **own.jobs} for name, own in sites
    ]
    counting = f"Amounts are per episode; jobs are counted over all {result.episodes:,}."
    caption = (
        "Work is in core-hours. The overload, on cores above a machine's limit, is not served. "
    )
    caption += "All are totals over the span." if result.record else counting
    return Table(
        "results", ["", *amounts.values(), *shares.values(), *result.jobs], rows, caption, records
    )


def comparison_tables(result: Comparison) -> list[Table]:
    tables = [_standings(result), _days(result), _learners(result)]
    return [table for table in tables if table.rows]


def _picked(totals: Totals, keys: Iterable[str]) -> dict[str, float]:
    return {key: totals.totals[key] for key in keys}


def _estimate(name: str, mean: float, interval: Sequence[float]) -> dict[str, float]:
    return {name: mean, f"{name}_low": interval[0], f"{name}_high": interval[1]}


def _standings(result: Comparison) -> Table:
    rows, baseline, metric = result.policies, result.baseline, METRICS[result.metric]
    beside = among({"reward": "reward"} | SHARES | ENERGY, rows[0])
    beside.pop(metric.name, None)
    gap = ["gap closed"] if rows[0].gap_closed is not None else []

    def cells(row: Row) -> list[str]:
        own = row.metrics[metric.name]
        return [
            row.name,
            figure(metric, own.mean),
            " to ".join(figure(metric, end) for end in own.ci),
            row.interval_covers,
            against(own, result.baseline_row.metrics[metric.name]),
            *(f"{row.gap_closed:.1%}" for _ in gap),
            *(figure(METRICS[key], row.totals[key]) for key in beside),
        ]

    def record(row: Row) -> Cells:
        own = row.metrics[metric.name]
        return {
            "policy": row.name,
            "baseline": baseline,
            **_estimate(metric.name, own.mean, own.ci),
            **_estimate("vs_baseline", own.vs_baseline, own.vs_baseline_ci),
            "detectable": own.detectable,
            **({"gap_closed": row.gap_closed} if gap else {}),
            **_picked(row, beside),
            "interval_covers": row.interval_covers,
        }

    header = [
        "policy",
        metric.title,
        "95% interval",
        "covers",
        f"against {baseline}",
        *gap,
        *beside.values(),
    ]
    caption = f"{interval_scope(result)} ~ is no detectable difference. {result.bound_note}"
    return Table("results", header, list(map(cells, rows)), caption, list(map(record, rows)))


def _days(result: Comparison) -> Table:
    days = [day.day for day in result.policies[0].by_day]
    whole = result.baseline_row.metrics[result.metric].mean
    others = [row for row in result.policies if row.name != result.baseline]
    rows = [
        [day, *("{} ({} to {})".format(*relative([own.mean, *own.ci], whole)) for own in same_day)]
        for day, *same_day in zip(days, *(row.by_day for row in others), strict=True)
        if len(days) > 1 and others
    ]
    header = ["day", *(row.name for row in others)]
    if len(days) < len(others):  # whichever way is narrower
        header, *rows = map(list, zip(["policy", *header[1:]], *rows, strict=True))
        rows = rows if len(days) > 1 else []
    records = [
        {"policy": row.name, "baseline": result.baseline, "day": day.day}
        | _estimate("vs_baseline", day.mean, day.ci)
        for row in others
        for day in row.by_day
    ]
    caption = f"Against {result.baseline}, day by day. Other days may differ as much as these do."
    return Table("days", header, rows, caption, records)


def _learners(result: Comparison) -> Table:
    learners = [(row, row.learning) for row in result.policies if row.learning]
    kinds = list(dict.fromkeys(kind for _, cost in learners for kind in cost.bytes_sent))

    def cells(row: Row, cost: LearningCost) -> list[str]:
        episodes, seconds = cost.episodes_to_quality, cost.seconds_to_quality
        return [
            row.name,
            f"{cost.seeds_at_quality} of {row.seeds}",
            *(["", ""] if episodes is None else [f"{episodes:,.0f}", f"{seconds:.1f}"]),
            *(f"{cost.bytes_sent.get(kind, 0) / 1e6:,.2f}" for kind in kinds),
        ]

    reaching = {"seeds_at_quality", "episodes_to_quality", "seconds_to_quality"}
    records = [
        {"learner": row.name, "seeds": row.seeds}
        | cost.model_dump(include=reaching)
        | {f"{kind}_bytes": cost.bytes_sent.get(kind, 0) for kind in kinds}
        for row, cost in learners
    ]
    caption = (
        f"Seeds that got {result.quality}, the median episodes and seconds that took, "
        "and the MB sent in a whole run."
    )
    header = ["learner", "seeds", "episodes", "seconds", *kinds]
    return Table("learners", header, [cells(*each) for each in learners], caption, records)
