"""Training a learner, and storing the run."""

import hashlib
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from dcsim.errors import UserError
from dcsim.model.scenario import Scenario
from dcsim.policies import scoring
from dcsim.policies.acting import SEARCH, Networks, learned_rule
from dcsim.policies.catalogue import AGENTS
from dcsim.policies.trained import WEIGHTS_FILE, flatten, save_weights, unflatten
from dcsim.runtime.messages import Message, Traffic
from dcsim.runtime.plan import Plan
from dcsim.study import tables
from dcsim.study.evaluation import Evaluation, Progress, evaluate, no_progress
from dcsim.study.folder import results_folder, write_record
from dcsim.study.search import search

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
        if message.subject == "round":
            self.rounds.append(message.values)
        elif message.subject == "weights":
            self.networks = unflatten(message.arrays)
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
    runtime: str = "inline",
    force: bool = False,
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
    config, started, course = scenario.config, perf_counter(), Course()
    with results_folder(Path(out), force) as folder:
        plan = Plan(scenario=scenario, policy=agent, episodes=TEST_EPISODES, keeps_log=True)
        if agent == SEARCH:  # one small central search: there is nothing for sites to do
            evaluation, processes = _search(plan, course, folder, progress), 1
        else:
            plan = plan.model_copy(update={"trains": True})
            evaluation = evaluate(plan, runtime, progress, course.listen)
            processes = 1 if runtime == "inline" else config.site_count + 1
            save_weights(folder / WEIGHTS_FILE, course.networks, scenario)
        test = evaluation.summary()
        result = {
            "agent": agent,
            "digest": course.digest(test.pop("digest")),
            "reward": test["reward"],
            "seconds": perf_counter() - started,
            **course.summary(processes),
            "test": test,
        }
        curve = {name: [row.get(name) for row in course.rounds] for name in CURVE}
        tables.write_table(folder / tables.LEARNING, curve)
        tables.write_evaluation(folder, evaluation)
        write_record(folder, "train", scenario, ["--agent", agent], result)
    if report:
        from dcsim.study.report.page import write_report  # matplotlib is slow to import

        write_report(Path(out))
    return result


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
