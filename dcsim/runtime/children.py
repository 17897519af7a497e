"""Starting child processes in such a way that nothing of them outlives this one."""

import atexit
import multiprocessing
import multiprocessing.forkserver
import multiprocessing.util
import os
import signal
import subprocess
import tempfile
import threading
from contextlib import suppress
from functools import cache
from multiprocessing.context import ForkServerContext


@cache
def private_folder() -> str:
    """Return a folder for sockets and scratch files, which goes even if this process is killed."""
    folder = multiprocessing.util.get_temp_dir()  # the fork server's socket is in it too
    assert folder
    lifeline, _ = os.pipe()  # the other end stays open for as long as this process lives
    janitor = 'exec 3<&0; (read _ <&3; rm -rf -- "$0") &'
    quiet = subprocess.DEVNULL
    subprocess.run(
        ["sh", "-c", janitor, folder],
        stdin=lifeline,
        stdout=quiet,
        stderr=quiet,
        start_new_session=True,
        check=True,
    )
    os.close(lifeline)
    return folder


def fork_server(trains: bool) -> ForkServerContext:
    """Return a context whose processes share the imports and the compiled code of one server."""
    private_folder()
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["dcsim.runtime.warm" + ("_learning" if trains else "")])
    return context


def start_fork_server(trains: bool) -> None:
    """Have the server load its code while the caller reads its config and trace."""
    fork_server(trains)
    multiprocessing.forkserver.ensure_running()
    atexit.register(_stop_fork_server)


def _stop_fork_server() -> None:
    """After a mistake in the config it would go on loading, and keep a caller's pipes open."""
    pid = vars(multiprocessing.forkserver)["_forkserver"]._forkserver_pid
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


def follow_launcher(folder: str) -> None:
    """In a child: leave Ctrl-C to the launcher, use its private folder, and end when it does."""

    def watch() -> None:
        launcher = multiprocessing.parent_process()
        assert launcher is not None
        launcher.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tempfile.tempdir = folder
    threading.Thread(target=watch, daemon=True).start()
