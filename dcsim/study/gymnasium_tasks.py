"""SSD-RL and its baselines on any Gymnasium environment, in the calling process."""

from dataclasses import dataclass
from typing import Any

import gymnasium
import pandas as pd

from agents.settings import Settings
from agents.threads import one_thread
from agents.walking import Greedy, Subspace
from dcsim.policies.learners.walkers import Task
from dcsim.runtime.plan import Care
from dcsim.runtime.walkers import WalkerWorker, conduct_walks
from dcsim.study.course import Course


@dataclass(frozen=True)
class Trained:
    policy: Greedy  # observation -> action
    curve: pd.DataFrame  # a row for each round, as in a run's learning.parquet
    summary: dict[str, Any]


def train_gymnasium(
    env: gymnasium.Env,
    subspace: Subspace,
    subspaces: int,
    *,
    agent: str = "ssd",
    seed: int = 0,
    **learning: Any,
) -> Trained:
    """`subspace` maps an observation to range(`subspaces`). `learning` takes the config's keys."""
    task, course = Task(env, subspace, subspaces, agent, Settings(**learning), seed), Course()
    with one_thread():
        worker = WalkerWorker(task, 0, checkpoints=None)
        conduct_walks(task, lambda sent: [worker.handle(sent[0])], course.listen, None, Care())
    curve = pd.DataFrame(course.curve())
    return Trained(task.policy(course.networks), curve, course.summary(agent, processes=1))
