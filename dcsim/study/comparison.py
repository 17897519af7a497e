"""Policies side by side, on the same held-out episodes."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from dcsim.errors import UserError
from dcsim.model import accounting
from dcsim.model.scenario import Scenario
from dcsim.model.streams import Purpose
from dcsim.policies.catalogue import AGENTS, load_policy
from dcsim.study import bound, learning_cost
from dcsim.study.contest import Entry, hold_contests
from dcsim.study.evaluation import Progress, no_progress
from dcsim.study.folder import write_record
from dcsim.study.parts import Part
from dcsim.study.standings import standing, verdict
from dcsim.study.study_files import keep_runs, write_study
from dcsim.study.unfinished import Unfinished
from dcsim.study.workshop import Workshop, study_folder

EPISODES = 200
SEEDS = 5
BOUND_EPISODES = 2
INSTANT_POLICIES = ("local", "remote", "random", "overflow", "optimal", "ssd", "independent", "dqn")
HELD_POLICIES = (
    *("local", "random", "round-robin", "least-loaded", "power-of-two", "nearest", "overflow"),
    *("reserve", *AGENTS),
)


def compare(
    scenario: Scenario,
    policies: Sequence[str] = (),
    *,
    episodes: int = EPISODES,
    seeds: int = SEEDS,
    baseline: str | None = None,
    workers: int = 1,
    engine: str = "local",
    out: str | Path | None = None,
    force: bool = False,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Tune, train and play `policies`, and return what `dcsim compare --json` prints.

    The baseline is `reserve` if that is among them, and otherwise the first.
    """
    if episodes < 2 or seeds < 1:
        raise UserError("a comparison needs at least 2 episodes and 1 seed")
    started, holds = perf_counter(), scenario.config.holds
    policies = list(policies or (HELD_POLICIES if holds else INSTANT_POLICIES))
    baseline = baseline or ("reserve" if "reserve" in policies else policies[0])
    policies += [baseline] * (baseline not in policies)
    names = list(dict.fromkeys([*policies, *(() if holds else ("local", "optimal"))]))
    for name in names:
        if name not in AGENTS:
            load_policy(name, scenario)  # refuse a bad one before the folder is touched

    with ExitStack() as stack:
        folder = shelf = None
        if out:
            arguments = {"policies": policies, "episodes": episodes, "seeds": seeds}
            arguments |= {"baseline": baseline, "workers": workers, "engine": engine}
            study = Unfinished(kind="compare", scenario=scenario, arguments=arguments)
            folder, shelf = stack.enter_context(study_folder(Path(out), study, force))
        workshop = Workshop(shelf, workers, progress, engine)
        (entries,) = hold_contests(workshop, [scenario], names, seeds, episodes)
        rows = [standing(scenario, entries[name], entries[baseline]) for name in policies]
        result = {
            "verdict": verdict(rows, baseline, float(entries[baseline].rewards.mean())),
            "policies": rows,
            "digest": accounting.digest(np.concatenate([entries[n].tallies for n in policies])),
            "baseline": baseline,
            "episodes": episodes,
            **(_loose_bound(workshop, scenario, entries) if holds else _optimum(entries, rows)),
            "filled_share": entries[baseline].evaluations[0].values["filled_share"],
            "replay": scenario.arrivals.alterations or None,
        }
        result["quality"], curves = _add_learning_costs(scenario, entries, rows, seeds)
        result |= {"parts_reused": workshop.reused, "seconds": perf_counter() - started}
        if out and folder:
            write_study(folder, [entries[name] for name in dict.fromkeys(policies)], curves)
            keep_runs(Path(out) / "runs", scenario, entries)
            options = ["--episodes", str(episodes), "--seeds", str(seeds), "--baseline", baseline]
            named = [word for name in policies for word in ("-p", name)]
            write_record(folder, "compare", scenario, named + options, result)
    if out:
        from dcsim.study.report.page import write_report  # matplotlib is slow to import

        write_report(Path(out))
    return result


def _optimum(entries: Mapping[str, Entry], rows: list[dict[str, Any]]) -> dict[str, Any]:
    floor, optimum = (float(entries[name].rewards.mean()) for name in ("local", "optimal"))
    for row in rows:
        row["gap_closed"] = (row["reward"] - floor) / (optimum - floor) if optimum > floor else None
    return {"bound": optimum, "bound_note": "The gap runs from local to the exact optimum."}


def _loose_bound(
    workshop: Workshop, scenario: Scenario, entries: Mapping[str, Entry]
) -> dict[str, Any]:
    """Bound the first episodes, and carry their lead over the best policy to the mean of all."""
    if (size := bound.variables(scenario)) > bound.MAX_VARIABLES:
        return {
            "bound": None,
            "bound_note": f"No bound: an episode's linear program would have {size:,} variables, "
            f"and past {bound.MAX_VARIABLES:,} it takes long. A shorter episode gets one.",
        }
    best = max((entry.rewards for entry in entries.values()), key=np.mean)
    count = min(max(BOUND_EPISODES, min(scenario.parts(Purpose.TEST), 4)), best.shape[1])
    solved = workshop.run([Part(task="bound", scenario=scenario, episodes=n) for n in range(count)])
    lead = np.mean([part.values["bound"] for part in solved]) - best[:, :count].mean()
    value = float(best.mean() + lead)
    return {
        "bound": value,
        "bound_note": f"No policy can earn more than about {value:,.0f}. That bound, from {count} "
        "episodes, is loose: it has hindsight, pools machines and divides jobs.",
    }


def _add_learning_costs(
    scenario: Scenario, entries: Mapping[str, Entry], rows: list[dict[str, Any]], seeds: int
) -> tuple[str | None, list[dict[str, np.ndarray]]]:
    """Add `learning` to the rows. Return the quality that it refers to, and the curves."""
    learners = [entry for name, entry in entries.items() if name in AGENTS]
    for row in rows:
        row["learning"] = None
    if not learners:
        return None, []
    reference = label = "reserve" if scenario.config.holds else "optimal"
    if reference in entries and entries[reference].fits:
        reference, label = entries[reference].fits[0].values["policy"], "tuned reserve"
    sticks, every_curve = learning_cost.yardsticks(scenario, reference, seeds), []
    for entry in learners:
        every_curve += (curves := learning_cost.curves(entry, sticks))
        for row in rows:
            if row["name"] == entry.name:
                row["learning"] = learning_cost.learning_cost(entry, curves)
    quality = f"{learning_cost.QUALITY:.0%} of the way from local to {label} on the training span"
    return quality, every_curve
