"""Playing held-out episodes under one policy."""

from pathlib import Path
from time import perf_counter
from typing import Any

from dcsim.errors import UserError
from dcsim.model.scenario import Scenario
from dcsim.policies.catalogue import is_trained_run, load_policy
from dcsim.runtime.plan import Care, Plan
from dcsim.runtime.runtimes import Runtime, process_count
from dcsim.study.assumptions import announce
from dcsim.study.evaluation import Evaluation, Progress, evaluate, no_progress
from dcsim.study.folder import draw_report, results_folder, write_record
from dcsim.study.presentation import simulation_verdict

EPISODES = 20


def simulate(
    scenario: Scenario,
    policy: str,
    *,
    episodes: int | None = None,
    runtime: Runtime = "inline",
    care: Care | None = None,
    out: str | Path | None = None,
    decisions: bool = False,
    force: bool = False,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Run a policy and return what `dcsim simulate --json` prints.

    `out` stores the metrics of each episode and tick and, with `decisions`, each job.
    """
    started = perf_counter()
    if decisions and not out:
        raise UserError("decisions are stored in a folder: name one with -o")
    load_policy(policy, scenario)  # refuse a bad one before any process starts
    scenario = scenario.judged(fitted=is_trained_run(policy))
    episodes = scenario.episodes(episodes, EPISODES)
    notes = announce(scenario, episodes)
    plan = Plan(
        scenario=scenario,
        policy=policy,
        episodes=episodes,
        keeps_log=bool(out),
        care=care or Care(),
    )

    def summary(evaluation: Evaluation) -> dict[str, Any]:
        seconds, busy_s = perf_counter() - started, evaluation.simulating_s
        waiting_s = max(0.0, process_count(plan, runtime) * seconds - busy_s)
        timings = {
            "seconds": seconds,
            "process_seconds": {"simulating": busy_s, "waiting": waiting_s},
        }
        played = {"policy": policy, **evaluation.summary(), "notes": notes}
        return {"verdict": simulation_verdict(policy, played)} | played | timings

    if not out:
        return summary(evaluate(plan, runtime, progress))

    from dcsim.study import tables, timeline  # a run that stores nothing needs no pandas

    with results_folder(Path(out), force, [policy]) as folder:
        with timeline.recorder(folder, scenario, decisions) as record:
            evaluation = evaluate(plan, runtime, progress, record)
        tables.write_evaluation(folder, evaluation)
        result = summary(evaluation)
        write_record(
            folder, "simulate", scenario, ["-p", policy, "--episodes", str(episodes)], result
        )
    draw_report(out)
    return result
