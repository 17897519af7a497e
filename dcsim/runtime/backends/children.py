"""Starting child processes that import what this one does, and of which nothing outlives it."""

import atexit
import json
import multiprocessing
import multiprocessing.forkserver
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from dcsim.errors import LostError
from dcsim.runtime.backends.scratch import socket_folder

AS_IT_WAS = "DCSIM_LAUNCHER_ENVIRONMENT"  # tells the fork server which variables to put back

_starting = threading.Lock()


def import_path() -> str:
    """Return a PYTHONPATH that finds this dcsim, and on which the working folder hides nothing."""
    packages, path = Path(__file__).parents[3], [Path(entry).absolute() for entry in sys.path]
    if packages not in path:  # an editable install
        path.insert(0, packages)
    path.sort(key=lambda folder: folder == Path.cwd() != packages)
    return os.pathsep.join(map(str, path))


@contextmanager
def environment(**changes: str) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in changes}
    os.environ.update(changes)
    try:
        yield
    finally:
        _put_back(before)


def _put_back(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def restore_environment() -> None:
    """In the fork server: keep what it was started with from programs that a policy starts."""
    _put_back(json.loads(os.environ.pop(AS_IT_WAS, "{}")))


def _ensure_fork_server(trains: bool) -> None:
    """The server starts as `python -c`, which by itself imports from the working folder first."""
    changes = {"PYTHONSAFEPATH": "1", "PYTHONPATH": import_path()}
    settings = vars(multiprocessing.current_process())["_config"]  # says where its socket goes
    multiprocessing.set_forkserver_preload(
        [f"{__package__}.preload{'_learning' if trains else ''}"]
    )
    with _starting:
        changes[AS_IT_WAS] = json.dumps({name: os.environ.get(name) for name in changes})
        usual, settings["tempdir"] = settings.get("tempdir"), socket_folder()
        try:
            with environment(**changes):
                multiprocessing.forkserver.ensure_running()
        finally:
            settings["tempdir"] = usual


def start_fork_server(trains: bool) -> None:
    """Have the server load its code while the caller reads its config and trace."""
    _ensure_fork_server(trains)
    atexit.register(_stop_fork_server)


def _stop_fork_server() -> None:
    """After a mistake in the config it would go on loading, and keep a caller's pipes open."""
    pid = vars(multiprocessing.forkserver)["_forkserver"]._forkserver_pid
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


def start_child(
    name: str, target: Callable[..., None], arguments: tuple[Any, ...], scratch: str, trains: bool
) -> BaseProcess:
    """Start a process that shares the imports and the compiled code of one server."""
    _ensure_fork_server(trains)
    context = multiprocessing.get_context("forkserver")
    child = context.Process(target=_as_child, args=(scratch, target, arguments), name=name)
    try:
        child.start()
    except (ConnectionError, EOFError):
        raise LostError(f"{name} died as it was started") from None
    return child


def _as_child(scratch: str, target: Callable[..., None], arguments: tuple[Any, ...]) -> None:
    """Leave Ctrl-C to the launcher, use its scratch folder, and end when it does."""

    def watch() -> None:
        launcher = multiprocessing.parent_process()
        assert launcher is not None
        launcher.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tempfile.tempdir = scratch
    threading.Thread(target=watch, daemon=True).start()
    target(*arguments)


def fate(child: BaseProcess) -> str:
    child.join(timeout=5)
    status = child.exitcode
    if status is not None and status < 0:
        return f"was killed by {signal.Signals(-status).name}"
    return f"ended early with exit status {status}"
