"""A multi-process simulator for data-center workload.

Importing the package registers its Gymnasium environments. Its functions load on first use.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from dcsim.registration import register_environments

if TYPE_CHECKING:
    from dcsim.errors import RunError as RunError
    from dcsim.errors import UserError as UserError
    from dcsim.model.config_file import load_gridworld as load_gridworld
    from dcsim.model.loading import load_scenario as load_scenario
    from dcsim.model.observation import Observation as Observation
    from dcsim.policies.catalogue import load_policy as load_policy
    from dcsim.study.comparison import compare as compare
    from dcsim.study.gymnasium_tasks import train_gymnasium as train_gymnasium
    from dcsim.study.resuming import resume as resume
    from dcsim.study.simulation import simulate as simulate
    from dcsim.study.sizing import capacity as capacity
    from dcsim.study.sweeps import sweep as sweep
    from dcsim.study.training import train as train
    from dcsim.study.tuning import tune as tune

_HOMES = {
    "Observation": "model.observation",
    "RunError": "errors",
    "UserError": "errors",
    "capacity": "study.sizing",
    "compare": "study.comparison",
    "load_gridworld": "model.config_file",
    "load_policy": "policies.catalogue",
    "load_scenario": "model.loading",
    "resume": "study.resuming",
    "simulate": "study.simulation",
    "sweep": "study.sweeps",
    "train": "study.training",
    "train_gymnasium": "study.gymnasium_tasks",
    "tune": "study.tuning",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dcsim' has no attribute {name!r}")
    return getattr(import_module(f"dcsim.{_HOMES[name]}"), name)


if not sys.argv[0].endswith("/dcsim"):  # the command registers them once it loads a user's policy
    register_environments()
