"""Telling whether two hosts hold the same policy, wherever each keeps it."""

import ast
import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from dcsim.errors import UserError
from dcsim.policies.catalogue import is_trained_run, parse_policy, user_file
from dcsim.policies.trained import WEIGHTS_FILE

NEVER_BESIDE = sys.stdlib_module_names | {"agents", "dcsim", "trace_tools"}


def content(policy: str) -> dict[str, str]:
    """Describe each thing that makes a policy what it is. A built-in one has none."""
    file, rest = user_file(policy)
    if file:
        name, parameters = parse_policy(rest)
        modules = sorted(_modules_beside(file))
        return {
            "file": _hash(file),
            "class": name,
            "parameters": repr(sorted(parameters.items())),
            "imported modules": " ".join(map(_hash, modules)),
        }
    return {"weights": _hash(Path(policy, WEIGHTS_FILE))} if is_trained_run(policy) else {}


def _hash(file: Path) -> str:
    if not file.is_file():
        raise UserError(f"there is no file {file}")
    return hashlib.sha256(file.read_bytes()).hexdigest()


def _modules_beside(file: Path) -> set[Path]:
    """Return the modules and packages in the file's folder that it imports, or that those do."""
    found, unread = set[Path](), [file]
    while unread:
        for name in set(_imports(unread.pop())) - NEVER_BESIDE:
            files = {*file.parent.glob(f"{name}.py"), *file.parent.glob(f"{name}/**/*.py")}
            unread += files - found
            found |= files
    return found


def _imports(file: Path) -> Iterator[str]:
    with suppress(OSError, SyntaxError, ValueError):  # loading the policy says what is wrong
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module.partition(".")[0]
