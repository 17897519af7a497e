"""The runtime with one OS process for each site and one for the combiner."""

import multiprocessing
import os
import shutil
import signal
import tempfile
import threading
import traceback
from multiprocessing.connection import Connection, wait
from multiprocessing.context import ForkServerContext
from multiprocessing.process import BaseProcess

from dcsim.errors import EXPECTED, RunError
from dcsim.runtime import transport
from dcsim.runtime.combiner import Emit, conduct
from dcsim.runtime.inline import limited_threads
from dcsim.runtime.messages import Message, decode, encode
from dcsim.runtime.plan import Plan
from dcsim.runtime.site import SiteWorker


def fork_server(trains: bool) -> ForkServerContext:
    """Return a context whose processes share the imports and the compiled code of one server."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["dcsim.runtime.warm" + ("_learning" if trains else "")])
    return context


def run_processes(plan: Plan, emit: Emit) -> None:
    """Start the processes and pass on what the combiner emits. None outlives this call."""
    context = fork_server(plan.trains)
    children: dict[Connection, BaseProcess] = {}
    with tempfile.TemporaryDirectory(prefix="dcsim-", ignore_cleanup_errors=True) as folder:
        try:
            for site in [None, *range(plan.scenario.config.site_count)]:
                reader, writer = context.Pipe(duplex=False)
                arguments = (plan.model_dump_json(), site, folder, writer)
                name = "the combiner" if site is None else f"site {site}"
                process: BaseProcess = context.Process(target=_child, args=arguments, name=name)
                with writer:
                    process.start()
                children[reader] = process
            _supervise(dict(children), emit)
        finally:
            for process in children.values():
                process.kill()
            for reader, process in children.items():
                process.join()
                reader.close()


def _supervise(running: dict[Connection, BaseProcess], emit: Emit) -> None:
    while running:
        for reader in wait(list(running)):
            assert isinstance(reader, Connection)
            process = running[reader]
            try:
                message = decode(reader.recv_bytes())
            except (EOFError, OSError):
                raise RunError(f"{process.name} (pid {process.pid}) {_fate(process)}") from None
            if message.subject == "failed":
                raise RunError(f"{process.name} failed: {message.values['reason']}")
            if message.subject == "finished":
                del running[reader]
            else:
                emit(message)


def _fate(process: BaseProcess) -> str:
    process.join(timeout=5)
    status = process.exitcode
    if status is not None and status < 0:
        return f"was killed by {signal.Signals(-status).name}"
    return f"ended early with exit status {status}"


def _child(plan_json: str, site: int | None, folder: str, pipe: Connection) -> None:
    follow_launcher(folder)
    plan, endpoint = Plan.model_validate_json(plan_json), f"ipc://{folder}/hub"

    def emit(message: Message) -> None:
        pipe.send_bytes(encode(message))

    try:
        with limited_threads(plan):
            if site is None:
                with transport.gather_sites(endpoint, plan.scenario.config.site_count) as ask:
                    conduct(plan, ask, emit)
            else:
                transport.serve(endpoint, site, SiteWorker(plan, site).handle)
    except Exception as error:
        reason = str(error) if isinstance(error, EXPECTED) else traceback.format_exc()
        emit(Message("failed", {"reason": reason}))
    else:
        emit(Message("finished"))


def follow_launcher(*folders: str) -> None:
    """Leave Ctrl-C to the launcher. If it dies, remove its temporary folders and end at once."""

    def watch() -> None:
        launcher = multiprocessing.parent_process()
        assert launcher is not None
        launcher.join()
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
