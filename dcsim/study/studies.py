"""Fitting policies on the training span, and playing them all on the same episodes."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dcsim.errors import UserError
from dcsim.learners.search import Fit
from dcsim.learners.table import AnyPolicy, Untrained
from dcsim.model.metrics import REWARD, Metric
from dcsim.policies.user import ObjectSpec
from dcsim.scenario.fields import DAY_S
from dcsim.scenario.scenario import day_name
from dcsim.storage.folder import is_folder
from dcsim.study.evaluation import Evaluation
from dcsim.study.results import Day, Paired, Row
from dcsim.study.statistics import estimate
from dcsim.study.tasks.task import Task
from dcsim.study.work import Item, Work

log = logging.getLogger(__name__)

TEST_EPISODES = 20  # that a training run ends with
LOAD_EPISODES = 8  # that a load curve is drawn from, or one for each part of the span
LABEL = r"[^:=/]+"
LABELLED = re.compile(rf"({LABEL})=(.+)", re.DOTALL)

Policies = object | Sequence[object] | Mapping[str, object]


@dataclass(frozen=True)
class Entrant:
    """A row of a study. Several policies under one label are its seeds."""

    label: str
    policies: tuple[AnyPolicy, ...]

    @property
    def texts(self) -> list[str]:
        """As `-p` takes them."""
        plain = [each.text for each in self.policies]
        return plain if plain == [self.label] else [f"{self.label}={text}" for text in plain]


def entrants(task: Task, policies: Policies) -> list[Entrant]:
    """Parse one policy, several, or a mapping from labels to one or several."""
    if isinstance(policies, Mapping):
        rows = {str(label): list(map(task.parse, _listed(own))) for label, own in policies.items()}
        if odd := [label for label in rows if not re.fullmatch(LABEL, label)]:
            raise UserError(f"{odd[0]!r} can't be a label: leave out any :, = and /")
    else:
        rows = _by_label(task, _listed(policies))
    for label, own in rows.items():
        repeated = len(set(map(_identity, own))) < len(own)
        if not own or repeated or (len(own) > 1 and any(each.trains for each in own)):
            raise UserError(
                f"the policies under {label} are the seeds of one row: give each once, and none "
                "that has yet to learn"
            )
    return [Entrant(label, tuple(own)) for label, own in rows.items()]


def _by_label(task: Task, policies: Sequence[object]) -> dict[str, list[AnyPolicy]]:
    rows: dict[str, list[AnyPolicy]] = {}
    labelled: dict[str, bool] = {}
    for given in policies:
        match = isinstance(given, str) and not is_folder(given) and LABELLED.fullmatch(given)
        policy = task.parse(match[2].strip() if match else given)
        label = match[1].strip() if match else policy.text
        while not policy.portable and label in rows:
            label += "'"  # another object of the same class
        if labelled.setdefault(label, bool(match)) != bool(match):
            raise UserError(f"{label} is both a label and a policy here: choose another label")
        if match or label not in rows:
            rows.setdefault(label, []).append(policy)
    return rows


def _identity(policy: AnyPolicy) -> object:
    """A copy of a file would pass for another seed, and narrow the interval."""
    if isinstance(policy, ObjectSpec):
        return id(policy.instance)
    return tuple(policy.content.values()) or policy.text


def _listed(policies: object) -> list[object]:
    if policies is None:
        return []
    return list(policies) if isinstance(policies, list | tuple) else [policies]


def with_baseline(task: Task, rows: list[Entrant], baseline: str) -> tuple[list[Entrant], str]:
    """Return the rows with the baseline among them, and its label."""
    if baseline in (row.label for row in rows):
        return rows, baseline
    (added,) = entrants(task, baseline)
    if added in rows:
        return rows, added.label
    if added.label in (row.label for row in rows):
        raise UserError(f"{added.label} is the label of another row: give the baseline its own")
    return [*rows, added], added.label


def all_policies(rows: Sequence[Entrant]) -> list[AnyPolicy]:
    return [policy for row in rows for policy in row.policies]


def announce(notes: list[str]) -> list[str]:
    """Log what a run assumes, which the command line shows."""
    for note in notes:
        log.info("%s", note)
    return notes


@dataclass(frozen=True)
class Point:
    task: Task
    episodes: int


@dataclass(frozen=True)
class Options:
    seeds: int = 1  # of training and tuning
    tunes: bool = True  # whether open parameters are tuned
    draws_load: bool = False


@dataclass(frozen=True)
class TrainedSeed:
    task: Task  # with its seed and the learner's own settings
    policy: Untrained
    run: Evaluation


@dataclass(frozen=True)
class Entry:
    """One row at one point, with an evaluation for each seed."""

    label: str
    played: list[AnyPolicy]
    evaluations: list[Evaluation]
    trained: list[TrainedSeed]
    tuned: list[AnyPolicy]

    @property
    def rewards(self) -> np.ndarray:
        """[seeds, episodes]"""
        return np.stack([REWARD.part(each.tallies) for each in self.evaluations])


def training_item(task: Task, policy: Untrained) -> Item:
    plan = task.plan(policy, episodes=task.episodes(None, TEST_EPISODES), keeps_log=True)
    return Item(verb="train", plan=plan, parts=task.parts)


def _fits(task: Task, policy: AnyPolicy, options: Options) -> list[tuple[Task, Item]]:
    """Seed i of a study is the run of `train` or `tune` with `--seed` raised by i."""
    if not (policy.trains or (options.tunes and task.is_tuned(policy))):
        return []
    own = task.for_learner(policy) if isinstance(policy, Untrained) else task
    seeded = [own.with_seed(own.scenario.config.seed + seed) for seed in range(options.seeds)]
    if isinstance(policy, Untrained):
        return [(each, training_item(each, policy)) for each in seeded]
    return [(each, Item(verb="tune", plan=each.plan(policy))) for each in seeded]


def run_study(
    points: Sequence[Point], rows: Sequence[Entrant], options: Options, work: Work
) -> list[dict[str, Entry]]:
    """Return each point's entries by label."""
    if options.seeds < 1:
        raise UserError("a study needs at least 1 seed")
    cells = [(point, row) for point in points for row in rows]
    fits = [[_fits(point.task, policy, options) for policy in row.policies] for point, row in cells]
    items = [item for cell in fits for own in cell for _, item in own]
    fitted = iter(work.run(items, sum(len(own) or 1 for cell in fits for own in cell)))

    entries, items = [], []
    for (point, row), cell in zip(cells, fits, strict=True):
        entries.append(entry := Entry(row.label, [], [], [], []))
        for policy, own in zip(row.policies, cell, strict=True):
            entry.played.extend(
                [_take(entry, task, policy, next(fitted)) for task, _ in own] or [policy]
            )
        shown = max(LOAD_EPISODES, point.task.parts) if options.draws_load else 0
        for seed, policy in enumerate(entry.played):
            plan, number = point.task.plan(policy, episodes=point.episodes), 0 if seed else shown
            items.append(Item(verb="evaluate", plan=plan, parts=point.task.parts, number=number))
    evaluations = iter(work.run(items))
    for entry in entries:
        entry.evaluations.extend(next(evaluations) for _ in entry.played)
    each = iter(entries)
    return [{row.label: next(each) for row in rows} for _ in points]


def _take(entry: Entry, task: Task, policy: AnyPolicy, fit: Evaluation | Fit) -> AnyPolicy:
    """Note a fit in its entry, and return the policy that it makes."""
    if isinstance(fit, Fit):
        entry.tuned.append(policy.with_parameters(fit.values))
        return entry.tuned[-1]
    assert isinstance(policy, Untrained)
    entry.trained.append(TrainedSeed(task, policy, fit))
    return task.trained(policy, fit)


def row_of(point: Point, entry: Entry, baseline: Entry, ranking: Metric) -> Row:
    """Sum up one policy, and its paired differences from the baseline."""
    task, sampling, seeds = point.task, point.task.sampling(point.episodes), len(entry.played)

    def values(metric: Metric, of: Entry) -> np.ndarray:
        return np.stack([sampling.values(metric, each.samples) for each in of.evaluations])

    def paired(metric: Metric) -> Paired:
        own = estimate(values(metric, entry), sampling.starts_s)
        gain = estimate(values(metric, entry), sampling.starts_s, values(metric, baseline))
        return Paired(
            mean=own.mean, ci=own.interval, vs_baseline=gain.mean, vs_baseline_ci=gain.interval
        )

    by_day = []
    days = sampling.starts_s // DAY_S
    ranked = [values(ranking, e) for e in (entry, baseline)]
    for day in () if sampling.blocks else np.unique(days).tolist():
        if (those := days == day).sum() > 1:
            daily = estimate(ranked[0][:, those], sampling.starts_s[those], ranked[1][:, those])
            by_day.append(Day(day=day_name(day * DAY_S), mean=daily.mean, ci=daily.interval))
    metrics = {metric.name: paired(metric) for metric in task.metrics}
    tallies = np.concatenate([each.tallies for each in entry.evaluations])
    flows = [each.flows for each in entry.evaluations if each.flows is not None]
    fitted = bool(entry.tuned) or any(policy.fitted for policy in entry.played)
    return Row(
        name=entry.label,
        **{metric.name: metric.total(tallies) for metric in task.metrics},
        **metrics["reward"].model_dump(exclude={"mean"}),
        detectable=metrics["reward"].detectable,
        metrics=metrics,
        by_day=by_day,
        seeds=seeds,
        interval_covers=sampling.covers(seeds, fitted),
        reward_by_seed=entry.rewards.mean(axis=1).tolist(),
        flows=(np.sum(flows, axis=0) / len(tallies)).tolist() if flows else None,
        tuned=[policy.text for policy in entry.tuned] or None,
    )
