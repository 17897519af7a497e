"""Training a learner, and storing the run."""

import hashlib
from pathlib import Path
from time import perf_counter
from typing import Any

from dcsim.errors import UserError
from dcsim.model.scenario import Scenario
from dcsim.policies.catalogue import AGENTS
from dcsim.policies.trained import WEIGHTS_FILE, save_weights, unflatten
from dcsim.runtime.messages import Message
from dcsim.runtime.plan import Plan
from dcsim.study import tables
from dcsim.study.evaluation import Progress, evaluate, no_progress
from dcsim.study.folder import results_folder, write_record

TEST_EPISODES = 20


def train(
    scenario: Scenario,
    agent: str,
    out: str | Path,
    *,
    episodes: int | None = None,
    runtime: str = "inline",
    force: bool = False,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Train into the folder `out` and return what `dcsim train --json` prints.

    `episodes` stretches or shrinks the config's plan of learning, stages and ε included.
    """
    if agent not in AGENTS:
        raise UserError(f"{agent!r} is no agent: use one of {', '.join(AGENTS)}")
    if episodes is not None:
        scenario = scenario.with_config(learning=scenario.config.learning.lasting(episodes))
    started = perf_counter()
    rounds: list[dict[str, Any]] = []
    last: dict[str, Message] = {}

    def listen(message: Message) -> None:
        last[message.subject] = message
        if message.subject == "round":
            rounds.append(message.values)

    with results_folder(Path(out), force) as folder:
        plan = Plan(scenario=scenario, policy=agent, episodes=TEST_EPISODES, trains=True)
        evaluation = evaluate(plan, runtime, progress, listen)
        weights = last["weights"].arrays
        test = evaluation.summary()
        digest = hashlib.sha256("".join(row.pop("digest") for row in [*rounds, test]).encode())
        for name in sorted(weights):
            digest.update(weights[name].tobytes())
        result = {
            "agent": agent,
            "digest": digest.hexdigest(),
            "reward": test["reward"],
            **_totals(rounds, 1 if runtime == "inline" else scenario.config.site_count + 1),
            "seconds": perf_counter() - started,
            **last["traffic"].values,
            "test": test,
        }
        save_weights(folder / WEIGHTS_FILE, unflatten(weights), scenario.config)
        curve = {name: [row[name] for row in rounds] for name in rounds[0]}
        tables.write_table(folder / "learning.parquet", curve)
        tables.write_table(folder / "episodes.parquet", tables.episode_columns(evaluation.tallies))
        write_record(folder, "train", scenario, result)
    return result


def _totals(rounds: list[dict[str, Any]], processes: int) -> dict[str, Any]:
    def total(name: str) -> Any:
        return sum(row[name] for row in rounds)

    simulating_s, learning_s = total("simulating_s"), total("learning_s")
    return {
        "episodes": total("episodes"),
        "decisions": total("decisions"),
        "updates": total("updates"),
        "process_seconds": {
            "simulating": simulating_s,
            "learning": learning_s,
            "waiting": max(0.0, processes * total("seconds") - simulating_s - learning_s),
        },
    }
