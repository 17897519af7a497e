"""What every training run has in common: its record of rounds, its note and its restarts."""

import hashlib
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from agents.decomposability import decomposability
from dcsim.errors import LostError, UserError
from dcsim.policies.acting import Networks
from dcsim.policies.trained import flatten, unflatten
from dcsim.runtime.messages import Message, Traffic
from dcsim.runtime.plan import AnyPlan
from dcsim.runtime.runtimes import Runtime
from dcsim.study.unfinished import Unfinished, read_unfinished

log = logging.getLogger(__name__)

T = TypeVar("T")
CURVE = (
    *("episode", "stage", "validation_reward", "episodes", "epsilon", "reward", "loss"),
    *("decisions", "updates", "seconds"),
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
            log.info("Carrying on from the checkpoint after %(episodes)d episodes.", message.values)
        elif message.subject == "traffic":
            self.traffic = Traffic(**message.values)

    def total(self, name: str) -> Any:
        return sum(row.get(name, 0) for row in self.rounds)

    def curve(self) -> dict[str, list[Any]]:
        return {name: [row.get(name) for row in self.rounds] for name in CURVE}

    def digest(self, test_digest: str = "") -> str:
        digest = hashlib.sha256(test_digest.encode())
        digest.update("".join(row.get("digest", "") for row in self.rounds).encode())
        for _, array in sorted(flatten(self.networks).items()):
            digest.update(array.tobytes())
        return digest.hexdigest()

    def summary(self, agent: str, processes: int) -> dict[str, Any]:
        busy = {name: self.total(f"{name}_s") for name in ("simulating", "learning")}
        waiting = max(0.0, processes * self.total("seconds") - sum(busy.values()))
        stage = self.rounds[-1]["stage"]  # held jobs cross only in the last
        moves = [row["moves"] for row in self.rounds if "moves" in row and row["stage"] == stage]
        combines = agent == "unified" or stage == 2
        return {
            **{name: self.total(name) for name in ("episodes", "decisions", "updates")},
            "decomposability": decomposability(*np.sum(moves, axis=0)) if combines else None,
            "process_seconds": busy | {"waiting": waiting},
            **vars(self.traffic),
        }


def note_for(plan: AnyPlan, runtime: Runtime, out: Path, resuming: bool) -> Unfinished:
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


def with_restarts(plan: AnyPlan, runtime: Runtime, attempt: Callable[[], T]) -> T:
    """Sites that were started by hand can't be started again from here."""
    restarts = plan.care.restarts if isinstance(runtime, str) else 0
    for restart in range(1, restarts + 1):
        try:
            return attempt()
        except LostError as error:
            log.warning("%s. Restarting (%d of %d).", str(error).rstrip(), restart, restarts)
    return attempt()
