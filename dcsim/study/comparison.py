"""Policies side by side, on the same held-out episodes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from dcsim.model import accounting
from dcsim.model.grid import Grid
from dcsim.model.scenario import Scenario
from dcsim.model.streams import Purpose
from dcsim.policies.catalogue import AGENTS
from dcsim.runtime.plan import Care
from dcsim.study import bound, grid_results, learning_cost
from dcsim.study.assumptions import announce
from dcsim.study.contest import Entry, entrants, hold_contests, judged
from dcsim.study.evaluation import Progress, no_progress
from dcsim.study.folder import draw_report, write_record
from dcsim.study.grid_comparison import compare_on_grid
from dcsim.study.parts import Part
from dcsim.study.presentation import per_episode, shortage
from dcsim.study.standings import standing, verdict
from dcsim.study.statistics import Sampling
from dcsim.study.study_files import keep_runs, write_study
from dcsim.study.workshop import Workshop, open_study

EPISODES = 200
SEEDS = 5
BOUND_EPISODES = 2
LEARNERS = {*AGENTS, *grid_results.LEARNERS}
QUALITY = 0.8  # of the way from `local` to the reference policy
INSTANT_POLICIES = ("local", "remote", "random", "overflow", "optimal", "ssd", "independent", "dqn")
HELD_POLICIES = (
    *("local", "random", "round-robin", "least-loaded", "power-of-two", "nearest", "overflow"),
    *("reserve", *AGENTS),
)


def compare(
    scenario: Scenario | Grid,
    policies: Sequence[str] = (),
    *,
    episodes: int | None = None,
    seeds: int = SEEDS,
    baseline: str | None = None,
    workers: int = 1,
    engine: str = "local",
    care: Care | None = None,
    out: str | Path | None = None,
    force: bool = False,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Tune, train and play `policies`, and return what `dcsim compare --json` prints.

    The baseline is `reserve` if that is among them, and otherwise the first.
    """
    policies = entrants("comparison", policies, seeds)
    started, policies = perf_counter(), list(policies or _built_in(scenario))
    baseline = baseline or min(policies, key=lambda name: str(name).partition(":")[0] != "reserve")
    policies += [baseline] * (baseline not in policies)
    played, notes = scenario, []
    if isinstance(scenario, Scenario):
        played = judged(scenario, policies)
        episodes = played.episodes(episodes, EPISODES, least=2)
        notes = announce(played, episodes)
    episodes = episodes or EPISODES

    first = scenario.config.seed
    arguments = {"episodes": episodes, "seeds": seeds, "baseline": baseline}
    with open_study(
        "compare",
        scenario,
        arguments | {"policies": policies},
        out,
        force,
        workers,
        engine,
        progress,
        care,
        [f"runs/{name}-{first + n}" for name in policies if name in LEARNERS for n in range(seeds)],
    ) as (workshop, folder):
        if isinstance(played, Grid):
            result = compare_on_grid(played, policies, baseline, seeds, workshop, folder)
        else:
            result = _compare(played, policies, baseline, seeds, episodes, workshop, folder)
            result["notes"] = notes
        result |= {"parts_reused": workshop.reused, "seconds": perf_counter() - started}
        if folder:
            options = [word for name in policies for word in ("-p", name)]
            options += [
                word for key, value in arguments.items() for word in (f"--{key}", str(value))
            ]
            write_record(folder, "compare", played, options, result)
    if out:
        draw_report(out)
    return result


def _built_in(scenario: Scenario | Grid) -> Sequence[str]:
    if isinstance(scenario, Grid):
        return grid_results.DEFAULT_POLICIES
    if scenario.config.energy:
        return (*HELD_POLICIES, "cheapest", "greenest")
    return HELD_POLICIES if scenario.config.holds else INSTANT_POLICIES


def _compare(
    scenario: Scenario,
    policies: list[str],
    baseline: str,
    seeds: int,
    episodes: int,
    workshop: Workshop,
    folder: Path | None,
) -> dict[str, Any]:
    holds = scenario.config.holds
    names = list(dict.fromkeys([*policies, *(() if holds else ("local", "optimal"))]))
    (entries,) = hold_contests(workshop, [scenario], names, seeds, [episodes])
    rows = [standing(scenario, entries[name], entries[baseline]) for name in policies]
    quality, curves = _add_learning_costs(scenario, entries, rows, seeds)
    if folder:
        write_study(
            folder,
            [entries[name] for name in dict.fromkeys(policies)],
            curves,
            scenario.config,
        )
        keep_runs(folder / "runs", scenario.config.seed, entries)
    earned, per = float(entries[baseline].rewards.mean()), per_episode(scenario.record)
    short = shortage(rows[0]["background_unserved"], scenario.span_episodes(episodes))
    return {
        "verdict": " ".join([*short, verdict(rows, baseline, earned, per)]),
        "policies": rows,
        "digest": accounting.digest(np.concatenate([entries[name].tallies for name in policies])),
        "baseline": baseline,
        "episodes": episodes,
        "blocks": Sampling.of(scenario, episodes).blocks,
        "record": scenario.record,
        "span_episodes": scenario.span_episodes(episodes),
        "site_names": scenario.config.site_names,
        **(_loose_bound(workshop, scenario, entries) if holds else _optimum(entries, rows)),
        "quality": quality,
        "filled_share": entries[baseline].evaluations[0].values["filled_share"],
        "replay": scenario.arrivals.alterations or None,
    }


def _optimum(entries: Mapping[str, Entry], rows: list[dict[str, Any]]) -> dict[str, Any]:
    floor, optimum = (float(entries[name].rewards.mean()) for name in ("local", "optimal"))
    for row in rows:
        row["gap_closed"] = (row["reward"] - floor) / (optimum - floor) if optimum > floor else None
    return {"bound": optimum, "bound_note": "The gap runs from local to the exact optimum."}


def _loose_bound(
    workshop: Workshop, scenario: Scenario, entries: Mapping[str, Entry]
) -> dict[str, Any]:
    """Bound the first episodes, and carry their lead over the best policy to the mean of all."""
    shorter = "span" if scenario.record else "episode"
    if (size := bound.variables(scenario)) > bound.MAX_VARIABLES:
        return {
            "bound": None,
            "bound_note": f"No bound: an episode's linear program would have {size:,} variables, "
            f"and past {bound.MAX_VARIABLES:,} it takes long. A shorter {shorter} gets one.",
        }
    best = max((entry.rewards for entry in entries.values()), key=np.mean)
    count = min(max(BOUND_EPISODES, min(scenario.parts(Purpose.TEST), 4)), best.shape[1])
    solved = workshop.run([Part(task="bound", scenario=scenario, number=n) for n in range(count)])
    lead = np.mean([part.values["bound"] for part in solved]) - best[:, :count].mean()
    value, source = float(best.mean() + lead), f", from {count} episodes," if count > 1 else ""
    return {
        "bound": value,
        "bound_note": f"No policy can earn more than about {value:,.0f}. That bound{source} "
        "is loose: it has hindsight, pools machines and divides jobs.",
    }


def _add_learning_costs(
    scenario: Scenario, entries: Mapping[str, Entry], rows: list[dict[str, Any]], seeds: int
) -> tuple[str, list[dict[str, np.ndarray]]]:
    """Add `learning` to the rows. Return the quality that it refers to, and the curves."""
    learners = [entry for name, entry in entries.items() if name in AGENTS]
    reference = label = "reserve" if scenario.config.holds else "optimal"
    if reference in entries and entries[reference].fits:
        reference, label = entries[reference].fits[0].values["policy"], "tuned reserve"
    sticks = learning_cost.yardsticks(scenario, reference, seeds if learners else 0)
    curves = learning_cost.add_learning_costs(rows, learners, sticks, QUALITY, scenario.config.seed)
    return f"{QUALITY:.0%} of the way from local to {label} on the training span", curves
