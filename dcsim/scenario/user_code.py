"""A user's own Python file, and pointing to their line when something in it goes wrong."""

import ast
import difflib
import hashlib
import importlib.util
import runpy
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from dcsim.errors import UserError
from dcsim.registration import register_environments

MODULE_PREFIX = "policy_"
NEVER_BESIDE = sys.stdlib_module_names | {"agents", "dcsim", "trace_tools"}

T = TypeVar("T")


def split_reference(text: str) -> tuple[Path | None, str]:
    """Split `file.py:Name` into the file and the rest. Other text has no file."""
    path, is_file, rest = text.rpartition(".py:")
    return Path(f"{path}.py") if is_file else None, rest


class _Neighbours:
    """The modules beside a user's file. Python keeps one module of a name, and never reloads it."""

    imported: ClassVar[dict[str, dict[Path, str]]] = {}  # by name, its files with their hashes
    folders: ClassVar[list[str]] = []  # that end `sys.path`
    lock = threading.RLock()  # all threads share that path

    def __init__(self, file: Path) -> None:
        self.folder, self.modules = file.parent.resolve(), dict[str, dict[Path, str]]()
        for each in modules_beside(file):
            name = each.relative_to(file.parent).parts[0].removesuffix(".py")
            self.modules.setdefault(name, {})[each.resolve()] = file_hash(each)
        self.modules.pop(file.stem, None)  # a file may be named after the library that it uses
        self._lead()
        self.claim()
        for name in self.modules:
            own, found = self.folder / f"{name}.py", importlib.util.find_spec(name)
            if own.is_file() and found and Path(found.origin or "").resolve() != own.resolve():
                raise UserError(
                    f"{file} imports {name}, and Python finds {found.origin or 'a folder'} before "
                    f"{own}: rename one of them"
                )

    def _lead(self) -> None:
        """Put the folder before those of other users' files, and after Python's own."""
        if (folder := str(self.folder)) in self.folders or folder not in sys.path:
            self.folders[:] = dict.fromkeys([folder, *self.folders])
            sys.path[:] = [*(each for each in sys.path if each not in self.folders), *self.folders]

    def claim(self) -> None:
        """Forget modules of these names that came from another folder, or an earlier version."""
        with self.lock:
            if any(self.imported.get(name, own) != own for name, own in self.modules.items()):
                self._lead()
                for name in [n for n in sys.modules if n.partition(".")[0] in self.modules]:
                    del sys.modules[name]
            self.imported.update(self.modules)


class UserCode:
    """One name in a user's file. The file is run anew for each of these, so they share no state."""

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name
        if not path.is_file():
            raise UserError(f"there is no file {path}")
        register_environments()  # which the file may ask Gymnasium for
        with _Neighbours.lock:
            self._neighbours = _Neighbours(path)
            self.defined = self.call(
                lambda: runpy.run_path(str(path), run_name=MODULE_PREFIX + path.stem)
            )

    def find(self, suits: Callable[[Any], bool], what: str) -> Any:
        """Return what the name stands for. `what` describes it, with {} for the name."""
        suitable = [key for key, value in self.defined.items() if suits(value)]
        if self.name not in suitable:
            found = ", ".join(suitable) or "none"
            near = difflib.get_close_matches(self.name, self.defined, 1, cutoff=0.8)
            hint = f". Did you mean {near[0]}?" if near and near != [self.name] else ""
            raise UserError(f"{self.path} has no {what.format(self.name)}. It has: {found}{hint}")
        return self.defined[self.name]

    def call(self, function: Callable[[], T], when: Callable[[], str] = str) -> T:
        if self._neighbours.modules:
            self._neighbours.claim()
        try:
            with redirect_stdout(sys.stderr):  # standard output is for results
                return function()
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if frame.filename == str(self.path)]
            line, source = (own[-1].lineno, f"\n    {own[-1].line}") if own else (None, "")
            what = f"{type(error).__name__}: {error}"
            raise UserError(f"{self.where(line)}{when()} raised {what}{source}") from error

    def where(self, line: int | None) -> str:
        return f"{self.name} ({self.path}, line {line})" if line else f"{self.name} ({self.path})"


def file_hash(file: Path) -> str:
    if not file.is_file():
        raise UserError(f"there is no file {file}")
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def modules_beside(file: Path) -> list[Path]:
    """Return the modules and packages in the file's folder that it imports, or that those do."""
    found, unread = set[Path](), [file]
    while unread:
        for name in set(_imports(unread.pop())) - NEVER_BESIDE:
            files = {*file.parent.glob(f"{name}.py"), *file.parent.glob(f"{name}/**/*.py")}
            unread += files - found
            found |= files
    return sorted(found)


def _imports(file: Path) -> Iterator[str]:
    with suppress(OSError, SyntaxError, ValueError):  # running the file says what is wrong
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module.partition(".")[0]
