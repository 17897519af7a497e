"""A capacity study in words: the decision, and the reasons for it."""

import json
import re
import shlex

from dcsim.model.metrics import METRICS
from dcsim.report.capacity_bills import Year, as_today, compares_energy, difference, years
from dcsim.report.cluster_sentences import noun
from dcsim.report.numbers import cluster_figure, joined, short, shortage
from dcsim.study.results import Capacity, Sized, Verdict
from dcsim.text import counted, some
from trace_tools.durations import format_duration, format_moment

CAUSES = {
    "services": "some of the services find no room",
    "outage": "too many jobs are lost to the outage",
    "no_room": "too many jobs fit on no machine",
    "evictions": "evictions waste too much work, which more service.headroom may help",
    "overload": "too much work runs above the machines' limit",
}
MADE_UP = (
    "This is not yet an answer for your fleet, as the services' load is made up: give yours with "
    "--trace, or set background.source = none."
)
RESOURCES = {"cores": "cores", "memory_gib": "memory", "gpus": "GPUs"}
WAITS = ("wait_p95_s", "wait_mean_s", "late_share")
ROUTES = {
    "local": "every job stays at its own site",
    "overflow": "a job that doesn't fit at its own site goes to the one with the most room",
    "least-loaded": "every job goes to the site that is least loaded",
}


def purchases(result: Capacity, row: Sized) -> list[tuple[str, str, int]]:
    """Return the site, the type and the number of the machines that a fleet adds, or removes."""
    names, today = result.site_names or [], result.today
    own = row.by_type or [{"": count} for count in row.by_site or ()]
    before = today.by_type or [{"": count} for count in today.by_site or ()]
    return [
        (site, kind, change)
        for site, new, old in zip(names, own, before, strict=False)
        for kind in old | new
        if (change := new.get(kind, 0) - old.get(kind, 0))
    ]


def _goal(result: Capacity) -> str:
    limits = []
    for name, limit in result.limits.items():
        metric, value = METRICS[name], f"{limit:,g}"
        if metric.is_share or (metric.unit == "s" and not limit % 1):
            value = f"{100 * limit:g}%" if metric.is_share else format_duration(int(limit))
        what = {"served_share": "work served", "jobs_served_share": "jobs served"}.get(
            name, noun(metric)
        )
        limits.append(f"the {what} at {value} or {'more' if metric.sign > 0 else 'less'}")
    return f"keep {joined(limits)}"


def _with_growth(result: Capacity) -> str:
    if not result.growth:
        return ""
    least, most = result.growth
    change = f"{100 * most - 100:,.6g}% more" if most > 1 else f"{100 - 100 * least:.6g}% less"
    return f" with {'up to ' if least < most else ''}{change} demand"


def _bought(result: Capacity, best: Sized) -> str:
    by_site: dict[str, list[str]] = {}
    for site, kind, count in purchases(result, best):
        if count > 0:
            by_site.setdefault(site, []).append(f"{count:,} {kind}".strip())
    sites = [f"{joined(own)} at {site}" for site, own in by_site.items()]
    if len(sites) >= 6:
        return some(sites)
    return "; ".join(sites) if any(own[1:] for own in by_site.values()) else joined(sites)


def _removed(result: Capacity, best: Sized) -> str:
    sites = zip(
        result.site_names or (), best.by_site or (), result.configured_by_site, strict=False
    )
    fewer = [f"{old - new:,} at {site}" for site, new, old in sites if new < old]
    return some(fewer) if len(fewer) >= 6 else joined(fewer)


def _waits(own: Verdict, other: Verdict) -> str:
    return ", ".join(
        "{} {} against {}".format(
            noun(METRICS[name]),
            *(cluster_figure(METRICS[name], each.totals[name]) for each in (own, other)),
        )
        for name in WAITS
        if name in own.totals
    )


def decision(result: Capacity) -> list[str]:
    """Say what to do, in machines, money and tonnes. The first sentence is a page's title."""
    if (best := result.best) is None or best.machines is None:
        return [_load(result) if result.find == "load" else _out_of_reach(result)]
    change = best.machines - result.configured
    under = f" under {best.name}" if len(result.policies) > 1 else ""
    goal = "survive the loss of any one site" if result.outage_s else _goal(result)
    goal += _with_growth(result)
    if not purchases(result, best):
        enough = "are enough" if result.find == "additions" else "are just what it takes"
        return [f"Today's {result.configured:,} machines {enough} to {goal}{under}."]
    what = f"add {counted(change, 'machine')} to today's {result.configured:,}"
    if result.find == "machines":
        against = (
            f"{abs(change):,} {'more' if change > 0 else 'fewer'} than" if change else "as many as"
        )
        what = f"run {counted(best.machines, 'machine')}, {against} today"
    said, (today, own) = [f"To {goal}{under}, {what}."], years(result, best)
    changes = {"Buy": _bought(result, best), "Remove": _removed(result, best)}
    said += [f"{verb} {machines}." for verb, machines in changes.items() if machines]
    if effects := difference(own, today, compares_energy(best.outcome, as_today(result, best))):
        said.append(f"Against today, that {joined(effects)} a year.")
    limits_waits = any(name.startswith(("wait", "late", "slowdown")) for name in result.limits)
    if (
        best.outcome
        and not limits_waits
        and (waits := _waits(best.outcome, as_today(result, best)))
    ):
        said.append(f"No target limits the waits. Against today: {waits}.")
    return said


def _out_of_reach(result: Capacity) -> str:
    row, reach = result.policies[-1], f"by any fleet tried, up to {result.searched} times today's"
    if result.find == "load":
        reach = "even at the lowest load"
    missed = [
        METRICS[name]
        for name, limit in result.limits.items()
        if METRICS[name].sign * (limit - row.metrics[name]) > 0
    ]
    by_energy = missed and all(metric.needs == "energy" for metric in missed)
    if row.cause == "waiting" or (by_energy and row.cause != "services"):
        why = f"the limit on the {joined(list(map(noun, missed)) or ['waits'])} is still missed"
    else:
        why = CAUSES[row.cause]
    return f"The target can't be met {reach}: {why}."


def _load(result: Capacity) -> str:
    local, *others = result.policies
    if unbounded := [row.name for row in result.policies if row.at_least]:
        return (
            f"{', '.join(unbounded)}: the target holds as far as the search goes. Raise the load."
        )
    best = max(result.policies, key=lambda row: row.load_factor or 0)
    if not best.load_factor:
        return _out_of_reach(result)
    said = f"Under {best.name}, today's fleet carries {best.load_factor:.3g} times the load"
    if not local.load_factor:
        return f"{said}. Under local it can't meet the target."
    if best is local:
        return f"{said}, and no policy does better." if others else f"{said}."
    return f"{said}, {best.load_factor / local.load_factor - 1:.0%} more than under local."


def survival(result: Capacity) -> list[str]:
    """Say yes or no for today's fleet."""
    row = result.best or result.policies[-1]
    if not (result.outage_s and (worst := result.worst_loss)):
        return []
    when = f"for {format_duration(result.outage_s)} from {format_moment(worst.start_s)}"
    when += _with_growth(result)
    failed = [loss for loss in row.today.losses if not loss.met]
    if not failed:
        return [f"Yes: under {row.name}, today's fleet survives losing any one site {when}."]
    why = f"it misses {result.target}"
    if unserved := worst.totals["background_unserved"] * (result.span_episodes or 1):
        why = f"{short(unserved)} core-hours of the services go unserved"
    said = [f"No: today's fleet does not survive losing {worst.site} {when}, as {why}."]
    if others := [loss.site for loss in failed if loss is not worst]:
        said.append(f"Nor does it survive losing {joined(others)}.")
    return said + ([] if row.today.met else ["It falls short even with no site lost."])


def against_local(result: Capacity) -> list[str]:
    """Say what the recommended policy saves over `local`, and what happens to the waits."""
    (local, *others), best = result.policies, result.best
    if best is None or not others:
        return []
    if best is local:
        return [
            f"local needs {counted(local.machines or 0, 'machine')}, and no policy does better."
        ]
    if not (local.machines and local.outcome and best.outcome):
        return [f"{best.name} meets the target, which local can't."]
    said = [
        f"{best.name} saves {best.saved:,} of the {local.machines:,} machines that local needs."
    ]
    if (best.saved or 0) <= 0:
        said = [f"local needs {counted(local.machines, 'machine')}."]
    own, theirs = (Year.of(result, row, row.outcome) for row in (best, local))
    if effects := difference(own, theirs, compares_energy(best.outcome, local.outcome)):
        said.append(f"Beside local's fleet, it {joined(effects)} a year.")
    waits = _waits(best.outcome, local.outcome)
    return said + ([f"Under {best.name}: {waits}."] if waits else [])


def what_binds(result: Capacity, site: int) -> str:
    peak = result.peaks[site]
    if not peak.by_services:
        return RESOURCES[peak.binds]
    holds_own = result.find == "additions" and peak.services <= result.today.usable["cores"][site]
    return f"cores for {'failover' if result.outage_s and holds_own else 'the services'}"


def binding(result: Capacity) -> list[str]:
    """Name the resource that binds, at the sites whose machines change."""
    if (best := result.best) is None:
        return []
    changed, sites = {site for site, _, _ in purchases(result, best)}, dict[str, list[str]]()
    for site, peak in enumerate(result.peaks):
        if peak.site in changed:
            sites.setdefault(what_binds(result, site), []).append(peak.site)
    found = [f"{what} at {joined(names)}" for what, names in sites.items()]
    return [f"What binds: {'; '.join(found)}."] if found and best.usable else []


def method(result: Capacity) -> list[str]:
    """Say how sure it is that nothing cheaper would do."""
    best, least = result.best, result.least_added
    if best is None or best.machines is None or not purchases(result, best):
        return []
    said = "The search is a heuristic, so a cheaper fleet may exist."
    if least is None:
        return [said]
    if result.priced:
        added, unit = (best.cost or 0) - (result.today.cost or 0), "cost {} a year"
    else:
        added, unit = best.machines - result.configured, "are {} machines"
    ours = f"These additions {unit.format(short(added))}"
    if added <= least + 1e-6 * added:
        return [
            "The search is a heuristic, but here it meets its lower bound.",
            f"{ours}, and no policy can do with less.",
        ]
    return [said, f"{ours}, and a lower bound under any policy is {short(least)}."]


def terms(result: Capacity) -> list[str]:
    """Explain the page's words to a reader who has not seen the manual."""
    names = [row.name for row in result.policies if row.name in ROUTES]
    totals = result.policies[0].today.totals
    said = [f"Under {name}, {ROUTES[name]}." for name in names if len(result.policies) > 1]
    if "wait_p95_s" in totals:
        said.append("95% of the jobs start within the p95 wait.")
    if totals["background"]:
        said.append("The services are the load that runs beside the jobs, and can't wait.")
    return said


def capacity_warnings(result: Capacity) -> list[str]:
    today = f" on today's {result.configured:,} machines{_with_growth(result)}"
    made_up = [MADE_UP] if result.lacks_trace else []
    return made_up + shortage(result.background_unserved, result.span_episodes, today)


def paragraphs(result: Capacity) -> list[list[str]]:
    reasons = [*binding(result), *method(result)]
    return list(filter(None, [survival(result), decision(result), against_local(result), reasons]))


def capacity_verdict(result: Capacity) -> str:
    return " ".join(
        [*capacity_warnings(result), *(each for own in paragraphs(result) for each in own)]
    )


def capacity_advice(result: Capacity) -> list[str]:
    """Say how to play the best fleet, and whether the placement rule sets its size."""
    if (best := result.best) is None:
        return []
    sets = [f"sites.add=[{','.join(map(str, best.add or ()))}]"]
    sets += [f"sites.buy=[{','.join(map(_inline_table, best.buy))}]"] if best.buy else []
    options = ["-p", best.tuned or best.name, *(word for each in sets for word in ("--set", each))]
    command = " ".join([shlex.join(options), *result.simulate_options])
    advice = [f"To play {best.name}'s fleet, give `simulate` {command}"]
    if result.placement != "worst-fit" and 2 * best.overload_share > 1 - best.achieved > 0:
        advice.append(
            f"Most of what goes unserved there is overload: {result.placement} fills machines, "
            "whose services then rise. --set service.placement=worst-fit may need far fewer."
        )
    return advice


def _inline_table(counts: dict[str, int]) -> str:
    keys = (
        key if re.fullmatch(r"[\w-]+", key, re.ASCII) else json.dumps(key, ensure_ascii=False)
        for key in counts
    )
    return "{" + ",".join(map("{}={}".format, keys, counts.values())) + "}"
