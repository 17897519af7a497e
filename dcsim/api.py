"""The Python API. Each command returns what its `--json` prints."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec

from dcsim import commands
from dcsim.learners import DEFAULT_LEARNER
from dcsim.learners.table import parse_policy
from dcsim.model.policy import Policy
from dcsim.policies.spec import Context
from dcsim.report.sentences import as_json
from dcsim.scenario.scenario import Scenario
from dcsim.study.evaluation import Progress, no_progress
from dcsim.study.results import Result

if TYPE_CHECKING:
    import gymnasium
    import pandas as pd

    from agents.walking import Greedy, Subspace

P = ParamSpec("P")


def _giving_json(command: Callable[P, Result]) -> Callable[P, dict[str, Any]]:
    @functools.wraps(command)
    def function(*arguments: P.args, **options: P.kwargs) -> dict[str, Any]:
        return as_json(command(*arguments, **options))

    return function


simulate = _giving_json(commands.simulate)
train = _giving_json(commands.train)
tune = _giving_json(commands.tune)
compare = _giving_json(commands.compare)
sweep = _giving_json(commands.sweep)
capacity = _giving_json(commands.capacity)


def resume(
    out: str | Path, *, trace: str | Path | None = None, progress: Progress = no_progress
) -> tuple[str, dict[str, Any]]:
    """Finish what the folder holds, and return its kind and result. `trace` says where it moved."""
    kind, result = commands.resume(out, trace=trace, progress=progress)
    return kind, as_json(result)


def load_policy(policy: str, scenario: Scenario) -> Policy:
    """Return an object with `act(obs)` for a policy as `-p` takes it."""
    return parse_policy(policy).build(Context(scenario))


@dataclass(frozen=True)
class GymnasiumRun:
    policy: "Greedy"  # observation -> action
    curve: "pd.DataFrame"  # a row for each round, as in a run's learning.parquet
    summary: dict[str, Any]


def train_gymnasium(
    env: "gymnasium.Env",
    subspace: "Subspace",
    subspaces: int,
    *,
    agent: str = DEFAULT_LEARNER,
    seed: int = 0,
    **learning: Any,
) -> GymnasiumRun:
    """`subspace` maps an observation to range(`subspaces`). `learning` takes the config's keys."""
    import pandas as pd

    from agents.settings import GymSettings
    from agents.threads import one_thread
    from dcsim.learners.actors import GymTask
    from dcsim.policies.weights import unflatten
    from dcsim.runtime.actors import Actor, train_actors
    from dcsim.runtime.plan import Limits
    from dcsim.storage.tables import round_columns
    from dcsim.study.runs import effort

    task = GymTask(env, subspace, subspaces, agent, GymSettings(**learning), seed)
    events = list[Any]()
    with one_thread():
        actor = Actor(task, 0, checkpoints=None)
        trained = train_actors(
            task, lambda sent: [actor.handle(sent[0])], events.append, None, Limits()
        )
    curve = pd.DataFrame(round_columns(trained.rounds))
    summary = effort(trained.rounds, events[-1], 1)
    return GymnasiumRun(task.policy(unflatten(trained.weights)), curve, summary.to_json())
