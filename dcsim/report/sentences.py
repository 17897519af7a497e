"""Results in words, for the terminal, the page and `--json` alike."""

from itertools import pairwise

from pydantic import JsonValue

from dcsim.model.metrics import METRICS, REWARD
from dcsim.report import cluster_sentences, savings
from dcsim.report.capacity_sentences import capacity_verdict
from dcsim.report.numbers import (
    figure,
    gain,
    is_cluster,
    is_queued,
    per_episode,
    percent,
    shortage,
)
from dcsim.study.results import (
    Basis,
    BreakEven,
    Capacity,
    Comparison,
    Played,
    Result,
    Row,
    Simulation,
    Study,
    Sweep,
    Totals,
    Training,
)
from dcsim.text import counted
from trace_tools.durations import format_duration


def unserved(totals: Totals) -> float:
    return totals.totals.get("background_unserved", 0)


def played_shortage(played: Played) -> list[str]:
    short = ", ".join(site.name for site in played.sites if unserved(site))
    troubles = cluster_sentences.troubles(played, {"": played}) if is_queued(played) else []
    return [*shortage(unserved(played), played.span_episodes, f", from {short}"), *troubles]


def simulation_verdict(policy: str, played: Played, earnings: str = "") -> str:
    """`earnings` goes before what the policy serves, where that is what a run is about."""
    if is_cluster(played):
        said = cluster_sentences.outcome(policy, played, played)
        return " ".join([*played_shortage(played), *said])
    served, offloaded = played.totals["served_share"], played.totals["offloaded_share"]
    outcome = f"serves {percent(served)} of the work and offloads {offloaded:.1%} of the jobs."
    return " ".join([*played_shortage(played), f"{policy} {earnings}{outcome}"])


def interval_scope(result: Study, covers: str | None = None) -> str:
    """Say what a study's amounts are, and what their intervals cover: in every row, `covers`."""
    covered = "An interval covers what its row says, and a difference also what the baseline's says"
    covered = f"Intervals cover the {covers}" if covers else covered
    if result.episodes is None:
        return f"Returns are exact. {covered}."
    if result.record:
        return f"Totals of one replay, whose days are taken in {result.blocks}. {covered}."
    return f"Mean of the same {result.episodes:,} episodes. {covered}, given the days."


def losses(result: Played) -> list[str]:
    """Say why jobs were lost, if any were."""
    ranked = any(jobs["high"] for jobs in result.lost.values())
    counts = "{low:,} low and {high:,} high" if ranked else "{low:,}"
    causes = [
        f"{cause.replace('_', ' ')} {counts.format(**jobs)}"
        for cause, jobs in result.lost.items()
        if any(jobs.values())
    ]
    by = "cause and priority" if ranked else "cause"
    over = "" if result.record else f" in all {counted(result.episodes or 1, 'episode')}"
    return [f"Lost{over}, by {by}: {'; '.join(causes)}."] if causes else []


def filling(result: Basis) -> list[str]:
    """Say how much of the trace was filled in, if any was."""
    share = result.filled_share
    return (
        [f"{100 * share:.2g}% of the CPU values lay in gaps, and were filled in."] if share else []
    )


def throughput(result: Simulation | Training) -> str:
    split, rate = result.process_seconds, result.decisions / result.seconds
    shares = [f"{name} {part / sum(split.values()):.0%}" for name, part in split.items()]
    return f"in {result.seconds:.2f} s ({rate:,.0f} decisions a second; {', '.join(shares)})."


def training_effort(result: Training) -> list[str]:
    factor = result.decomposability
    sent = [f"{kind} {size / 1e6:,.2f}" for kind, size in result.bytes_sent.items()]
    return [
        f"{result.episodes:,} episodes, {result.decisions:,} decisions and "
        f"{result.updates:,} updates {throughput(result)}",
        f"{result.messages:,} messages. MB sent: {', '.join(sent) or 0}.",
        *([] if factor is None else [f"Decomposability factor: {factor:.2f}."]),
    ]


def earnings(result: Training) -> str:
    """Say what a trained policy earns."""
    earns = f"{result.agent} earns {result.reward:,.2f}"
    if test := result.test:
        if is_cluster(test):
            return simulation_verdict(result.agent, test)
        episodes = f"an episode over {test.episodes} held-out episodes"
        earns += " over the test days." if test.record else f" {episodes}."
        return " ".join([*played_shortage(test), earns])
    gap = f"{result.gap_closed:.1%} of the way from a random policy to the optimum"
    return f"{earns} an episode, {gap}."


def best_other(result: Comparison) -> Row | None:
    """Return the best policy but the baseline. One that detectably beats that comes first.

    Those that only seem to save, by doing less work, come last.
    """
    metric = METRICS[result.metric]

    def rank(row: Row) -> tuple[bool, bool, float]:
        own = row.metrics[metric.name]
        return not savings.less_work(result, row), own.wins(metric), metric.sign * own.mean

    return max(
        (row for row in result.policies if row.name != result.baseline), key=rank, default=None
    )


def comparison_shortage(result: Comparison) -> list[str]:
    rows = {row.name: row for row in result.policies}
    troubles = cluster_sentences.troubles(result, rows) if is_queued(result) else []
    return [*shortage(unserved(result.policies[0]), result.span_episodes), *troubles]


def comparison_verdict(result: Comparison) -> str:
    best = best_other(result)
    if best and savings.less_work(result, best):
        return " ".join([*comparison_shortage(result), *savings.false_savings(result)])
    said = [_standing(result), *(savings.saving(result, best) if best else ())]
    if best and result.stay:
        said.insert(0, cluster_sentences.packed(result, best))
    elif best and is_queued(result):
        said += cluster_sentences.side_effects(result, best)
    said += savings.false_savings(result)
    return " ".join([*comparison_shortage(result), *said])


def _standing(result: Comparison) -> str:
    metric, baseline, best = METRICS[result.metric], result.baseline, best_other(result)
    theirs, on = result.baseline_row.metrics[metric.name], _on(result)
    if best is None and is_cluster(result):
        return " ".join(cluster_sentences.outcome(baseline, result.baseline_row, result))
    if best is None and metric is REWARD:
        return f"{baseline} earns {theirs.mean:,.2f} {per_episode(result.record)}."
    if best is None:
        return f"{baseline}'s {metric.name} is {figure(metric, theirs.mean)}."
    own = best.metrics[metric.name]
    figures = "{} (95% interval {} to {})".format(*gain(result, own, theirs))
    if not own.detectable:
        return (
            f"There is no detectable difference{on} between {best.name} and {baseline}: {figures}."
        )
    if own.wins(metric):
        return f"{best.name} beats {baseline}{on}{':' if on else ' by'} {figures}."
    return f"No policy beats {baseline}{on}; the closest is {best.name} at {figures}."


def _on(study: Comparison | Sweep) -> str:
    metric = METRICS[study.metric]
    if is_cluster(study):
        return f" on {cluster_sentences.noun(metric)}"
    return "" if metric is REWARD else f" on {metric.name}"


def break_even(sweep: Sweep, crossing: BreakEven) -> str:
    metric = METRICS[sweep.metric]
    key = crossing.key
    curve = sweep.curves[crossing.name, crossing.where]
    values, gains = [row.point[key] for row in curve], [row.metrics[metric.name] for row in curve]
    wins, baseline = [each.wins(metric) for each in gains], sweep.baseline + _on(sweep)
    subject = f"With {crossing.where}, {crossing.name}" if crossing.where else crossing.name
    if not crossing.between:
        loses = all(each.detectable for each in gains)
        verb = "beats" if wins[0] else "loses to" if loses else "does not detectably beat"
        return f"{subject} {verb} {baseline} at every {key} from {values[0]} to {values[-1]}."

    def written(size: float) -> str:
        return format_duration(round(size)) if isinstance(values[0], str) else f"{size:.3g}"

    where = "some {} between {} and {}".format(key, *crossing.between)
    if crossing.value is not None and crossing.ci:
        interval = " to ".join(map(written, crossing.ci))
        where = f"{key} = {written(crossing.value)} (95% interval {interval})"
    changes = sum(before != after for before, after in pairwise(wins))
    again = " That changes again further on: see the table." if changes > 1 else ""
    return f"{subject} beats {baseline} {'below' if wins[0] else 'above'} {where}.{again}"


def as_json(result: Result) -> dict[str, JsonValue]:
    """Return what `--json` prints: a result's numbers, with its verdict."""
    content = result.to_json()
    match result:
        case Simulation():
            return {"verdict": simulation_verdict(result.policy, result), **content}
        case Comparison():
            return {"verdict": comparison_verdict(result), **content}
        case Capacity():
            return {"verdict": capacity_verdict(result), **content}
        case Sweep():
            said = [
                each.to_json() | {"sentence": break_even(result, each)}
                for each in result.break_even
            ]
            return content | {"break_even": [*said]}
    return content
