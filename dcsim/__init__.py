"""A multi-process simulator for data-center workload.

Importing the package registers its Gymnasium environments. Its functions load on first use.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from dcsim.registration import register_environments

if TYPE_CHECKING:
    from dcsim.api import capacity as capacity
    from dcsim.api import compare as compare
    from dcsim.api import load_policy as load_policy
    from dcsim.api import resume as resume
    from dcsim.api import simulate as simulate
    from dcsim.api import sweep as sweep
    from dcsim.api import train as train
    from dcsim.api import train_gymnasium as train_gymnasium
    from dcsim.api import tune as tune
    from dcsim.errors import RunError as RunError
    from dcsim.errors import UserError as UserError
    from dcsim.learners.protocol import Experience as Experience
    from dcsim.learners.protocol import Learner as Learner
    from dcsim.learners.protocol import Round as Round
    from dcsim.learners.protocol import Update as Update
    from dcsim.model.features import Features as Features
    from dcsim.model.observation import Observation as Observation
    from dcsim.policies.spec import Context as Context
    from dcsim.runtime.plan import Limits as Limits
    from dcsim.scenario.config_file import load_gridworld as load_gridworld
    from dcsim.scenario.loading import load_scenario as load_scenario

_HOMES = {
    "Limits": "runtime.plan",
    "Context": "policies.spec",
    "Experience": "learners.protocol",
    "Features": "model.features",
    "Learner": "learners.protocol",
    "Observation": "model.observation",
    "Round": "learners.protocol",
    "RunError": "errors",
    "Update": "learners.protocol",
    "UserError": "errors",
    "capacity": "api",
    "compare": "api",
    "load_gridworld": "scenario.config_file",
    "load_policy": "api",
    "load_scenario": "scenario.loading",
    "resume": "api",
    "simulate": "api",
    "sweep": "api",
    "train": "api",
    "train_gymnasium": "api",
    "tune": "api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dcsim' has no attribute {name!r}")
    return getattr(import_module(f"dcsim.{_HOMES[name]}"), name)


if not sys.argv[0].endswith("/dcsim"):  # the command registers them once it loads a user's policy
    register_environments()
