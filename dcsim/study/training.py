"""Training a learner, and storing the run."""

from functools import partial
from itertools import pairwise
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from dcsim.errors import UserError
from dcsim.model.grid import Grid
from dcsim.model.scenario import Scenario
from dcsim.policies import scoring
from dcsim.policies.acting import SEARCH, Networks, learned_rule
from dcsim.policies.catalogue import AGENTS
from dcsim.policies.trained import WEIGHTS_FILE, save_weights
from dcsim.runtime.messages import Message
from dcsim.runtime.plan import AnyPlan, Care, GridPlan, Plan
from dcsim.runtime.runtimes import Runtime, check_fit, process_count, run
from dcsim.study import grid_results, tables
from dcsim.study.assumptions import assumptions
from dcsim.study.course import Course, note_for, with_restarts
from dcsim.study.evaluation import Evaluation, Progress, evaluate, no_progress
from dcsim.study.folder import draw_report, write_record
from dcsim.study.ownership import claim
from dcsim.study.search import search
from dcsim.study.unfinished import CHECKPOINTS, resumable_results

TEST_EPISODES = 20


def train(
    scenario: Scenario | Grid,
    agent: str,
    out: str | Path,
    *,
    episodes: int | None = None,
    runtime: Runtime = "inline",
    care: Care | None = None,
    force: bool = False,
    resuming: bool = False,
    report: bool = True,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Train into the folder `out` and return what `dcsim train --json` prints.

    `episodes` stretches or shrinks the config's plan of learning, stages and ε included.
    """
    agents = grid_results.LEARNERS if isinstance(scenario, Grid) else AGENTS
    if agent not in agents:
        raise UserError(f"{agent!r} is no agent here: use one of {', '.join(agents)}")
    if episodes is not None:
        scenario = _lasting(scenario, agent, episodes)
    out, started, course = Path(out), perf_counter(), Course()
    plan = _plan(scenario, agent, str(out.absolute() / CHECKPOINTS), care or Care())
    if not plan.trains or plan.sites == 1:  # a central search, or a single walker
        runtime = "inline"
    check_fit(plan, runtime)
    note = note_for(plan, runtime, out, resuming)
    with claim(out) as own, resumable_results(own, note, force, resuming) as folder:
        if isinstance(plan, GridPlan):
            outcome = _on_grid(plan, runtime, course, folder, progress)
        else:
            outcome = _on_data_centers(plan, runtime, course, folder, progress)
        summary = course.summary(agent, process_count(plan, runtime))
        result = {"agent": agent, "seconds": perf_counter() - started} | summary | outcome
        tables.write_table(folder / tables.LEARNING, course.curve())
        write_record(folder, "train", scenario, ["--agent", agent], result)
    if report:
        draw_report(out)
    return result


def _plan(scenario: Scenario | Grid, agent: str, checkpoints: str, care: Care) -> AnyPlan:
    shared: dict[str, Any] = {"policy": agent, "checkpoints": checkpoints, "care": care}
    if isinstance(scenario, Grid):
        return GridPlan(scenario=scenario, **shared)
    scenario.judged(fitted=True).check_training()
    if not scenario.arrivals.per_tick:
        raise UserError("no job arrives in this scenario: raise arrivals.load")
    trains = agent != SEARCH
    return Plan(
        scenario=scenario,
        episodes=scenario.episodes(None, TEST_EPISODES),
        trains=trains,
        keeps_log=True,
        **shared,
    )


def _on_data_centers(
    plan: Plan, runtime: Runtime, course: Course, folder: Path, progress: Progress
) -> dict[str, Any]:
    if plan.trains:
        attempt = partial(evaluate, plan, runtime, progress, course.listen)
        evaluation = with_restarts(plan, runtime, attempt)
        save_weights(folder / WEIGHTS_FILE, course.networks, plan.scenario)
    else:
        evaluation = _search(plan, course, folder, progress)
    tables.write_evaluation(folder, evaluation)
    test = evaluation.summary()
    test["notes"] = assumptions(plan.scenario)
    return {"digest": course.digest(test.pop("digest")), "reward": test["reward"], "test": test}


def _on_grid(
    plan: GridPlan, runtime: Runtime, course: Course, folder: Path, progress: Progress
) -> dict[str, Any]:
    def listen(message: Message) -> None:
        course.listen(message)
        if message.subject == "progress":
            progress(message.values["done"], message.values["total"])

    if runtime == "ray":
        raise UserError("walkers run as processes or inline, not on Ray")
    with_restarts(plan, runtime, partial(run, plan, runtime, listen))
    save_weights(folder / WEIGHTS_FILE, course.networks, None)
    reward = course.rounds[-1]["validation_reward"]
    gap_closed = grid_results.quality(plan.scenario, reward)
    return {"digest": course.digest(), "reward": reward, "gap_closed": gap_closed}


def _lasting(scenario: Scenario | Grid, agent: str, episodes: int) -> Scenario | Grid:
    if episodes < 1:
        raise UserError("episodes must be at least 1")
    if agent != SEARCH or isinstance(scenario, Grid):
        return scenario.with_config(learning=scenario.config.learning.lasting(episodes))
    budget = scenario.config.search
    generations = -(-episodes // (budget.population * budget.episodes))
    return scenario.with_config(search=budget.model_copy(update={"generations": generations}))


def _search(plan: Plan, course: Course, folder: Path, progress: Progress) -> Evaluation:
    config, history = plan.scenario.config, []

    def networks(values: dict[str, float]) -> Networks:
        return {SEARCH: {"weights": np.array(list(values.values()), np.float32)}}

    for generation in search(
        plan.scenario, scoring.WEIGHTS, lambda values: learned_rule(networks(values), config)
    ):
        history.append(generation)
        progress(len(history), config.search.generations + 1)
    for before, after in pairwise([*history, history[-1]]):
        course.rounds.append(
            {
                "episode": before.episodes,
                "stage": 1,
                "validation_reward": before.validation_reward,
                "episodes": after.episodes - before.episodes,
                "decisions": after.decisions - before.decisions,
                "updates": int(after is not before),
                **dict.fromkeys(("seconds", "simulating_s"), after.seconds - before.seconds),
            }
        )
    course.networks = networks(history[-1].values)
    save_weights(folder / WEIGHTS_FILE, course.networks, plan.scenario)
    return evaluate(plan.model_copy(update={"policy": str(folder)}))
