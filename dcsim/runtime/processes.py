"""The runtime with one OS process for each site and one for the combiner."""

import os
import signal
import tempfile
from functools import cache
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import NoReturn

from dcsim.errors import LostError
from dcsim.runtime import roles
from dcsim.runtime.children import follow_launcher, fork_server, private_folder
from dcsim.runtime.hub import Emit
from dcsim.runtime.inline import limited_threads
from dcsim.runtime.messages import Message, decode, encode
from dcsim.runtime.plan import AnyPlan, parse_plan
from dcsim.runtime.session import Sites, failure, raise_failure, serve
from dcsim.runtime.transport import open_line
from dcsim.runtime.watchdog import Watchdog


def run(plan: AnyPlan, emit: Emit) -> None:
    """Start the processes and pass on what the combiner emits. None outlives this call."""
    context = fork_server(plan.trains)
    children: dict[Connection, BaseProcess] = {}
    with tempfile.TemporaryDirectory(dir=private_folder(), ignore_cleanup_errors=True) as folder:
        try:
            for site in [None, *range(plan.sites)]:
                reader, writer = context.Pipe(duplex=False)
                arguments = (plan.model_dump_json(), site, folder, writer)
                child: BaseProcess = context.Process(
                    target=_child, args=arguments, name=_name(plan, site)
                )
                with writer:
                    try:
                        child.start()
                    except (BrokenPipeError, EOFError):
                        raise LostError(f"{child.name} died as it was started") from None
                children[reader] = child
            _supervise(dict(children), emit)
        finally:
            for child in children.values():
                child.kill()
            for reader, child in children.items():
                child.join()
                reader.close()


def _name(plan: AnyPlan, site: int | None) -> str:
    return "the combiner" if site is None else plan.site_name(site)


def _supervise(running: dict[Connection, BaseProcess], emit: Emit) -> None:
    combiner = next(iter(running))
    while combiner in running:
        for reader in wait(list(running)):
            assert isinstance(reader, Connection)
            child = running[reader]
            try:
                message = decode(reader.recv_bytes(), child.name)
            except (EOFError, OSError):
                raise LostError(f"{child.name} (pid {child.pid}) {_fate(child)}") from None
            raise_failure(message)
            if message.subject == "finished":
                del running[reader]
            else:
                emit(message)


def _fate(child: BaseProcess) -> str:
    child.join(timeout=5)
    status = child.exitcode
    if status is not None and status < 0:
        return f"was killed by {signal.Signals(-status).name}"
    return f"ended early with exit status {status}"


def _child(plan_json: str, site: int | None, folder: str, pipe: Connection) -> None:
    follow_launcher(folder)
    plan = parse_plan(plan_json)
    name = _name(plan, site)

    def emit(message: Message) -> None:
        pipe.send_bytes(encode(message))

    def give_up(error: BaseException) -> NoReturn:
        try:
            emit(failure(name, error))
        finally:  # also when the launcher is gone
            os._exit(1)

    watchdog, endpoint = Watchdog(name, plan.care, give_up), f"ipc://{Path(folder) / 'hub'}"
    try:
        with limited_threads(plan), open_line(endpoint, None, listens=site is None) as line:
            if site is None:
                sites = Sites(line, plan.sites, plan.care)
                with sites.conversation():
                    sites.gather()
                    roles.conduct(plan, watchdog.between_waits(sites.ask), emit)
            else:
                worker = cache(lambda: roles.site(plan, site))  # made once heartbeats are going
                handle = watchdog.around_work(lambda message: worker()(message))
                serve(line, {"site": site}, handle, plan.care)
        emit(Message("finished"))
    except Exception as error:
        give_up(error)
