"""Policies side by side, on the same episodes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from time import perf_counter
from typing import Self

import numpy as np

from dcsim.model.metrics import Metric, ranking_metric
from dcsim.study.results import Comparison, LearningCost
from dcsim.study.studies import (
    Entrant,
    Entry,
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
from dcsim.study.tasks.task import Task
from dcsim.study.work import Work

EPISODES, SEEDS = 200, 5

Curve = dict[str, np.ndarray]  # the columns of one seed's learning curve


@dataclass(frozen=True)
class Compared:
    result: Comparison
    entries: list[Entry]
    curves: list[Curve]


@dataclass(frozen=True)
class ComparisonPlan:
    """A comparison that has been checked, and has yet to be run."""

    point: Point
    rows: list[Entrant]
    baseline: str
    seeds: int
    metric: Metric
    notes: list[str]

    @classmethod
    def of(
        cls,
        task: Task,
        policies: Policies,
        episodes: int | None,
        seeds: int,
        baseline: str | None,
        metric: str,
    ) -> Self:
        """The baseline is `reserve` if that is among the policies, and otherwise the first."""
        rows = entrants(task, policies) or entrants(task, task.default_policies)
        usual = min(rows, key=lambda row: row.label.partition(":")[0] != "reserve")
        rows, baseline = with_baseline(task, rows, baseline or usual.label)
        task.check_seeds(seeds, all_policies(rows))
        task, ranking = (
            task.judged(all_policies(rows), tunes=True),
            ranking_metric(metric, task.metrics),
        )
        point = Point(task, task.episodes(episodes, EPISODES, least=2))
        return cls(point, rows, baseline, seeds, ranking, announce(task.notes(point.episodes)))

    def run(self, work: Work) -> Compared:
        started, task, point = perf_counter(), self.point.task, self.point
        ends = entrants(task, [task.floor, task.reference]) if task.reference == "optimal" else []
        ends = [Entrant(f"\0{row.label}", row.policies) for row in ends]  # unlike any user's label
        options = Options(self.seeds, draws_load=True)
        (entries,) = run_study([point], [*self.rows, *ends], options, work)
        shown, baseline = [entries[row.label] for row in self.rows], entries[self.baseline]
        best = max((entry.rewards for entry in entries.values()), key=np.mean)
        energy = task.savings(self.metric, baseline.evaluations[0], work)
        bound, bound_note = None, f"The bound is on {self.metric.name}."
        if "least" not in energy:
            bound, bound_note = task.bound(entries[ends[1].label].rewards if ends else best, work)
        tuned = entries[task.reference].tuned[:1] if task.reference in entries else []
        curves = {entry.label: _curves(task, entry, tuned) for entry in shown}

        rows = []
        for entry in shown:
            row = row_of(point, entry, baseline, self.metric)
            more: dict[str, object] = {"learning": _cost(entry, curves[entry.label], task.goal)}
            if ends:
                floor, optimum = (float(entries[end.label].rewards.mean()) for end in ends)
                more["gap_closed"] = (
                    (row.reward - floor) / (optimum - floor) if optimum > floor else None
                )
            rows.append(row.model_copy(update=more))
        tallies = np.concatenate([each.tallies for entry in shown for each in entry.evaluations])
        result = Comparison(
            policies=rows,
            baseline=self.baseline,
            metric=self.metric.name,
            **({"digest": digest} if (digest := task.digest(tallies)) else {}),
            **task.basis(point.episodes, baseline.evaluations[0]).model_dump(exclude_unset=True),
            **energy,
            bound=bound,
            bound_note=bound_note,
            quality=task.quality(bool(tuned)),
            notes=self.notes,
            parts_reused=work.reused,
            seconds=perf_counter() - started,
        )
        return Compared(result, shown, [curve for own in curves.values() for curve in own])


def _curves(task: Task, entry: Entry, tuned: Sequence) -> list[Curve]:
    """Return each seed's learning curve. `quality` is 0 at the floor and 1 at the reference."""
    curves = []
    for seed in entry.trained:
        assert seed.run.training
        ends = task.parse(task.floor), *(tuned or [task.parse(task.reference)])
        number, rounds = seed.task.scenario.config.seed, seed.run.training.rounds
        low, high = map(seed.task.validation_reward, ends)
        names = ("episode", "stage", "validation_reward")
        curve = {name: np.array([getattr(each, name) for each in rounds]) for name in names}
        seconds = np.array([each.seconds for each in rounds], float)
        quality = (curve["validation_reward"] - low) / (high - low if high > low else np.nan)
        labels = {"policy": np.full(len(rounds), entry.label), "seed": np.full(len(rounds), number)}
        curves.append(
            labels | curve | {"elapsed_s": seconds.cumsum() - seconds, "quality": quality}
        )
    return curves


def _cost(
    entry: Entry, curves: Sequence[Mapping[str, np.ndarray]], goal: float
) -> LearningCost | None:
    """Take medians over the seeds that reached the quality, and means of the whole runs' costs."""
    if not curves:
        return None
    reached = [
        (int(curve["episode"][rows[0]]), float(curve["elapsed_s"][rows[0]]))
        for curve in curves
        if len(rows := np.flatnonzero(curve["quality"] >= goal))
    ]
    sent = [seed.run.traffic.bytes_sent for seed in entry.trained]

    def mean(column: str, row: int) -> float | None:
        value = float(np.mean([curve[column][row] for curve in curves]))
        return None if np.isnan(value) else value

    return LearningCost(
        untrained_reward=mean("validation_reward", 0),
        trained_reward=mean("validation_reward", -1),
        untrained_quality=mean("quality", 0),
        trained_quality=mean("quality", -1),
        seeds_at_quality=len(reached),
        episodes_to_quality=median(e for e, _ in reached) if reached else None,
        seconds_to_quality=median(s for _, s in reached) if reached else None,
        episodes=int(curves[0]["episode"][-1]),
        seconds=float(np.mean([curve["elapsed_s"][-1] for curve in curves])),
        bytes_sent={kind: round(np.mean([own.get(kind, 0) for own in sent])) for kind in sent[0]},
    )
