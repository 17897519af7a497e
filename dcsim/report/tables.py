"""Results as tables of text, for the terminal and the page alike."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from dcsim.model.metrics import METRICS, REWARD, Metric
from dcsim.report import savings
from dcsim.report.cluster_columns import Values, cell, topics
from dcsim.report.cluster_sentences import leading, noun
from dcsim.report.numbers import Scale, figure, figure_in, gain, is_cluster, percent, short, yearly
from dcsim.report.sentences import interval_scope, unserved
from dcsim.study.results import (
    Basis,
    Comparison,
    Counted,
    LearningCost,
    Paired,
    Played,
    Row,
    Sweep,
    Totals,
)

Cells = Mapping[str, object]

WIDTH, GAP = 100, 2  # characters of a line, and between two columns
ENERGY = {metric.name: metric.title for metric in METRICS.values() if metric.needs == "energy"}
UNSERVED = {"background_unserved": "services unserved"}
SERVICE = {
    "served_share": "served",
    "wait_mean_s": "mean wait",
    "wait_p95_s": "p95 wait",
    "late_share": "late",
}
SHARES = {"served_share": "served", "offloaded_share": "offloaded"}


@dataclass(frozen=True)
class Table:
    name: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str
    records: Sequence[Cells] = ()  # the same results unrounded, one to a row of a CSV file
    keys: int = 1  # the columns that name a row, which each part of a wide table repeats

    def parts(self, most: int = WIDTH) -> list["Table"]:
        """Return the table in parts of at most so many characters across, each with the keys."""
        columns = list(zip(self.header, *self.rows, strict=True))
        groups = [keys := columns[: self.keys]]
        for column in columns[self.keys :]:
            width = sum(max(map(len, own)) + GAP for own in (*groups[-1], column)) - GAP
            if width > most and len(groups[-1]) > self.keys:
                groups.append(keys)
            groups[-1] = [*groups[-1], column]
        lines = (list(zip(*group, strict=True)) for group in groups)
        return [replace(self, header=header, rows=rows) for header, *rows in lines]


def among(titles: Mapping[str, str], totals: Totals) -> dict[str, str]:
    return {key: title for key, title in titles.items() if key in totals.totals}


def against(study: Comparison | Sweep, own: Paired, baseline: Paired) -> str:
    if own is baseline:
        return "baseline"
    return "{} ({} to {})".format(*gain(study, own, baseline)) + " ~" * (not own.detectable)


def shared_cover(study: Comparison | Sweep, rows: Sequence[Row]) -> str | None:
    """Return what all intervals cover, where a caption may say that in place of a column."""
    covers = {row.interval_covers for row in rows}
    return covers.pop() if is_cluster(study) and len(covers) == 1 else None


def heading(study: Comparison | Sweep, metric: Metric) -> str:
    return noun(metric) if is_cluster(study) and not metric.is_amount else metric.title


def site_tables(result: Played) -> list[Table]:
    """Sum up one policy's episodes, site by site. The first table is `results`."""
    sites: list[tuple[str, Counted]] = [
        (result.site_names[n] if result.site_names else f"site {n}", site)
        for n, site in enumerate(result.sites)
        if len(result.sites) > 1
    ]
    sites.append(("total", result))
    if not is_cluster(result):
        return [_served(result, sites)]

    def values(own: Counted) -> Values:
        jobs = {"jobs": own.jobs["arrived"], "lost": own.jobs["lost"]}
        return own.totals | {key: total / (result.episodes or 1) for key, total in jobs.items()}

    first, *rest = _by_topic(result, "site", [(name, values(own)) for name, own in sites])
    if len(sites) > 1:
        first = replace(first, caption=f"{first.caption} A job counts at its origin.")
        where = "Reward and waste count at a job's origin, and the rest where it runs."
        rest = [replace(table, caption=f"{table.caption} {where}") for table in rest]
    records: list[Cells] = [{"site": name, **values(own)} for name, own in sites]
    return [replace(first, name="results", records=records), *rest]


def _by_topic(result: Basis, key: str, rows: Sequence[tuple[str, Values]]) -> list[Table]:
    return [
        Table(
            topic.name,
            [key, *topic.columns.values()],
            [
                [name, *(cell(column, own[column]) for column in topic.columns)]
                for name, own in rows
            ],
            topic.caption,
            [{key: name} | {column: own[column] for column in topic.columns} for name, own in rows],
        )
        for topic in topics(result, [own for _, own in rows])
    ]


def _served(result: Played, sites: Sequence[tuple[str, Counted]]) -> Table:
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
            *(short(count / (result.episodes or 1)) for count in own.jobs.values()),
        ]
        for name, own in sites
    ]
    records: list[Cells] = [
        {"site": name, **_picked(own, amounts | shares), **own.jobs} for name, own in sites
    ]
    counting = f"All are means of the {result.episodes:,} episodes."
    caption = (
        "Work is in core-hours. The overload, on cores above a machine's limit, is not served. "
    )
    caption += "All are totals over the span." if result.record else counting
    return Table(
        "results", ["", *amounts.values(), *shares.values(), *result.jobs], rows, caption, records
    )


def comparison_tables(result: Comparison) -> list[Table]:
    days = [] if result.stay else [_days(result)]  # a packing is the same on any day
    tables = [_standings(result), *days, _learners(result)]
    if is_cluster(result):
        tables[1:1] = _by_topic(result, "policy", [(r.name, r.totals) for r in result.policies])
    tables[1:1] = [_savings(result)] if savings.applies(result) else []
    return [table for table in tables if table.rows]


def _picked(totals: Totals, keys: Iterable[str]) -> dict[str, float]:
    return {key: totals.totals[key] for key in keys}


def _estimate(name: str, mean: float, interval: Sequence[float]) -> dict[str, float]:
    return {name: mean, f"{name}_low": interval[0], f"{name}_high": interval[1]}


def _standings(result: Comparison) -> Table:
    rows, baseline, metric = result.policies, result.baseline, METRICS[result.metric]
    beside = among({"reward": "reward"} | SHARES | ENERGY, rows[0])
    beside.pop(metric.name, None)
    shown, covers = {} if is_cluster(result) else beside, shared_cover(result, rows)
    stored = [key for key in rows[0].totals if key != metric.name] if is_cluster(result) else beside
    lead = [leading(result, rows[0])] if result.stay and metric is REWARD else []
    gap = ["gap closed"] if rows[0].gap_closed is not None else []

    def cells(row: Row) -> list[str]:
        own = row.metrics[metric.name]
        return [
            row.name,
            *(figure_in(result, each, row.totals[each.name]) for each in lead),
            figure_in(result, metric, own.mean),
            " to ".join(
                figure_in(result, metric, end) for end in _possible(result, metric, own.ci)
            ),
            *([] if covers else [row.interval_covers]),
            against(result, own, result.baseline_row.metrics[metric.name])
            + (" *" if savings.less_work(result, row) else ""),
            *(f"{row.gap_closed:.1%}" for _ in gap),
            *(figure(METRICS[key], row.totals[key]) for key in shown),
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
            **_picked(row, stored),
            "interval_covers": row.interval_covers,
        }

    header = [
        "policy",
        *map(noun, lead),
        heading(result, metric),
        "95% interval",
        *([] if covers else ["covers"]),
        f"against {baseline}",
        *gap,
        *shown.values(),
    ]
    caption = f"{interval_scope(result, covers)} ~ is no detectable difference."
    if savings.false_savings(result):
        caption += " * does less work, so this is no saving."
    if metric is REWARD:
        caption += f" {result.bound_note}"
    return Table("results", header, list(map(cells, rows)), caption, list(map(record, rows)))


def _savings(result: Comparison) -> Table:
    """Show each saving for a year, beside what it costs in service."""
    metric, rows = METRICS[result.metric], result.policies
    unit, size = {"co2_kg": ("tonnes", 1000), "kwh": ("MWh", 1000)}.get(metric.name, ("cost", 1))
    costs = among(SERVICE, rows[0])

    def saved(row: Row) -> list[float] | None:
        own = row.metrics[metric.name]
        values = own.vs_baseline, *reversed(own.vs_baseline_ci)
        return (
            None
            if savings.less_work(result, row)
            else [yearly(result, -v) / size + 0 for v in values]
        )

    def cells(row: Row) -> list[str]:
        figures = ["baseline", ""] if row.name == result.baseline else ["does less work", ""]
        if row.name != result.baseline and (own := saved(row)):
            figures = [short(own[0]), f"{short(own[1])} to {short(own[2])}"]
        return [row.name, *figures, *(figure_in(result, METRICS[k], row.totals[k]) for k in costs)]

    header = ["policy", f"{unit} saved a year", "95% interval", *costs.values()]
    records = [
        {"policy": r.name, header[1]: next(iter(saved(r) or ()), None), **_picked(r, costs)}
        for r in rows
    ]
    caption = f"Against {result.baseline}, if the whole year were like the days that count."
    return Table("savings", header, list(map(cells, rows)), caption, records)


def _possible(result: Comparison, metric: Metric, interval: Sequence[float]) -> Sequence[float]:
    """Waits are so skewed that an interval may reach below 0, where there are none."""
    if metric is REWARD or not is_cluster(result):
        return interval
    low, high = interval
    return max(1 if metric.name == "slowdown" else 0, low), min(
        1, high
    ) if metric.is_share else high


def _days(result: Comparison) -> Table:
    days = [day.day for day in result.policies[0].by_day]
    scale = Scale.of(result, result.baseline_row.metrics[result.metric])
    others = [row for row in result.policies if row.name != result.baseline]
    rows = [
        [day, *("{} ({} to {})".format(*scale.written(own.mean, own.ci)) for own in same_day)]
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
    scaled = all(cost.trained_quality is not None for _, cost in learners)

    def cells(row: Row, cost: LearningCost) -> list[str]:
        qualities = cost.untrained_quality, cost.trained_quality
        scores = qualities if scaled else (cost.untrained_reward, cost.trained_reward)
        sent = cost.learning_bytes, cost.simulating_bytes
        episodes, seconds = cost.episodes_to_quality, cost.seconds_to_quality
        return [
            row.name,
            *("" if own is None else f"{own:.0%}" if scaled else f"{own:,.1f}" for own in scores),
            f"{cost.episodes:,}",
            f"{cost.seconds:,.1f}",
            *(f"{size / 1e6:,.2f}" if cost.bytes_sent else "none" for size in sent),
            f"{cost.seeds_at_quality} of {row.seeds}",
            "" if episodes is None else f"{episodes:,.0f} ep., {seconds:.1f} s",
        ]

    records = [
        {"learner": row.name, "seeds": row.seeds}
        | cost.model_dump(exclude={"bytes_sent"})
        | {f"{kind}_bytes": cost.bytes_sent.get(kind, 0) for kind in kinds}
        for row, cost in learners
    ]
    caption = (
        f"The goal is {result.quality}. Untrained and trained are "
        f"{'shares of that way' if scaled else 'rewards there'}. Episodes, seconds and MB sent "
        "are those of one seed's whole run; a learner that runs in one process sends none. Last "
        "come the seeds that got to the goal, and the median that it took them."
    )
    header = ["learner", "untrained", "trained", "episodes", "seconds"]
    header += ["MB to learn", "MB to simulate", "at goal", "after"]
    rows = [cells(*each) for each in learners]
    return Table("learners", header, rows, caption, records, keys=1)
