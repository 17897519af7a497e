"""Results in words, for the terminal, the page and `--json` alike."""

import shlex
from itertools import pairwise

from pydantic import JsonValue

from dcsim.model.metrics import METRICS, REWARD
from dcsim.report import cluster_sentences
from dcsim.report.numbers import (
    amount,
    figure,
    gain,
    is_cluster,
    is_queued,
    per_episode,
    percent,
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
    Sized,
    Study,
    Sweep,
    Totals,
    Training,
)
from dcsim.text import counted
from trace_tools.durations import format_duration

CAUSES = {
    "services": "some of the services find no room",
    "outage": "too many jobs are lost to the outage",
    "no_room": "too many jobs fit on no machine",
    "waiting": "jobs still wait too long, or miss another target",
    "overload": "too much work runs above the machines' limit",
}


def unserved(totals: Totals) -> float:
    return totals.totals.get("background_unserved", 0)


def shortage(unserved: float, span_episodes: int | None, where: str = "") -> list[str]:
    """Say that services found no room, if any did. That leads every answer."""
    if not (total := unserved * (span_episodes or 1)):
        return []
    hours = amount(total) if total >= 0.01 else "Under 0.01"
    mean = "" if span_episodes else " an episode"
    return [f"{hours} core-hours of the services' demand go unserved{mean}{where}."]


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
    return [f"Lost, by {by}: {'; '.join(causes)}."] if causes else []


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
    """Return the best policy but the baseline. One that detectably beats that comes first."""
    metric = METRICS[result.metric]

    def rank(row: Row) -> tuple[bool, float]:
        return row.metrics[metric.name].wins(metric), metric.sign * row.metrics[metric.name].mean

    return max(
        (row for row in result.policies if row.name != result.baseline), key=rank, default=None
    )


def comparison_shortage(result: Comparison) -> list[str]:
    rows = {row.name: row for row in result.policies}
    troubles = cluster_sentences.troubles(result, rows) if is_queued(result) else []
    return [*shortage(unserved(result.policies[0]), result.span_episodes), *troubles]


def comparison_verdict(result: Comparison) -> str:
    said, best = [_standing(result), *_less_work(result)], best_other(result)
    if best and result.stay:
        said.insert(0, cluster_sentences.packed(result, best))
    elif best and is_queued(result):
        said += cluster_sentences.side_effects(result, best)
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


def _less_work(result: Comparison) -> list[str]:
    """Any cost falls for a policy that turns work away, so a verdict on one says if it does."""
    best = best_other(result)
    if best is None or METRICS[result.metric].better != "lower":
        return []
    own, theirs = (row.metrics["served_share"] for row in (best, result.baseline_row))
    if own.vs_baseline_ci[1] >= 0:
        return []
    return [f"It serves less of the work: {percent(own.mean)} against {percent(theirs.mean)}."]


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
    again = " That changes again further on: see the table." * (changes > 1)
    return f"{subject} beats {baseline} {'below' if wins[0] else 'above'} {where}.{again}"


def capacity_advice(result: Capacity) -> list[str]:
    """Say how to play the best fleet, and whether the placement rule sets its size."""
    sized = [row for row in result.policies if row.add]
    if not sized:
        return []
    best = min(sized, key=lambda row: row.machines or 0)
    add = shlex.quote(f"sites.add=[{','.join(map(str, best.add or ()))}]")
    options = ["-p", shlex.quote(best.name), "--set", add, *result.simulate_options]
    advice = [f"To play {best.name}'s fleet, give `simulate` {' '.join(options)}"]
    if result.placement != "worst-fit" and 2 * best.overload_share > 1 - best.achieved > 0:
        advice.append(
            f"Most of what goes unserved there is overload: {result.placement} fills machines, "
            "whose services then rise. --set service.placement=worst-fit may need far fewer."
        )
    return advice


def capacity_shortage(result: Capacity) -> list[str]:
    today = f" on today's {result.configured:,} machines"
    return shortage(result.background_unserved, result.span_episodes, today)


def capacity_verdict(result: Capacity) -> str:
    return " ".join([*capacity_shortage(result), _best_policy(result)])


def _best_policy(result: Capacity) -> str:
    (local, *others), by_load = result.policies, result.find == "load"

    def cost(row: Sized) -> float:
        return -(row.load_factor or 0) if by_load else row.machines or 0

    if unbounded := [row.name for row in result.policies if row.at_least]:
        return (
            f"{', '.join(unbounded)}: the target holds as far as the search goes. Raise the load."
        )
    able = [row for row in others or [local] if cost(row)]
    if not able and not cost(local):
        reach = (
            "even at the lowest load" if by_load else f"with {result.searched} times the machines"
        )
        return f"The target can't be met {reach}: {CAUSES[local.cause]}."
    best = min(able or [local], key=cost)
    if not cost(local):
        return f"{best.name} meets the target, which local can't."
    if cost(best) >= cost(local):
        needs = (
            f"carries {local.load_factor:.3g} times the load"
            if by_load
            else f"needs {counted(local.machines or 0, 'machine')}"
        )
        return f"local {needs}, and no policy does better." if others else f"local {needs}."
    if by_load:
        return f"{best.name} carries {cost(best) / cost(local) - 1:.0%} more load than local."
    return f"{best.name} saves {best.saved:,} of the {local.machines:,} machines that local needs."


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
