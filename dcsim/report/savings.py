"""What a policy saves in energy, money or CO2, and when a lower figure is no saving."""

from collections.abc import Mapping

from dcsim.model.metrics import METRICS
from dcsim.report.numbers import mass, percent, short, yearly
from dcsim.study.capacity.trials import MOST_WASTED
from dcsim.study.results import Comparison, Row
from dcsim.text import some

EXPLAINED = 0.01  # the share of a saving that work left undone may account for
PUT_OFF = 0.1  # the share of the jobs' work that may move past the end of the span
MANY_LATE, PUT_OFF_THEN = 0.01, 0.02  # and that share, where so many more of the jobs are late
COSTS = {"kwh": "of energy", "energy_cost": "in energy cost", "co2_kg": "of CO2"}


def falls_behind(totals: Mapping[str, float]) -> bool:
    """Such a run repeats its jobs long after the span, so its energy is no rate for a year."""
    return totals.get("wasted", 0) > MOST_WASTED * totals["work_arrived"]


def less_work(result: Comparison, row: Row) -> str | None:
    """Say how a policy that lowers a cost does less work than the baseline, if it does."""
    theirs, metric = result.baseline_row.totals, METRICS[result.metric]
    if metric.better != "lower" or row.metrics[metric.name].vs_baseline >= 0:
        return None
    own, whole = row.totals, theirs["work_arrived"] + theirs.get("background", 0) or 1
    saved = -row.metrics[metric.name].vs_baseline / (abs(theirs[metric.name]) or 1)
    served = [totals["served_share"] for totals in (own, theirs)]
    if (served[1] - served[0]) * theirs["work_arrived"] / whole > EXPLAINED * saved:
        return "serves less of the work: {} against {}".format(*(percent(s, 2) for s in served))
    unserved = own.get("background_unserved", 0) - theirs.get("background_unserved", 0)
    if unserved / whole > EXPLAINED * saved:
        return f"leaves {short(unserved)} more core-hours of the services unserved"
    more_late = own.get("late_share", 0) - theirs.get("late_share", 0)
    if metric.name in COSTS and more_late > 0:
        most = PUT_OFF_THEN if more_late > MANY_LATE else PUT_OFF
        for key, jobs in {
            "gpu_utilisation": 1,
            "utilisation": theirs["work_arrived"] / whole,
        }.items():
            if theirs.get(key, 0) - own.get(key, 0) > most * jobs * theirs.get(key, 0) > 0:
                return "falls behind, and leaves work until after the span"
    return None


def false_savings(result: Comparison) -> list[str]:
    whys = {row.name: why for row in result.policies if (why := less_work(result, row))}
    if not whys:
        return []
    (name, why), *others = whys.items()
    said = [f"{name}'s lower {result.metric} is no saving, as it {why}."]
    return said + ([f"Nor is that of {some([name for name, _ in others])}."] if others else [])


def _amount(metric: str, value: float) -> str:
    if metric == "co2_kg":
        return mass(value)
    return f"{short(value)} kWh" if metric == "kwh" else short(value)


def applies(result: Comparison) -> bool:
    is_cost = result.metric in COSTS and bool(result.counted_s)
    return is_cost and not falls_behind(result.baseline_row.totals)


def saving(result: Comparison, best: Row) -> list[str]:
    """Give the best policy's saving over the span and for a year, beside the bound."""
    metric, own = METRICS[result.metric], best.metrics[result.metric]
    if metric.name in COSTS and falls_behind(result.baseline_row.totals):
        return [
            f"Under {result.baseline_row.name}, evictions waste over {MOST_WASTED:.0%} of the "
            "work, so no saving for a year is counted against it."
        ]
    if not (applies(result) and own.wins(metric)):
        return []
    times = result.span_episodes or 1
    over = "over the span" if result.span_episodes else "an episode"
    pue = some([f"{each:g}" for each in dict.fromkeys(result.pue)])
    said = [
        f"That saves {_amount(metric.name, -own.vs_baseline * times)} {COSTS[metric.name]} "
        f"{over}, or {_amount(metric.name, yearly(result, -own.vs_baseline))} a year "
        f"at that rate, with a PUE of {pue}."
    ]
    if result.least is not None:
        most = result.baseline_row.totals[metric.name] - result.least
        machines = "switched off where they can be" if result.least_sleeps else "always on"
        said.append(
            f"With hindsight, no job late and machines {machines}, at most "
            f"{_amount(metric.name, max(0, most) * times)} could be saved {over}."
        )
    return said
