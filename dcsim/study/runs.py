"""Single runs: simulating, training and tuning one policy."""

import hashlib
from collections.abc import Sequence

import numpy as np

from agents.decomposability import decomposability
from dcsim.errors import UserError
from dcsim.learners.protocol import RoundRecord
from dcsim.learners.search import fit_parameters
from dcsim.learners.table import AnyPolicy
from dcsim.model.metrics import REWARD
from dcsim.policies.spec import Context
from dcsim.runtime.events import Traffic
from dcsim.study.evaluation import Evaluation, Progress
from dcsim.study.results import Effort, Simulation, Training, Tuning
from dcsim.study.studies import announce
from dcsim.study.tasks.centers import DataCenters
from dcsim.study.tasks.task import Task


def simulation_result(
    task: DataCenters, policy: str, run: Evaluation, notes: list[str]
) -> Simulation:
    waiting_s = max(0.0, run.processes * run.seconds - run.simulating_s)
    return Simulation(
        policy=policy,
        **task.played(run, notes).model_dump(exclude_unset=True),
        processes=run.processes,
        seconds=run.seconds,
        process_seconds={"simulating": run.simulating_s, "waiting": waiting_s},
    )


def effort(rounds: Sequence[RoundRecord], traffic: Traffic, processes: int) -> Effort:
    def total(name: str) -> float:
        return sum(getattr(each, name) or 0 for each in rounds)

    last, busy = rounds[-1], {name: total(f"{name}_s") for name in ("simulating", "learning")}
    waiting_s = max(0.0, processes * total("seconds") - sum(busy.values()))
    moves = [each.moves for each in rounds if each.moves and each.stage == last.stage]
    combines = (last.stage == 2 or last.combined) and np.any(moves)
    return Effort(
        **{name: total(name) for name in ("episodes", "decisions", "updates")},
        decomposability=decomposability(*np.sum(moves, axis=0)) if combines else None,
        process_seconds=busy | {"waiting": waiting_s},
        messages=traffic.messages,
        bytes_sent=traffic.bytes_sent,
    )


def training_result(task: Task, agent: str, run: Evaluation) -> Training:
    assert run.training
    reward, rounds = REWARD.total(run.tallies), run.training.rounds
    digest = hashlib.sha256((task.digest(run.tallies) or "").encode())
    digest.update("".join(each.digest for each in rounds).encode())
    for _, array in sorted(run.training.weights.items()):
        digest.update(array.tobytes())
    took = effort(rounds, run.traffic, run.processes).model_dump()
    result = Training(
        agent=agent, seconds=run.seconds, **took, digest=digest.hexdigest(), reward=reward
    )
    return task.with_outcome(result, run)


def tune(task: Task, policy: AnyPolicy, progress: Progress) -> Tuning:
    """Fit the parameters that the policy leaves open."""
    if not task.is_tuned(policy):
        raise UserError(
            f"{policy.text} has no parameter left to tune. `reserve` has some, and a class of your "
            'own declares its own as ranges = {"name": (low, high)}'
        )
    announce(task.judged([policy], tunes=True).notes())
    fit = fit_parameters(policy, Context(task.scenario), progress)
    return Tuning(
        policy=policy.with_parameters(fit.values).text,
        parameters=fit.values,
        validation_reward=fit.validation_reward,
        untuned_validation_reward=fit.untuned_validation_reward,
        episodes=fit.episodes,
        seconds=fit.seconds,
    )
