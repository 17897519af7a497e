"""From a contest's entries to the rows of a comparison, and its verdict."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dcsim.model import accounting
from dcsim.model.fields import DAY_S
from dcsim.model.scenario import Scenario, day_name
from dcsim.policies.catalogue import is_trained_run
from dcsim.study.contest import Entry
from dcsim.study.presentation import relative
from dcsim.study.statistics import Sampling, estimate

Row = dict[str, Any]


def standing(scenario: Scenario, entry: Entry, baseline: Entry) -> Row:
    """Sum up one policy, and its paired difference from the baseline."""
    rewards, seeds = entry.rewards, len(entry.evaluations)
    sampling, samples = Sampling.of(scenario, rewards.shape[1]), entry.samples["reward"].sum(axis=2)
    starts, differences = sampling.starts_s, samples - baseline.samples["reward"].sum(axis=2)
    reward, difference = sampling.amount(samples), sampling.amount(differences)
    by_day = []
    for day in () if scenario.record else np.unique(starts // DAY_S).tolist():
        those = starts // DAY_S == day
        if those.sum() > 1:
            daily = estimate(differences[:, those], starts[those])
            by_day.append({"day": day_name(day * DAY_S), "mean": daily.mean, "ci": daily.interval})
    totals = accounting.totals(np.concatenate(entry.tallies), scenario.config.energy is not None)
    flows = sum(evaluation.arrays["flows"] for evaluation in entry.evaluations)
    return {
        "name": entry.name,
        "reward": reward.mean,
        "ci": reward.interval,
        "vs_baseline": difference.mean,
        "vs_baseline_ci": difference.interval,
        "detectable": not difference.low <= 0 <= difference.high,
        "by_day": by_day,
        "seeds": seeds,
        "interval_covers": sampling.covers(seeds, bool(entry.fits) or is_trained_run(entry.name)),
        "reward_by_seed": rewards.mean(axis=1).tolist(),
        **{name: value for name, value in totals.items() if isinstance(value, float)},
        "flows": (np.asarray(flows) / rewards.size).tolist(),
        "tuned": [fit.values["policy"] for fit in entry.fits if fit.subject == "tune"] or None,
    }


def verdict(
    rows: Sequence[Row], baseline: str, baseline_reward: float, per: str = "an episode"
) -> str:
    """Say in a sentence how the best of the other policies does against the baseline."""
    others = [row for row in rows if row["name"] != baseline]
    if not others:
        return f"{baseline} earns {baseline_reward:,.2f} {per}."
    best = max(others, key=lambda row: (row["vs_baseline_ci"][0] > 0, row["reward"]))
    mean, low, high = relative([best["vs_baseline"], *best["vs_baseline_ci"]], baseline_reward)
    figures = f"{mean} (95% interval {low} to {high})"
    if not best["detectable"]:
        return (
            f"There is no detectable difference between {best['name']} and {baseline}: {figures}."
        )
    if best["vs_baseline"] > 0:
        return f"{best['name']} beats {baseline} by {figures}."
    return f"No policy beats {baseline}; the closest is {best['name']} at {figures}."
