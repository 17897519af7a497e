"""Training a learner, and storing the run."""

import hashlib
import logging
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from dcsim.errors import LostError, UserError
from dcsim.model.scenario import Scenario
from dcsim.policies import scoring
from dcsim.policies.acting import SEARCH, Networks, learned_rule
from dcsim.policies.catalogue import AGENTS
from dcsim.policies.trained import WEIGHTS_FILE, flatten, save_weights, unflatten
from dcsim.runtime.messages import Message, Traffic
from dcsim.runtime.plan import Care, Plan
from dcsim.runtime.runtimes import Runtime, check_fit, process_count
from dcsim.study import tables
from dcsim.study.evaluation import Evaluation, Progress, evaluate, no_progress
from dcsim.study.folder import write_record
from dcsim.study.search import search
from dcsim.study.unfinished import CHECKPOINTS, Unfinished, read_unfinished, resumable_folder

log = logging.getLogger(__name__)

TEST_EPISODES = 20
CURVE = (
    "episode",
    "stage",
    "validation_reward",
    "episodes",
    "epsilon",
    "reward",
    "loss",
    "decisions",
    "updates",
    "seconds",
)


@dataclass
class Course:
    """What a training run leaves: a row for each round, and the final weights."""

    rounds: list[dict[str, Any]] = field(default_factory=list)
    networks: Networks = field(default_factory=dict)
    traffic: Traffic = field(default_factory=Traffic)

    def listen(self, message: Message) -> None:
        if message.subject == "trained":
            self.rounds, self.networks = message.values["rounds"], unflatten(message.arrays)
        elif message.subject == "resumed":
            log.info(
                "Carrying on from the checkpoint after %d episodes.", message.values["episodes"]
            )
        elif message.subject == "traffic":
            self.traffic = Traffic(**message.values)

    def total(self, name: str) -> Any:
        return sum(row.get(name, 0) for row in self.rounds)

    def digest(self, test_digest: str) -> str:
        digest = hashlib.sha256(test_digest.encode())
        digest.update("".join(row.get("digest", "") for row in self.rounds).encode())
        for _, array in sorted(flatten(self.networks).items()):
            digest.update(array.tobytes())
        return digest.hexdigest()

    def summary(self, processes: int) -> dict[str, Any]:
        busy = {name: self.total(f"{name}_s") for name in ("simulating", "learning")}
        waiting = max(0.0, processes * self.total("seconds") - sum(busy.values()))
        counts = {name: self.total(name) for name in ("episodes", "decisions", "updates")}
        return counts | {"process_seconds": busy | {"waiting": waiting}} | vars(self.traffic)


def train(
    scenario: Scenario,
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
    if agent not in AGENTS:
        raise UserError(f"{agent!r} is no agent: use one of {', '.join(AGENTS)}")
    if episodes is not None:
        scenario = _lasting(scenario, agent, episodes)
    out, started, course = Path(out), perf_counter(), Course()
    plan = Plan(
        scenario=scenario,
        policy=agent,
        episodes=TEST_EPISODES,
        trains=agent != SEARCH,  # one small central search leaves nothing for sites to do
        keeps_log=True,
        checkpoints=str(out.absolute() / CHECKPOINTS),
        care=care or Care(),
    )
    runtime = runtime if plan.trains else "inline"
    check_fit(plan, runtime)
    with resumable_folder(out, _note(plan, runtime, out, resuming), force, resuming) as folder:
        if plan.trains:
            evaluation = _with_restarts(plan, runtime, progress, course)
            save_weights(folder / WEIGHTS_FILE, course.networks, scenario)
        else:
            evaluation = _search(plan, course, folder, progress)
        test = evaluation.summary()
        result = {
            "agent": agent,
            "digest": course.digest(test.pop("digest")),
            "reward": test["reward"],
            "seconds": perf_counter() - started,
            **course.summary(process_count(plan, runtime)),
            "test": test,
        }
        curve = {name: [row.get(name) for row in course.rounds] for name in CURVE}
        tables.write_table(folder / tables.LEARNING, curve)
        tables.write_evaluation(folder, evaluation)
        write_record(folder, "train", scenario, ["--agent", agent], result)
    if report:
        from dcsim.study.report.page import write_report  # matplotlib is slow to import

        write_report(out)
    return result


def _note(plan: Plan, runtime: Runtime, out: Path, resuming: bool) -> Unfinished:
    """Say how to resume this run, which must be the one in the folder if it is being resumed."""
    arguments = {"agent": plan.policy, "care": plan.care.model_dump(), "resuming": True}
    arguments |= {"runtime": runtime} if isinstance(runtime, str) else {}
    if resuming and (earlier := read_unfinished(out)):
        same_agent = earlier.arguments.get("agent") == plan.policy
        if not same_agent or earlier.scenario.fingerprint != plan.scenario.fingerprint:
            raise UserError(
                f"the unfinished run in {out} had another trace, config or agent: "
                "restore those, or start over with --force"
            )
    return Unfinished(kind="train", scenario=plan.scenario, arguments=arguments)


def _with_restarts(plan: Plan, runtime: Runtime, progress: Progress, course: Course) -> Evaluation:
    """Sites that were started by hand can't be started again from here."""
    restarts = plan.care.restarts if isinstance(runtime, str) else 0
    for restart in range(1, restarts + 1):
        try:
            return evaluate(plan, runtime, progress, course.listen)
        except LostError as error:
            log.warning("%s. Restarting (%d of %d).", str(error).rstrip(), restart, restarts)
    return evaluate(plan, runtime, progress, course.listen)


def _lasting(scenario: Scenario, agent: str, episodes: int) -> Scenario:
    if episodes < 1:
        raise UserError("episodes must be at least 1")
    if agent != SEARCH:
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
