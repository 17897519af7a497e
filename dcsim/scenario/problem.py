"""The functions that a config's [problem] names. Only using one runs its file."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from dcsim.errors import UserError
from dcsim.scenario.config_tables import OwnProblem
from dcsim.scenario.user_code import UserCode, file_hash, modules_beside


def _split(reference: str) -> tuple[Path, str]:
    file, _, name = reference.rpartition(":")
    return Path(file), name


def _digest(reference: str) -> str:
    """Hash the name, the file and the modules beside it that it imports, but not their place."""
    file, name = _split(reference)
    hashes = map(file_hash, [file, *modules_beside(file)])
    return hashlib.sha256(" ".join([name, *hashes]).encode()).hexdigest()


def read_digests(problem: OwnProblem) -> dict[str, str]:
    """Return each function's digest by its key. Its file, and what that reads, is loaded anew."""
    _load.cache_clear()
    return {key: _digest(reference) for key, reference in problem.functions.items()}


@dataclass(frozen=True)
class OwnFunction:
    """A user's function as a scenario knows it. It can be copied to another process."""

    reference: str  # file.py:name
    digest: str

    def check_unchanged(self) -> None:
        if _digest(self.reference) != self.digest:
            raise UserError(
                f"{_split(self.reference)[0]}, or a module that it imports, has changed since the "
                "run began: put that version back, or start over"
            )

    @property
    def function(self) -> Any:
        return _load(self)[1]

    def call(self, convert: Callable[[Any], Any], *arguments: Any) -> Any:
        """`convert` checks what it returns, and raises a ValueError that says what that was."""
        code, function = _load(self)
        returned = code.call(lambda: function(*arguments))
        try:
            return convert(returned)
        except (TypeError, ValueError) as error:
            raise self.error(f"returned what can't be used: {error}") from None

    def error(self, what: str) -> UserError:
        code, function = _load(self)
        line = getattr(getattr(function, "__code__", None), "co_firstlineno", None)
        return UserError(f"{code.where(line)} {what}")


@cache
def _load(own: OwnFunction) -> tuple[UserCode, Any]:
    own.check_unchanged()
    code = UserCode(*_split(own.reference))
    return code, code.find(callable, "function {}")
