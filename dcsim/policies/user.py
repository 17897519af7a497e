"""A user's own policy: a class in a file, with an `act` method."""

import inspect
import math
import runpy
import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from dcsim.errors import UserError
from dcsim.model.observation import Observation
from dcsim.policies.parameters import Parameter
from dcsim.registration import register_environments


class UserPolicy:
    """Checks what the class returns, and points to the user's line when something goes wrong.

    The file is run anew for each instance, so sites share no state in any runtime.
    """

    def __init__(self, path: Path, name: str, parameters: Mapping[str, float], actions: int):
        self.path, self.name, self.actions = path, name, actions
        if not path.is_file():
            raise UserError(f"there is no file {path}")
        if (folder := str(path.parent.absolute())) not in sys.path:
            sys.path.append(folder)  # for the modules beside it
        register_environments()  # which the file may ask Gymnasium for
        defined = self._call(lambda: runpy.run_path(str(path), run_name=f"policy_{path.stem}"))
        policies = [key for key, value in defined.items() if callable(getattr(value, "act", None))]
        if name not in policies:
            found = ", ".join(policies) or "none"
            raise UserError(f"{path} has no class {name} with an act(self, obs). It has: {found}")
        self.instance = self._call(lambda: defined[name](**parameters))

    def parameters(self) -> dict[str, Parameter]:
        """Read the class's `ranges`, with the defaults of its constructor."""
        signature = inspect.signature(type(self.instance)).parameters
        try:
            ranges = {
                key: (float(low), float(signature[key].default), float(high))
                for key, (low, high) in getattr(self.instance, "ranges", {}).items()
            }
            if not all(-math.inf < a <= b <= c < math.inf and a < c for a, b, c in ranges.values()):
                raise ValueError
        except (AttributeError, KeyError, TypeError, ValueError):
            raise UserError(
                f"{self.name}.ranges must give (low, high) for arguments of __init__, "
                "each with a default in that range"
            ) from None
        return {key: Parameter(default, low, high) for key, (low, default, high) in ranges.items()}

    def act(self, obs: Observation) -> np.ndarray:
        actions = self._call(lambda: np.asarray(self.instance.act(obs)), obs)
        if actions.shape not in ((), (len(obs),)):
            raise self._illegal(obs, f"shape {actions.shape} for {len(obs)} jobs")
        if actions.dtype.kind not in "iub":
            raise self._illegal(obs, f"{actions.flat[0]!r}, which is not an integer")
        if actions.min() < 0 or actions.max() >= self.actions:
            raise self._illegal(obs, str(actions.min() if actions.min() < 0 else actions.max()))
        return actions

    def _illegal(self, obs: Observation, what: str) -> UserError:
        code = getattr(self.instance.act, "__code__", None)
        return UserError(
            f"{self._where(getattr(code, 'co_firstlineno', None), obs)} returned {what}. "
            f"Return one action for each job, from 0 (local) to {self.actions - 1}"
        )

    def _call(self, function: Callable[[], Any], obs: Observation | None = None) -> Any:
        try:
            with redirect_stdout(sys.stderr):  # standard output is for results
                return function()
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if frame.filename == str(self.path)]
            line, source = (own[-1].lineno, f"\n    {own[-1].line}") if own else (None, "")
            what = f"{type(error).__name__}: {error}"
            raise UserError(f"{self._where(line, obs)} raised {what}{source}") from error

    def _where(self, line: int | None, obs: Observation | None) -> str:
        place = f"{self.path}, line {line}" if line else str(self.path)
        when = "" if obs is None else f" at site {obs.site[0]}, tick {obs.tick[0]},"
        return f"{self.name} ({place}){when}"
