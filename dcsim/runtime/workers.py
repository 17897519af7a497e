"""Independent tasks in worker processes, which are watched as sites are and replaced when lost."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from multiprocessing.process import BaseProcess
from typing import NamedTuple

import msgspec

from dcsim.errors import LostError
from dcsim.runtime.children import fate, start_child
from dcsim.runtime.messages import Message, decode, encode
from dcsim.runtime.plan import Care
from dcsim.runtime.scratch import run_folders
from dcsim.runtime.session import failure, raise_failure
from dcsim.runtime.transport import HUB, Line, open_line
from dcsim.runtime.watchdog import watching_calls

log = logging.getLogger(__name__)

Finished = Iterator[tuple[int, Message]]  # each task's position and result, as it finishes
READY = encode(Message("ready"))


class Task(NamedTuple):
    name: str
    order: str  # all that the work needs to know


class Backlog:
    """The tasks that wait for a worker, by position, and how often each has lost one."""

    def __init__(self, tasks: Sequence[Task], care: Care) -> None:
        self.tasks, self.care = tasks, care
        self.waiting, self.losses = deque(range(len(tasks))), Counter[int]()

    def restart(self, index: int, error: LostError) -> None:
        self.losses[index] += 1
        what, losses, allowed = str(error).rstrip(), self.losses[index], self.care.restarts
        if losses > allowed:
            raise LostError(f"{what}. Giving up after {allowed} restarts.") from None
        log.warning("%s. Restarting (%d of %d).", what, losses, allowed)
        self.waiting.appendleft(index)


def worker_name(task: Task) -> str:
    return f"the worker for {task.name}"


def perform(
    task: Task, work: Callable[[str], Message], care: Care, reply: Callable[[bytes], None]
) -> None:
    """In a worker: reply with the result or the error, or from another thread that it hangs."""

    def give_up(error: LostError) -> None:
        reply(encode(failure(task.name, error)))

    try:
        with watching_calls(worker_name(task), care, give_up):
            result = encode(work(task.order))
    except Exception as error:
        result = encode(failure(task.name, error))
    reply(result)


def _serve(work: Callable[[str], Message], endpoint: str, peer: bytes, care: Care) -> None:
    with open_line(endpoint, None, listens=False, name=peer) as line:
        line.watch(HUB)
        line.send(HUB, READY)
        while True:  # until the launcher ends this process
            if (received := line.receive()) and received.data:
                task = msgspec.msgpack.decode(received.data, type=Task)
                perform(task, work, care, lambda data: line.send(HUB, data))


@dataclass
class _Worker:
    process: BaseProcess
    index: int  # of its task


class _Pool:
    def __init__(
        self, line: Line, backlog: Backlog, start: Callable[[str, bytes], BaseProcess]
    ) -> None:
        self.line, self.backlog, self.start = line, backlog, start
        self.workers: dict[bytes, _Worker] = {}

    def add(self, peer: bytes) -> None:
        task = self.backlog.tasks[index := self.backlog.waiting.popleft()]
        try:
            self.workers[peer] = _Worker(self.start(worker_name(task), peer), index)
            self.line.watch(peer)
        except LostError as error:
            self.backlog.restart(index, error)

    def remove(self, peer: bytes) -> None:
        self.line.forget(peer)
        process = self.workers.pop(peer).process
        process.kill()
        process.join()

    def _replace(self, peer: bytes, error: LostError) -> None:
        index = self.workers[peer].index
        self.remove(peer)
        self.backlog.restart(index, error)

    def hear(self, peer: bytes, data: bytes) -> Finished:
        worker = self.workers[peer]
        if data == READY:
            return self._assign(peer, worker.index)
        try:
            raise_failure(result := decode(data, "a worker"))
        except LostError as error:
            return self._replace(peer, error)
        finished = worker.index
        if self.backlog.waiting:
            self._assign(peer, self.backlog.waiting.popleft())
        else:
            self.remove(peer)
        yield finished, result

    def _assign(self, peer: bytes, index: int) -> None:
        self.workers[peer].index = index
        self.line.send(peer, msgspec.msgpack.encode(self.backlog.tasks[index]))

    def replace_the_lost(self) -> None:
        silent = self.line.silent(silence_s := self.backlog.care.silence_s)
        for peer, worker in list(self.workers.items()):
            if (ended := not worker.process.is_alive()) or peer in silent:
                name = f"{worker_name(self.backlog.tasks[worker.index])} (pid {worker.process.pid})"
                what = fate(worker.process) if ended else f"has been silent for {silence_s:g} s"
                self._replace(peer, LostError(f"{name} {what}"))


def on_cores(
    tasks: Sequence[Task], work: Callable[[str], Message], workers: int, care: Care, trains: bool
) -> Finished:
    """Call `work`, a module's function, on each task's order. No process outlives this call."""
    backlog, peers = Backlog(tasks, care), (b"worker %d" % number for number in count())
    with run_folders() as (scratch, endpoint), open_line(endpoint, None, listens=True) as line:

        def start(name: str, peer: bytes) -> BaseProcess:
            return start_child(name, _serve, (work, endpoint, peer, care), scratch, trains)

        pool = _Pool(line, backlog, start)
        try:
            while backlog.waiting or pool.workers:
                while backlog.waiting and len(pool.workers) < workers:
                    pool.add(next(peers))
                received = line.receive()
                if received and received.data and received.peer in pool.workers:
                    yield from pool.hear(received.peer, received.data)
                pool.replace_the_lost()
        finally:
            for peer in list(pool.workers):
                pool.remove(peer)
