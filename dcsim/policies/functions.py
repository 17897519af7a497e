"""A user's function of one job, compiled into the simulation loop as the heuristics are."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal

import numba
import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple

from dcsim.errors import UserError
from dcsim.model.policy import Rule
from dcsim.model.records import LONGEST_HOLD, rule_signature
from dcsim.model.reward import why_not_compiled
from dcsim.policies.spec import Context, Parameter, Parameterised
from dcsim.policies.user import code_content, parse_ranges
from dcsim.scenario.user_code import UserCode

# The first of a rule's parameters: the first failure and where it was, and the number of actions.
FAULT, RETURNED, SITE, TICK, ACTIONS, OWN = range(6)
SOUND, RAISED, ILLEGAL = range(3)


@dataclass(kw_only=True)
class OwnRule(Rule):
    code: UserCode
    context: Context

    def address(self, job_view: np.dtype, site_view: np.dtype) -> int:
        try:
            return _callback(self.function, len(self.parameters) - OWN, job_view, site_view).address
        except Exception as error:  # numba has many kinds
            raise UserError(
                f"{self.code.where(None)} {why_not_compiled(error)} A job has "
                f"{', '.join(job_view.names or ())}, and a site {', '.join(site_view.names or ())}"
            ) from None

    def check(self) -> None:
        fault, returned, site, tick = self.parameters[:ACTIONS].tolist()
        self.parameters[FAULT] = SOUND
        where = f"at {self.context.config.site_names[int(site)]}, tick {tick:.0f},"
        if fault == RAISED:
            raise UserError(f"{self.code.where(None)} {where} raised an error, or indexed too far")
        if fault == ILLEGAL:
            raise UserError(
                f"{self.code.where(None)} {where} returned {returned:g}. "
                f"Return a whole number from 0 (local) to {self.context.actions - 1}"
            )


@lru_cache(maxsize=32)
def _callback(
    function: Callable[..., int], count: int, job_view: np.dtype, site_view: np.dtype
) -> Any:
    own = numba.njit(error_model="numpy", boundscheck=True)(function)
    ask = numba.njit(lambda job, sites, values: own(job, sites, *values))

    def rule(job: Any, sites: Any, cpu: Any, parameters: np.ndarray, networks: Any) -> int:
        fault, action, values = SOUND, 0.0, to_fixed_tuple(parameters[OWN:], count)
        try:
            action = np.float64(ask(job, sites, values))
        except Exception:  # none can leave a callback
            fault = RAISED
        if not (0 <= action < parameters[ACTIONS] and action == np.floor(action)):
            fault = ILLEGAL
        if fault and not parameters[FAULT]:
            parameters[FAULT], parameters[RETURNED] = fault, action
            parameters[SITE], parameters[TICK] = job.site, job.tick
        return 0 if fault else int(action)

    return numba.cfunc(rule_signature(job_view, site_view))(rule)


def is_function(value: Any) -> bool:
    return inspect.isfunction(getattr(value, "py_func", value))


class FunctionSpec(Parameterised):
    """`file.py:name`, where that is a function of `job`, `sites` and numbers with defaults."""

    kind: Literal["function"] = "function"
    file: Path

    @cached_property
    def _found(self) -> tuple[UserCode, Any, dict[str, float]]:
        """Copies keep this, or each candidate of a tuning would be compiled anew."""
        code = UserCode(self.file, self.name)
        function = code.find(is_function, "function {}(job, sites)")
        arguments = list(inspect.signature(function).parameters.values())
        defaults = {each.name: each.default for each in arguments[2:]}
        if len(arguments) < 2 or not all(isinstance(own, int | float) for own in defaults.values()):
            raise UserError(f"{code.where(None)} must take job, sites, and numbers with defaults")
        return code, function, defaults

    def build(self, context: Context) -> Rule:
        code, function, defaults = self._found
        self.check_known(defaults)
        actions = LONGEST_HOLD // 2 if context.config.queues else context.actions
        values = [SOUND, 0, 0, 0, actions, *(defaults | self.parameters).values()]
        plain = getattr(function, "py_func", function)
        return OwnRule(plain, np.array(values), code=code, context=context)

    def free_parameters(self, context: Context) -> dict[str, Parameter]:
        function = self._found[1]
        return self._open(parse_ranges(self.name, function, function, "the function"))

    @property
    def content(self) -> dict[str, str]:
        return code_content(self.file, self.name, self.parameters)
