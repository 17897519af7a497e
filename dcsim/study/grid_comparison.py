"""Learners side by side on a gridworld."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dcsim.errors import UserError
from dcsim.model.grid import Grid
from dcsim.study import grid_results, learning_cost, tables
from dcsim.study.contest import Entry
from dcsim.study.grid_results import LEARNERS, OPTIMAL
from dcsim.study.parts import Part
from dcsim.study.standings import verdict
from dcsim.study.study_files import keep_runs, write_pieces
from dcsim.study.workshop import Workshop


def compare_on_grid(
    grid: Grid,
    policies: Sequence[str],
    baseline: str,
    seeds: int,
    workshop: Workshop,
    folder: Path | None,
) -> dict[str, Any]:
    learners = [name for name in dict.fromkeys(policies) if name in LEARNERS]
    if learners and seeds < 2:
        raise UserError("on a gridworld only seeds vary, so an interval needs at least 2 of them")
    rewards = {n: [grid_results.known_reward(grid, n)] for n in policies if n not in learners}
    seeded = [grid.with_config(seed=grid.seed + seed) for seed in range(seeds)]
    fits = iter(
        workshop.run([Part(task="train", scenario=g, policy=n) for n in learners for g in seeded])
    )
    entries = {name: Entry(name, [next(fits) for _ in seeded], []) for name in learners}
    rewards |= {name: [fit.values["reward"] for fit in e.fits] for name, e in entries.items()}

    rows = [grid_results.standing(grid, n, rewards[n], rewards[baseline]) for n in policies]
    sticks = [grid_results.yardstick(grid)] * seeds
    curves = learning_cost.add_learning_costs(
        rows, list(entries.values()), sticks, OPTIMAL, grid.seed
    )
    if folder:
        write_pieces(folder / tables.LEARNING, curves)
        keep_runs(folder / "runs", grid.seed, entries)
    return {
        "verdict": verdict(
            rows, baseline, next(r["reward"] for r in rows if r["name"] == baseline)
        ),
        "policies": rows,
        "baseline": baseline,
        "bound": sticks[0][1],
        "bound_note": "The gap runs from a random policy to the optimum.",
        "quality": f"{OPTIMAL:.0%} of the way from a random policy to the optimum",
    }
