"""Users' own policies: a class in a file, an object, or a model of Stable-Baselines3."""

import copy
import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from dcsim.errors import UserError
from dcsim.model.boundary import whole_actions
from dcsim.model.observation import Observation
from dcsim.model.policy import Policy
from dcsim.policies.spec import Context, Parameter, Parameterised, PolicySpec
from dcsim.scenario.user_code import UserCode, file_hash, modules_beside


def can_act(value: Any) -> bool:
    return callable(getattr(value, "act", None))


class Checked:
    """Checks what a user's instance returns, and points to their line when something goes wrong."""

    def __init__(self, instance: Any, code: UserCode, context: Context) -> None:
        self.instance, self.code, self.context = instance, code, context
        self.actions = context.actions

    def act(self, obs: Observation) -> np.ndarray:
        actions = self.code.call(
            lambda: np.asarray(self.instance.act(obs)), lambda: self._when(obs)
        )
        if actions.shape not in ((), (len(obs),)):
            raise self._illegal(obs, f"shape {actions.shape} for {len(obs)} jobs")
        if actions.dtype.kind not in "iub":
            raise self._illegal(obs, f"{actions.flat[0]!r}, which is not an integer")
        low, high = (actions.item(),) * 2 if actions.size == 1 else (actions.min(), actions.max())
        if low < 0 or (high >= self.actions and not self.context.config.queues):
            raise self._illegal(obs, str(low if low < 0 else high))
        return actions

    def _when(self, obs: Observation) -> str:
        return f" at {self.context.config.site_names[obs.site[0]]}, tick {obs.tick[0]},"

    def _illegal(self, obs: Observation, what: str) -> UserError:
        line = getattr(getattr(self.instance.act, "__code__", None), "co_firstlineno", None)
        return UserError(
            f"{self.code.where(line)}{self._when(obs)} returned {what}. "
            f"Return one action for each job, from 0 (local) to {self.actions - 1}"
        )


class EachSite:
    """Gives each site's jobs to that site's own instance, so that no state passes between sites."""

    def __init__(self, make: Callable[[Context], Policy], context: Context) -> None:
        self.make, self.context, self.instances = make, context, dict[int, Policy]()
        self.first = self._of(context.site or 0)  # which shows any mistake at once

    def _of(self, site: int) -> Any:
        if site not in self.instances:
            self.instances[site] = self.make(replace(self.context, site=site))
        return self.instances[site]

    def act(self, obs: Observation) -> np.ndarray:
        if len(obs) == 1:
            return self._actions(int(obs.job_views["site"].item()), obs).reshape(1)
        origins = obs.site
        if len(sites := set(origins.tolist())) == 1:
            return np.broadcast_to(self._actions(sites.pop(), obs), len(obs))
        actions = np.zeros(len(obs), np.int64)
        for site in sorted(sites):
            actions[origins == site] = self._actions(site, obs.take(origins == site))
        return actions

    def _actions(self, site: int, obs: Observation) -> np.ndarray:
        return whole_actions(self._of(site).act(obs), len(obs))


def code_content(file: Path, name: str, parameters: Mapping[str, object]) -> dict[str, str]:
    return {
        "file": file_hash(file),
        "class": name,
        "parameters": repr(sorted(parameters.items())),
        "imported modules": " ".join(map(file_hash, modules_beside(file))),
    }


def parse_ranges(
    name: str, owner: Any, takes: Callable[..., Any], where: str
) -> dict[str, Parameter]:
    """Read the owner's `ranges`, with the defaults of what takes those parameters."""
    signature = inspect.signature(takes).parameters
    try:
        ranges = {
            key: (float(low), float(signature[key].default), float(high))
            for key, (low, high) in getattr(owner, "ranges", {}).items()
        }
        if not all(-math.inf < a <= b <= c < math.inf and a < c for a, b, c in ranges.values()):
            raise ValueError
    except (AttributeError, KeyError, TypeError, ValueError):
        raise UserError(
            f"{name}.ranges must give (low, high) for arguments of {where}, "
            "each with a default in that range"
        ) from None
    return {key: Parameter(b, a, c) for key, (a, b, c) in ranges.items()}


class FileSpec(Parameterised):
    """`file.py:Name`. A constructor that takes `context` is given its site's."""

    method: ClassVar[str] = "act"
    wanted: ClassVar[str] = "class {} with an act(self, obs)"

    kind: Literal["file"] = "file"
    file: Path

    def build(self, context: Context) -> EachSite:
        return EachSite(self.instance, context)

    def instance(self, context: Context) -> Checked:
        code = UserCode(self.file, self.name)
        own = code.find(lambda each: callable(getattr(each, self.method, None)), self.wanted)
        more = {"context": context} if "context" in inspect.signature(own).parameters else {}
        return Checked(code.call(lambda: own(**self.parameters, **more)), code, context)

    def free_parameters(self, context: Context) -> dict[str, Parameter]:
        instance = self.instance(replace(context, site=context.site or 0)).instance
        return self._open(parse_ranges(self.name, instance, type(instance), "__init__"))

    @property
    def content(self) -> dict[str, str]:
        return code_content(self.file, self.name, self.parameters)


class ObjectSpec(PolicySpec):
    """An object with `act`, from Python. Nothing is pickled, so it stays in this process."""

    portable: ClassVar[bool] = False

    kind: Literal["object"] = "object"
    instance: Any = Field(None, exclude=True)

    def build(self, context: Context) -> EachSite:
        return EachSite(self._copy, context)

    def _copy(self, context: Context) -> Policy:
        try:
            return copy.deepcopy(self.instance)
        except Exception as error:  # whatever its attributes may raise
            raise UserError(
                f"each site gets a deep copy of {self.text}, which can't be made: {error}"
            ) from error


class Sb3Spec(PolicySpec):
    """`sb3:model.zip`, which acts deterministically on the Gymnasium environment's features."""

    fitted: ClassVar[bool] = True

    kind: Literal["sb3"] = "sb3"
    file: Path

    def build(self, context: Context) -> Policy:
        from dcsim.policies.sb3 import Sb3Policy  # and with it torch

        return Sb3Policy(self.file, context)

    @property
    def content(self) -> dict[str, str]:
        return {"model": file_hash(self.file)}
