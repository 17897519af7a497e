"""Policies compared over a grid of settings."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from dcsim.errors import UserError
from dcsim.model.config_file import parse_value
from dcsim.model.loading import resolve
from dcsim.model.scenario import Scenario
from dcsim.runtime.plan import Care
from dcsim.study import tables
from dcsim.study.assumptions import assumptions, by_point, log
from dcsim.study.break_even import break_evens, magnitude
from dcsim.study.contest import entrants, hold_contests, judged
from dcsim.study.evaluation import Progress, no_progress
from dcsim.study.folder import draw_report, write_record
from dcsim.study.standings import standing
from dcsim.study.statistics import Sampling
from dcsim.study.workshop import open_study
from trace_tools.durations import format_duration

POLICIES = ("local", "overflow", "reserve")
EPISODES, SEEDS = 100, 1
MAX_POINTS = 2000


def parse_vary(text: str) -> tuple[str, list[Any]]:
    """Parse `key=a,b,c`, in which an item may be a range `first:last:step`."""
    key, _, listed = text.partition("=")
    items = parse_value(f"[{listed}]")
    if not isinstance(items, list) or not items:
        raise UserError(f"--vary {text!r} has no values: write key=a,b,c or key=first:last:step")
    return key.strip(), [value for item in items for value in _expanded(item)]


def _expanded(item: Any) -> list[Any]:
    if not isinstance(item, str) or ":" not in item or re.match(r"\d{4}-\d\d-", item):
        return [item]
    ends = [parse_value(part) for part in item.split(":")]
    sizes = [size for size in map(magnitude, ends) if size is not None]
    if not sizes:
        return [item]
    if len(sizes) != 3 or not (sizes[2] > 0 and 0 <= (sizes[1] - sizes[0]) / sizes[2] < MAX_POINTS):
        raise UserError(
            f"{item!r} is no range: write first:last:step, with under {MAX_POINTS} steps"
        )
    first, last, step = sizes
    values = [
        round(first + n * step, 12) for n in range(math.floor((last - first) / step + 1e-9) + 1)
    ]
    if any(isinstance(end, str) for end in ends):
        return [format_duration(round(value)) for value in values]
    return list(map(round, values)) if all(isinstance(end, int) for end in ends) else values


def sweep(
    scenario: Scenario,
    vary: Mapping[str, Sequence[Any]],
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
    """Compare at every combination of `vary`'s values. Return what `dcsim sweep --json` prints.

    Policies are tuned or trained anew at each. The baseline is the first policy by default.
    """
    policies = entrants("sweep", policies, seeds)
    if any(isinstance(own, str) for own in vary.values()):
        raise UserError("give each key of a sweep a list of values, not text")
    vary = {
        k: [getattr(v, "tolist", lambda v=v: v)() for v in values] for k, values in vary.items()
    }
    if not vary or not 1 <= math.prod(map(len, vary.values())) <= MAX_POINTS:
        raise UserError(f"a sweep has from 1 to {MAX_POINTS:,} combinations of values")
    started, policies = perf_counter(), list(policies or POLICIES)
    names = list(dict.fromkeys([*policies, baseline := baseline or policies[0]]))
    points = [dict(zip(vary, values, strict=True)) for values in itertools.product(*vary.values())]
    scenarios = [judged(resolve(scenario.typed.changed(p), scenario.trace), names) for p in points]
    played = judged(scenario, names)
    counted = [each.episodes(episodes, EPISODES, least=2) for each in scenarios]
    said = [assumptions(each) for each in scenarios]
    at = [", ".join(f"{key} = {value}" for key, value in point.items()) for point in points]
    notes = by_point(dict(zip(at, said, strict=True)))
    for note in notes:
        log.info("%s", note)

    counts: dict[str, Any] = {"episodes": episodes, "seeds": seeds, "baseline": baseline}
    arguments = counts | {"vary": vary, "policies": names}
    with open_study(
        "sweep",
        scenario,
        arguments,
        out,
        force,
        workers,
        engine,
        progress,
        care,
        points=[each.fingerprint for each in scenarios],
    ) as study:
        workshop, folder = study
        contests = hold_contests(workshop, scenarios, names, seeds, counted)
        rows = [
            {
                "point": point,
                "machines": sum(each.config.machine_counts),
                "span_episodes": each.span_episodes(count),
            }
            | standing(each, entries[name], entries[baseline])
            for point, each, count, entries in zip(
                points, scenarios, counted, contests, strict=True
            )
            for name in names
        ]
        result = counts | {"vary": vary, "points": rows, "break_even": break_evens(rows, baseline)}
        result |= {"episodes": counted[0], "record": scenarios[0].record, "notes": notes}
        result |= {"blocks": Sampling.of(scenarios[0], counted[0]).blocks}
        result |= {"parts_reused": workshop.reused, "seconds": perf_counter() - started}
        if folder:
            tables.write_table(folder / tables.SWEEP, _tidy(rows))
            options = [f"--vary={key}={','.join(map(str, values))}" for key, values in vary.items()]
            options += [f"--policy={name}" for name in names]
            write_record(
                folder,
                "sweep",
                played,
                options + [f"--{k}={v}" for k, v in counts.items() if v is not None],
                result,
            )
    if out:
        draw_report(out)
    return result


def _tidy(rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Return a row for each combination and policy. A duration is also given in seconds."""
    columns: dict[str, Any] = {}
    for key in rows[0]["point"]:
        values = [row["point"][key] for row in rows]
        numbers = all(isinstance(value, int | float) for value in values)
        columns[key] = np.array(values) if numbers else list(map(str, values))
        if not numbers and None not in (sizes := list(map(magnitude, values))):
            columns[f"{key}_s"] = sizes
    columns["policy"] = [row["name"] for row in rows]
    for name, interval in {"reward": "ci", "vs_baseline": "vs_baseline_ci"}.items():
        columns[name] = [row[name] for row in rows]
        columns[f"{name}_low"], columns[f"{name}_high"] = np.transpose([r[interval] for r in rows])
    measures = [name for name, value in rows[0].items() if isinstance(value, float | bool)]
    measures += ["machines", "interval_covers"]
    return columns | {name: [row.get(name) for row in rows] for name in measures}
