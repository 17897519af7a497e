"""Policies compared over a grid of settings."""

import itertools
import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Self

from pydantic import JsonValue

from dcsim.errors import UserError
from dcsim.model.metrics import METRICS, Metric, ranking_metric
from dcsim.scenario.assumptions import by_point
from dcsim.scenario.config_file import parse_value, plain
from dcsim.scenario.loading import resolve
from dcsim.scenario.scenario import Scenario
from dcsim.study.results import BreakEven, Sweep, SweepRow, magnitude
from dcsim.study.studies import (
    Entrant,
    Options,
    Point,
    Policies,
    all_policies,
    announce,
    entrants,
    row_of,
    run_study,
    with_baseline,
)
from dcsim.study.tasks.centers import DataCenters
from dcsim.study.work import Work
from trace_tools.durations import format_duration

POLICIES = ("local", "overflow", "reserve")
EPISODES, SEEDS = 100, 1
MAX_POINTS = 2000
WITH_PARAMETER = re.compile(r"(?<![^,]) *(\w+:\w+=\w+)")  # such as sjf:backfill=easy


def parse_vary(text: str) -> tuple[str, list[Any]]:
    """Parse `key=a,b,c`, in which an item may be a range `first:last:step`."""
    key, _, listed = text.partition("=")
    quoted = WITH_PARAMETER.sub(r"'\1'", listed)
    items = parse_value(f"[{quoted}]")
    if not isinstance(items, list) or not items:
        raise UserError(f"--vary {text!r} has no values: write key=a,b,c or key=first:last:step")
    return key.strip(), [value for item in items for value in _expanded(item)]


def vary_text(key: str, values: Sequence[JsonValue]) -> str:
    """Return what `parse_vary` reads as this key and these values."""
    return f"{key}={','.join(map(_as_typed, values))}"


def _as_typed(value: JsonValue) -> str:
    if isinstance(value, dict):
        return f"{{{','.join(f'{_as_typed(k)}={_as_typed(v)}' for k, v in value.items())}}}"
    if isinstance(value, list):
        return f"[{','.join(map(_as_typed, value))}]"
    if not isinstance(value, str):
        return str(value).lower()
    is_word = re.fullmatch(r"[\w-]+", value, re.ASCII) and parse_value(value) == value
    return value if is_word else json.dumps(value, ensure_ascii=False)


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


@dataclass(frozen=True)
class SweepPlan:
    """A sweep that has been checked, and has yet to be run."""

    vary: dict[str, list[JsonValue]]
    points: list[Point]
    rows: list[Entrant]
    baseline: str
    seeds: int
    metric: Metric
    notes: list[str]

    @classmethod
    def of(
        cls,
        scenario: Scenario,
        vary: Mapping[str, Sequence[object]],
        policies: Policies,
        episodes: int | None,
        seeds: int,
        baseline: str | None,
        metric: str,
    ) -> Self:
        """The baseline is the first policy by default."""
        if any(isinstance(own, str) for own in vary.values()):
            raise UserError("give each key of a sweep a list of values, not text")
        values, task = {key: plain(list(own)) for key, own in vary.items()}, DataCenters(scenario)
        if not values or not 1 <= math.prod(map(len, values.values())) <= MAX_POINTS:
            raise UserError(f"a sweep has from 1 to {MAX_POINTS:,} combinations of values")
        rows = entrants(task, policies) or entrants(
            task, task.default_policies[:3] if scenario.config.has_resources else POLICIES
        )
        rows, baseline = with_baseline(task, rows, baseline or rows[0].label)
        points = []
        for changes in _combinations(values):
            own = DataCenters(resolve(scenario.typed.changed(changes), scenario.trace))
            own, ranking = (
                own.judged(all_policies(rows), tunes=True),
                ranking_metric(metric, own.metrics),
            )
            points.append(Point(own, own.episodes(episodes, EPISODES, least=2)))
        names = [", ".join(f"{k} = {v}" for k, v in own.items()) for own in _combinations(values)]
        each = [point.task.notes(point.episodes) for point in points]
        notes = announce(by_point(dict(zip(names, each, strict=True))))
        return cls(values, points, rows, baseline, seeds, ranking, notes)

    def run(self, work: Work) -> Sweep:
        started, first = perf_counter(), self.points[0]
        studied = run_study(self.points, self.rows, Options(self.seeds), work)
        rows = [
            SweepRow(
                point=changes,
                machines=sum(point.task.scenario.config.machine_counts),
                span_episodes=point.task.scenario.span_episodes(point.episodes),
                **row_of(point, entry, entries[self.baseline], self.metric).model_dump(
                    exclude_unset=True
                ),
            )
            for changes, point, entries in zip(
                _combinations(self.vary), self.points, studied, strict=True
            )
            for entry in entries.values()
        ]
        setting = first.task.basis(first.episodes, studied[0][self.baseline].evaluations[0])
        result = Sweep(
            **setting.model_dump(exclude_unset=True),
            seeds=self.seeds,
            baseline=self.baseline,
            metric=self.metric.name,
            vary=self.vary,
            points=rows,
            notes=self.notes,
            parts_reused=work.reused,
            seconds=perf_counter() - started,
        )
        return result.model_copy(update={"break_even": break_evens(result)})


def _combinations(vary: Mapping[str, Sequence[JsonValue]]) -> list[dict[str, JsonValue]]:
    return [dict(zip(vary, values, strict=True)) for values in itertools.product(*vary.values())]


def break_evens(sweep: Sweep) -> list[BreakEven]:
    key = next(iter(sweep.vary))
    if key == "seed" or any(magnitude(row.point[key]) is None for row in sweep.points):
        return []
    return [
        BreakEven(name=name, key=key, where=others, **_crossing(curve, key, METRICS[sweep.metric]))
        for (name, others), curve in sweep.curves.items()
        if name != sweep.baseline
    ]


def _crossing(curve: Sequence[SweepRow], key: str, metric: Metric) -> dict[str, object]:
    values, gains = [row.point[key] for row in curve], [row.metrics[metric.name] for row in curve]
    sizes, wins = [magnitude(value) or 0 for value in values], [g.wins(metric) for g in gains]
    change = next((n for n in range(1, len(wins)) if wins[n] != wins[n - 1]), None)
    if change is None:
        return dict.fromkeys(("value", "ci", "between"))
    near, between = (sizes[change - 1] + sizes[change]) / 2, values[change - 1 : change + 1]
    value = _zero(sizes, [gain.vs_baseline for gain in gains], near)
    ends = [_zero(sizes, [gain.vs_baseline_ci[end] for gain in gains], near) for end in (0, 1)]
    interval = sorted(end for end in ends if end is not None)
    if value is None or len(interval) < 2 or not interval[0] <= value <= interval[1]:
        return {"value": None, "ci": None, "between": between}  # the gain only fades away
    return {"value": value, "ci": interval, "between": between}


def _zero(sizes: Sequence[float], gains: Sequence[float], near: float) -> float | None:
    """Interpolate where the gain passes through zero, nearest to a given value of the key."""
    crossings = [
        before + (after - before) * gain / (gain - next_gain)
        for (before, gain), (after, next_gain) in itertools.pairwise(zip(sizes, gains, strict=True))
        if gain * next_gain < 0
    ]
    return min(crossings, key=lambda size: abs(size - near), default=None)
