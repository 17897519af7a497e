"""A run of queued jobs, or a packing, in words."""

from collections.abc import Mapping

from dcsim.model.metrics import METRICS, Metric
from dcsim.report.numbers import cluster_figure, joined, per_episode, percent, short
from dcsim.study.results import Basis, Comparison, Counted, Row, Sweep, Totals
from dcsim.text import counted, some

NOUNS = {
    "late_share": "late jobs",
    "co2_kg": "CO2",
    "kwh": "energy",
    "offloaded_share": "jobs offloaded",
    "served_share": "work placed",
    "jobs_served_share": "jobs placed",
    "utilisation": "cores used",
}
WATCHED = ("wait_mean_s", "wait_p95_s", "late_share", "co2_kg")  # beside any metric that ranks


def noun(metric: Metric) -> str:
    return NOUNS.get(metric.name, metric.title)


def leading(result: Basis, row: Totals) -> Metric:
    """Return the metric that says most about such a run."""
    if not result.stay:
        return METRICS["wait_mean_s"]
    return METRICS["gpu_allocated" if "gpu_allocated" in row.totals else "utilisation"]


def _value(row: Totals, name: str) -> str:
    return cluster_figure(METRICS[name], row.totals[name]) + (" kg" if name == "co2_kg" else "")


def troubles(result: Basis, rows: Mapping[str, Totals]) -> list[str]:
    """Say which queued jobs the waits don't speak for. `rows` are by where they were measured."""
    said, worst = [], min(rows.values(), key=lambda row: row.totals["jobs_served_share"])
    if share := 1 - worst.totals["jobs_served_share"]:
        jobs = f"{100 * share:.2g}% of the jobs" if share < 0.1 else f"{percent(share)} of the jobs"
        if isinstance(worst, Counted):
            jobs = f"{worst.jobs['lost']:,} of {counted(worst.jobs['arrived'], 'job')}"
        elif len({row.totals["jobs_served_share"] for row in rows.values()}) > 1:
            jobs = f"Up to {jobs}"
        said.append(f"{jobs} could never fit and did not run.")
    if stranded := {name: n for name, row in rows.items() if (n := row.totals["stranded"])}:
        most = max(stranded.values())
        jobs = f"{short(most)} {'job' if most == 1 else 'jobs'} {per_episode(result.record)}"
        jobs = f"Up to {jobs}" if len(set(stranded.values())) > 1 else jobs
        where = f" under {some(list(stranded))}" if len(stranded) < len(rows) else ""
        said.append(
            f"{jobs} could end only once the services were taken off, and count as stranded{where}."
        )
    return said


def outcome(policy: str, row: Totals, basis: Basis) -> list[str]:
    """Sum up one policy."""
    own = row.totals
    if basis.stay:
        jobs = percent(own["jobs_served_share"])
        return [f"{policy} {_allocation(basis, row)} and places {jobs} of the jobs."]
    if not own["slowdown"]:  # which is at least 1 for any job
        return [f"No job runs under {policy}."]
    waits = f"Under {policy} no job waits."
    if own["wait_max_s"]:
        late = f"{_value(row, 'late_share')} are late" if own["late_share"] else "none is late"
        waits = (
            f"Under {policy} the mean wait is {_value(row, 'wait_mean_s')} and the p95 wait "
            f"{_value(row, 'wait_p95_s')}. The jobs' mean slowdown is "
            f"{_value(row, 'slowdown')}, and {late}."
        )
    used = f"The cores are {_value(row, 'utilisation')} used"
    if "gpu_utilisation" in own:
        used = f"The GPUs are {_value(row, 'gpu_utilisation')} used"
    phrases = {"co2_kg": "{} of CO2", "energy_cost": "an energy cost of {}"}
    phrases["evictions"] = "{} eviction" if own["evictions"] == 1 else "{} evictions"
    if costs := [text.format(_value(row, key)) for key, text in phrases.items() if own.get(key)]:
        used += f", with {joined(costs)} {per_episode(basis.record)}"
    return [waits, f"{used}."]


def _allocation(result: Basis, row: Totals) -> str:
    metric = leading(result, row)
    resource = "GPUs" if metric.needs else "cores"
    return f"allocates {_value(row, metric.name)} of the {resource}"


def packed(result: Comparison, best: Row) -> str:
    theirs = _value(result.baseline_row, leading(result, best).name)
    return f"{best.name} {_allocation(result, best)}, and {result.baseline} {theirs}."


def side_effects(result: Comparison, best: Row) -> list[str]:
    """Say how a policy differs from the baseline in what else matters, for better or worse."""
    theirs = result.baseline_row
    changes = [
        f"{noun(METRICS[name])} {_value(best, name)} against {_value(theirs, name)}"
        for name in dict.fromkeys([result.metric, *WATCHED])
        if name != "reward" and name in best.totals and _value(best, name) != _value(theirs, name)
    ]
    return [f"Under {best.name}: {', '.join(changes)}."] if changes else []


def courses(sweep: Sweep) -> list[str]:
    """Say where the baseline starts and ends along the sweep's first key."""
    key, metric, said = next(iter(sweep.vary)), shown_beside(sweep), []
    for (name, others), (first, *rest) in sweep.curves.items():
        if name == sweep.baseline and rest:
            start, end = (_value(row, metric.name) for row in (first, rest[-1]))
            subject = f"With {others}, under {name}" if others else f"Under {name}"
            said.append(
                f"{subject}: {noun(metric)} {start} at {key} = {first.point[key]}, "
                f"and {end} at {rest[-1].point[key]}."
            )
    return said


def shown_beside(sweep: Sweep) -> Metric:
    """Return the metric whose own values a sweep follows, beside the differences."""
    return leading(sweep, sweep.points[0]) if sweep.metric == "reward" else METRICS[sweep.metric]
