"""The runtime with one OS process for each site and one for the combiner."""

import os
from functools import cache
from multiprocessing.connection import Connection, Pipe, wait
from multiprocessing.process import BaseProcess
from typing import NoReturn

from dcsim.errors import LostError
from dcsim.runtime import roles
from dcsim.runtime.children import fate, start_child
from dcsim.runtime.hub import Emit
from dcsim.runtime.inline import limited_threads
from dcsim.runtime.messages import Message, decode, encode
from dcsim.runtime.plan import AnyPlan, parse_plan
from dcsim.runtime.scratch import run_folders
from dcsim.runtime.session import Sites, failure, raise_failure, serve
from dcsim.runtime.transport import open_line
from dcsim.runtime.watchdog import Watchdog


def run(plan: AnyPlan, emit: Emit) -> None:
    """Start the processes and pass on what the combiner emits. None outlives this call."""
    children: dict[Connection, BaseProcess] = {}
    with run_folders() as (scratch, endpoint):
        try:
            for site in [None, *range(plan.sites)]:
                reader, writer = Pipe(duplex=False)
                name, arguments = (
                    _name(plan, site),
                    (plan.model_dump_json(), site, endpoint, writer),
                )
                with writer:
                    children[reader] = start_child(name, _child, arguments, scratch, plan.trains)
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
                raise LostError(f"{child.name} (pid {child.pid}) {fate(child)}") from None
            raise_failure(message)
            if message.subject == "finished":
                del running[reader]
            else:
                emit(message)


def _child(plan_json: str, site: int | None, endpoint: str, pipe: Connection) -> None:
    plan = parse_plan(plan_json)
    name = _name(plan, site)

    def emit(message: Message) -> None:
        pipe.send_bytes(encode(message))

    def give_up(error: BaseException) -> NoReturn:
        try:
            emit(failure(name, error))
        finally:  # also when the launcher is gone
            os._exit(1)

    watchdog = Watchdog(name, plan.care, give_up)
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
