"""The runtime with one OS process for each site and one for the combiner."""

import os
from functools import cache
from multiprocessing.connection import Connection, Pipe, wait
from multiprocessing.process import BaseProcess
from typing import NoReturn

from dcsim.errors import LostError
from dcsim.runtime.backends.children import fate, start_child
from dcsim.runtime.backends.inline import limited_threads, parse_plan
from dcsim.runtime.backends.scratch import run_folders
from dcsim.runtime.backends.watchdog import Watchdog
from dcsim.runtime.events import Emit, Finished, FromProcess
from dcsim.runtime.messages import Hello
from dcsim.runtime.plan import Plan
from dcsim.runtime.wire.codec import encode
from dcsim.runtime.wire.session import Connections, failure, read, serve
from dcsim.runtime.wire.transport import open_line


def run(plan: Plan, emit: Emit) -> None:
    """Start the processes and pass on what the combiner emits. None outlives this call."""
    children: dict[Connection, BaseProcess] = {}
    plan.compile()
    with run_folders() as (scratch, endpoint):
        try:
            for site in [None, *range(len(plan.site_names))]:
                reader, writer = Pipe(duplex=False)
                name = _name(plan, site)
                arguments = (plan.model_dump_json(), site, endpoint, writer)
                with writer:
                    children[reader] = start_child(
                        name, _child, arguments, scratch, plan.policy.trains
                    )
            _supervise(dict(children), emit)
        finally:
            for child in children.values():
                child.kill()
            for reader, child in children.items():
                child.join()
                reader.close()


def _name(plan: Plan, site: int | None) -> str:
    return "the combiner" if site is None else plan.site_names[site]


def _supervise(running: dict[Connection, BaseProcess], emit: Emit) -> None:
    combiner = next(iter(running))
    while combiner in running:
        for reader in wait(list(running)):
            assert isinstance(reader, Connection)
            child = running[reader]
            try:
                data = reader.recv_bytes()
            except (EOFError, OSError):
                raise LostError(f"{child.name} (pid {child.pid}) {fate(child)}") from None
            if isinstance(message := read(data, child.name, FromProcess), Finished):
                del running[reader]
            else:
                emit(message)


def _child(plan_json: str, site: int | None, endpoint: str, pipe: Connection) -> None:
    plan = parse_plan(plan_json)
    name = _name(plan, site)

    def emit(message: FromProcess) -> None:
        pipe.send_bytes(encode(message))

    def give_up(error: BaseException) -> NoReturn:
        try:
            emit(failure(name, error))
        finally:  # also when the launcher is gone
            os._exit(1)

    watchdog = Watchdog(name, plan.limits, give_up)
    try:
        with limited_threads(plan), open_line(endpoint, None, listens=site is None) as line:
            if site is None:
                sites = Connections(line, len(plan.site_names), plan.limits)
                with sites.conversation():
                    sites.gather()
                    plan.conduct(watchdog.between_waits(sites.ask), emit, sites.send)
            else:
                worker = cache(lambda: plan.site(site))  # made once heartbeats are going
                handle = watchdog.around_work(lambda message: worker()(message))
                serve(line, Hello(site), handle, plan.limits)
        emit(Finished())
    except Exception as error:
        give_up(error)
