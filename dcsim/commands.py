"""Each command, from what the user gave to its result: a study, its folder and its report."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path

from pydantic import JsonValue

from dcsim.errors import UserError
from dcsim.learners.table import AnyPolicy, Untrained
from dcsim.report.sentences import as_json
from dcsim.runtime.backends.choice import Runtime, checked_runtime
from dcsim.runtime.plan import Limits
from dcsim.scenario.grid import Grid
from dcsim.scenario.scenario import Scenario
from dcsim.scenario.user_code import split_reference
from dcsim.storage.cache import open_study
from dcsim.storage.folder import CHECKPOINTS, PAGE, claim, new_results
from dcsim.storage.record import (
    Unfinished,
    read_record,
    read_unfinished,
    reading,
    resumable_results,
    write_record,
)
from dcsim.study import compare as comparisons
from dcsim.study import runs
from dcsim.study import sweep as sweeps
from dcsim.study.capacity.plan import CapacityPlan
from dcsim.study.evaluation import Evaluation, Progress, evaluate, no_progress
from dcsim.study.results import (
    Capacity,
    Comparison,
    Simulation,
    Stored,
    Sweep,
    Training,
    Tuning,
    stored_result,
)
from dcsim.study.studies import Entrant, Policies, all_policies, announce, training_item
from dcsim.study.tasks import task_of
from dcsim.study.tasks.centers import DataCenters
from dcsim.study.tasks.task import Task
from dcsim.study.work import Work

SIMULATED_EPISODES = 20
LONGEST_NAME = 255  # bytes, of a folder


def _draw_report(out: str | Path) -> None:
    from dcsim.report.page import write_report  # matplotlib is slow to import

    write_report(Path(out))


def _centers(scenario: Scenario | Grid) -> DataCenters:
    if not isinstance(task := task_of(scenario), DataCenters):
        raise UserError("only `train` and `compare` take a gridworld")
    return task


def simulate(
    scenario: Scenario,
    policy: object,
    *,
    episodes: int | None = None,
    runtime: Runtime = "inline",
    limits: Limits | None = None,
    out: str | Path | None = None,
    decisions: bool = False,
    force: bool = False,
    progress: Progress = no_progress,
) -> Simulation:
    """Play a policy. `out` stores each episode and tick and, with `decisions`, each job."""
    if decisions and not out:
        raise UserError("decisions are stored in a folder: name one with -o")
    spec = _centers(scenario).parse(policy)
    if isinstance(spec, Untrained):
        raise spec.not_yet()
    task = _centers(scenario).judged([spec])
    count = task.episodes(episodes, SIMULATED_EPISODES)
    plan = task.plan(spec, episodes=count, keeps_log=bool(out), limits=limits or Limits())
    runtime, notes = checked_runtime(plan, runtime), announce(task.notes(count))
    if not out:
        return runs.simulation_result(task, spec.text, evaluate(plan, runtime, progress), notes)

    from dcsim.storage.timeline import recorder  # a run that stores nothing needs no pyarrow
    from dcsim.study.saving import save_evaluation

    with claim(Path(out)) as own, new_results(own, force, inputs=[spec.route_text]) as folder:
        with recorder(folder, task.scenario, decisions) as record:
            run = evaluate(plan, runtime, progress, task.parts, record)
        result = runs.simulation_result(task, spec.text, run, notes)
        save_evaluation(folder, task, run)
        options = ["-p", spec.text, "--episodes", str(count)]
        write_record(folder, "simulate", task.scenario, options, as_json(result))
    _draw_report(out)
    return result


def train(
    scenario: Scenario | Grid,
    agent: str,
    out: str | Path,
    *,
    episodes: int | None = None,
    runtime: Runtime = "inline",
    limits: Limits | None = None,
    force: bool = False,
    resuming: bool = False,
    report: bool = True,
    progress: Progress = no_progress,
) -> Training:
    """Train into the folder `out`. `episodes` stretches or shrinks the plan, with its stages."""
    out, task = Path(out), task_of(scenario)
    named = split_reference(agent)[0] or re.split("[:+]", agent)[0] in task.learners
    if not (named and isinstance(policy := task.parse(agent), Untrained)):
        raise UserError(f"{agent!r} is no agent here: use one of {', '.join(task.learners)}")
    task = task.judged([policy]).for_learner(policy, episodes)
    policy = policy.model_copy(update={"settings": {}, "plugs": ()})  # which the task has now
    stored = {
        "checkpoints": str(out.absolute() / CHECKPOINTS),
        "limits": Limits.model_validate(limits or {}),
    }
    plan = training_item(task, policy).plan.model_copy(update=stored)
    runtime, note = (
        checked_runtime(plan, runtime),
        _training_note(task, policy, plan.limits, runtime),
    )
    if resuming and (earlier := read_unfinished(out)) and not earlier.is_like(note, "agent"):
        raise UserError(
            f"the unfinished run in {out} had another trace, config or agent: "
            "restore those, or start over with --force"
        )
    announce(task.notes())
    with claim(out) as own, resumable_results(own, note, force, resuming) as folder:
        result = _save_run(folder, task, policy, evaluate(plan, runtime, progress, task.parts))
    if report:
        _draw_report(out)
    return result


def _training_note(task: Task, policy: Untrained, limits: Limits, runtime: Runtime) -> Unfinished:
    arguments: dict[str, JsonValue] = {"agent": policy.bare_text, "limits": limits.model_dump()}
    arguments |= {"resuming": True} | ({"runtime": runtime} if isinstance(runtime, str) else {})
    return Unfinished(
        kind="train", scenario=task.scenario, arguments=arguments, code=policy.content
    )


def _save_run(folder: Path, task: Task, policy: Untrained, run: Evaluation) -> Training:
    from dcsim.study.saving import save_training

    result = runs.training_result(task, policy.text, run)
    save_training(folder, task, policy, run)
    write_record(folder, "train", task.scenario, ["--agent", policy.bare_text], as_json(result))
    return result


def tune(scenario: Scenario, policy: str, *, progress: Progress = no_progress) -> Tuning:
    """Fit the parameters that `policy` leaves open."""
    task = _centers(scenario)
    return runs.tune(task, task.parse(policy), progress)


@contextmanager
def _study_folder(
    out: str | Path | None,
    force: bool,
    work: Work,
    study: Unfinished,
    policies: Sequence[AnyPolicy],
    trains: Sequence[str] = (),
) -> Iterator[Path | None]:
    """Give the work its cache, and yield the place for the results, if they are to be stored."""
    if not out:
        yield None
        return
    arguments = study.arguments | {"workers": work.workers, "engine": work.engine}
    arguments["limits"] = work.limits.model_dump() if work.limits else None
    study = study.model_copy(update={"arguments": arguments})
    inputs = [policy.route_text for policy in policies]
    with open_study(Path(out), study, force, inputs, trains) as (work.cache, folder):
        yield folder
    _draw_report(out)


def _texts(rows: Sequence[Entrant]) -> list[JsonValue]:
    return [text for row in rows for text in row.texts]


def _options(arguments: Mapping[str, JsonValue], rows: Sequence[Entrant]) -> list[str]:
    words = [word for text in _texts(rows) for word in ("-p", str(text))]
    defaults = {"metric": "reward"}
    given = {key: own for key, own in arguments.items() if own not in (None, defaults.get(key))}
    return words + [word for key, value in given.items() for word in (f"--{key}", str(value))]


def compare(
    scenario: Scenario | Grid,
    policies: Policies = (),
    *,
    episodes: int | None = None,
    seeds: int = comparisons.SEEDS,
    baseline: str | None = None,
    metric: str = "reward",
    workers: int = 1,
    engine: str = "local",
    limits: Limits | None = None,
    out: str | Path | None = None,
    force: bool = False,
    progress: Progress = no_progress,
) -> Comparison:
    """Tune, train and play `policies` on the same episodes."""
    from dcsim.study.saving import run_name, save_comparison

    work = Work(workers, engine, limits, progress)
    plan = comparisons.ComparisonPlan.of(
        task_of(scenario), policies, episodes, seeds, baseline, metric
    )
    task, first = plan.point.task, scenario.config.seed
    arguments: dict[str, JsonValue] = {"episodes": task.stated(plan.point.episodes)}
    arguments |= {"seeds": seeds, "baseline": plan.baseline, "metric": plan.metric.name}
    study = Unfinished(
        kind="compare", scenario=scenario, arguments=arguments | {"policies": _texts(plan.rows)}
    )
    learners = [row.label for row in plan.rows if row.policies[0].trains]
    trains = [run_name(label, first + seed) for label in learners for seed in range(seeds)]
    if len(set(trains)) < len(trains):
        raise UserError("two learners' runs would have the same folder: label them, as in -p a=dqn")
    if out and any(len(Path(name).name.encode()) > LONGEST_NAME for name in trains):
        raise UserError(
            "a learner's text is too long for a folder's name: label it, as in -p a=dqn"
        )
    with _study_folder(out, force, work, study, all_policies(plan.rows), trains) as folder:
        compared = plan.run(work)
        if folder:
            save_comparison(folder, task, compared)
            for entry in compared.entries:
                for seed in entry.trained:
                    name = run_name(entry.label, seed.task.scenario.config.seed)
                    _save_run(folder / name, seed.task, seed.policy, seed.run)
            options = _options(arguments, plan.rows)
            write_record(folder, "compare", task.scenario, options, as_json(compared.result))
    return compared.result


def sweep(
    scenario: Scenario,
    vary: Mapping[str, Sequence[object]],
    policies: Policies = (),
    *,
    episodes: int | None = None,
    seeds: int = sweeps.SEEDS,
    baseline: str | None = None,
    metric: str = "reward",
    workers: int = 1,
    engine: str = "local",
    limits: Limits | None = None,
    out: str | Path | None = None,
    force: bool = False,
    progress: Progress = no_progress,
) -> Sweep:
    """Compare at every combination of `vary`'s values, tuning or training anew at each."""
    from dcsim.study.saving import save_sweep

    work = Work(workers, engine, limits, progress)
    plan = sweeps.SweepPlan.of(
        _centers(scenario).scenario, vary, policies, episodes, seeds, baseline, metric
    )
    arguments: dict[str, JsonValue] = {"episodes": episodes, "seeds": seeds}
    arguments |= {"baseline": plan.baseline, "metric": plan.metric.name}
    given = arguments | {"vary": dict(plan.vary), "policies": _texts(plan.rows)}
    study = Unfinished(
        kind="sweep",
        scenario=scenario,
        arguments=given,
        points=[p.task.scenario.fingerprint for p in plan.points],
    )
    with _study_folder(out, force, work, study, all_policies(plan.rows)) as folder:
        result = plan.run(work)
        if folder:
            save_sweep(folder, result)
            options = [f"--vary={sweeps.vary_text(key, own)}" for key, own in plan.vary.items()]
            options += _options(arguments, plan.rows)
            write_record(folder, "sweep", scenario, options, as_json(result))
    return result


def capacity(
    scenario: Scenario,
    target: str | Sequence[str] = (),
    policies: Policies = (),
    *,
    find: str | None = None,
    survive: str | None = None,
    outage: str | None = None,
    tune: bool = False,
    episodes: int | None = None,
    workers: int = 1,
    engine: str = "local",
    limits: Limits | None = None,
    out: str | Path | None = None,
    force: bool = False,
    progress: Progress = no_progress,
) -> Capacity:
    """Find the cheapest "machines" or "additions", or the highest "load", that meet all targets."""
    targets = [target] if isinstance(target, str) else list(target)
    work = Work(workers, engine, limits, progress)
    plan = CapacityPlan.of(
        _centers(scenario), targets, policies, find, episodes, survive, outage, tune
    )
    arguments: dict[str, JsonValue] = {"find": plan.find, "survive": survive, "outage": outage}
    arguments["episodes"] = episodes
    given = arguments | {"target": [*targets], "policies": _texts(plan.rows), "tune": tune}
    study = Unfinished(kind="capacity", scenario=scenario, arguments=given)
    with _study_folder(out, force, work, study, all_policies(plan.rows)) as folder:
        result = plan.run(work, varies_demand=bool(folder))
        if folder:
            from dcsim.study.saving import save_demand

            save_demand(folder, plan.demand)
            options = [*(f"--target={text}" for text in targets), *(["--tune"] if tune else [])]
            options += _options(arguments, plan.rows)
            write_record(folder, "capacity", scenario, options, as_json(result))
    return result


RESUMED: dict[str, Callable[..., Stored]] = {
    command.__name__: command for command in (train, compare, sweep, capacity)
}


def resume(
    out: str | Path, *, trace: str | Path | None = None, progress: Progress = no_progress
) -> tuple[str, Stored]:
    """Finish what the folder holds, and return its kind and result. `trace` says where it moved."""
    out = Path(out).absolute()
    if (run := read_unfinished(out)) is None:
        record = read_record(out)
        if not (out / PAGE).exists():  # it may have been stopped between its results and its report
            _draw_report(out)
        with reading(out):
            return record.kind, stored_result(record.kind, record.result)
    if run.scenario.hosted:
        raise UserError("this run spans hosts: start the combiner and the sites again as before")
    scenario, arguments = run.scenario.found_again(trace), run.arguments | {"out": str(out)}
    with reading(out):
        inspect.signature(RESUMED[run.kind]).bind(scenario, **arguments)
    with chdir(run.directory if Path(run.directory).is_dir() else "."):
        return run.kind, RESUMED[run.kind](scenario, **arguments, progress=progress)
