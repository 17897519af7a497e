"""Independent orders of work in processes, which are watched as sites are and replaced if lost."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from multiprocessing.process import BaseProcess
from typing import NamedTuple

import msgspec

from dcsim.errors import LostError
from dcsim.runtime.backends.children import fate, start_child
from dcsim.runtime.backends.scratch import run_folders
from dcsim.runtime.backends.watchdog import watching_calls
from dcsim.runtime.messages import Done, Ready
from dcsim.runtime.plan import Limits
from dcsim.runtime.wire.codec import encode
from dcsim.runtime.wire.session import failure, read
from dcsim.runtime.wire.transport import HUB, Line, open_line

log = logging.getLogger(__name__)

Returns = Iterator[tuple[int, bytes]]  # each order's position and result, as it finishes
READY = encode(Ready())


class Order(NamedTuple):
    name: str
    content: str  # all that the work needs to know


class Backlog:
    """The orders that wait for a worker, by position, and how often each has lost one."""

    def __init__(self, orders: Sequence[Order], limits: Limits) -> None:
        self.orders, self.limits = orders, limits
        self.waiting, self.losses = deque(range(len(orders))), Counter[int]()

    def restart(self, index: int, error: LostError) -> None:
        self.losses[index] += 1
        what, losses, allowed = str(error).rstrip(), self.losses[index], self.limits.restarts
        if losses > allowed:
            raise LostError(f"{what}. Giving up after {allowed} restarts.") from None
        log.warning("%s. Restarting (%d of %d).", what, losses, allowed)
        self.waiting.appendleft(index)


def worker_name(order: Order) -> str:
    return f"the worker for {order.name}"


def perform(
    order: Order, work: Callable[[str], bytes], limits: Limits, reply: Callable[[bytes], None]
) -> None:
    """In a worker: reply with the result or the error, or from another thread that it hangs."""

    def give_up(error: LostError) -> None:
        reply(encode(failure(order.name, error)))

    try:
        with watching_calls(worker_name(order), limits, give_up):
            result = encode(Done(work(order.content)))
    except Exception as error:
        result = encode(failure(order.name, error))
    reply(result)


def _serve(work: Callable[[str], bytes], endpoint: str, peer: bytes, limits: Limits) -> None:
    with open_line(endpoint, None, listens=False, name=peer) as line:
        line.watch(HUB)
        line.send(HUB, READY)
        while True:  # until the launcher ends this process
            if (received := line.receive()) and received.data:
                order = msgspec.msgpack.decode(received.data, type=Order)
                perform(order, work, limits, lambda data: line.send(HUB, data))


@dataclass
class _Worker:
    process: BaseProcess
    index: int | None  # of its order, unless it is idle


class Pool:
    def __init__(
        self, line: Line, limits: Limits, start: Callable[[str, bytes], BaseProcess]
    ) -> None:
        self.line, self.backlog, self.start = line, Backlog([], limits), start
        self.workers: dict[bytes, _Worker] = {}
        self.peers = (b"worker %d" % number for number in count())

    def run(self, orders: Sequence[Order], workers: int, keeps: bool) -> Returns:
        """With `keeps`, a worker that has nothing left to do waits for the next call."""
        self.backlog = backlog = Backlog(orders, self.backlog.limits)
        while backlog.waiting or any(each.index is not None for each in self.workers.values()):
            for peer in [peer for peer, each in self.workers.items() if each.index is None]:
                if backlog.waiting:
                    self._assign(peer, backlog.waiting.popleft())
                elif not keeps:
                    self.remove(peer)
            while backlog.waiting and len(self.workers) < workers:
                self._add(next(self.peers))
            received = self.line.receive()
            if received and received.data and received.peer in self.workers:
                yield from self._hear(received.peer, received.data)
            self._replace_the_lost()

    def _add(self, peer: bytes) -> None:
        order = self.backlog.orders[index := self.backlog.waiting.popleft()]
        try:
            self.workers[peer] = _Worker(self.start(worker_name(order), peer), index)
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
        if index is not None:
            self.backlog.restart(index, error)

    def _hear(self, peer: bytes, data: bytes) -> Returns:
        worker = self.workers[peer]
        if (finished := worker.index) is None:
            return
        if data == READY:
            return self._assign(peer, finished)
        try:
            result = read(data, "a worker").content
        except LostError as error:
            return self._replace(peer, error)
        worker.index = None
        if self.backlog.waiting:
            self._assign(peer, self.backlog.waiting.popleft())
        yield finished, result

    def _assign(self, peer: bytes, index: int) -> None:
        self.workers[peer].index = index
        self.line.send(peer, msgspec.msgpack.encode(self.backlog.orders[index]))

    def _replace_the_lost(self) -> None:
        silent = self.line.silent(silence_s := self.backlog.limits.silence_s)
        for peer, worker in list(self.workers.items()):
            if (ended := not worker.process.is_alive()) or peer in silent:
                order = self.backlog.orders[worker.index or 0]
                name = f"{worker_name(order)} (pid {worker.process.pid})"
                what = fate(worker.process) if ended else f"has been silent for {silence_s:g} s"
                self._replace(peer, LostError(f"{name} {what}"))


@contextmanager
def open_pool(work: Callable[[str], bytes], limits: Limits, trains: bool) -> Iterator[Pool]:
    """Its workers call `work`, a module's function, on each order's content. None outlives this."""
    with run_folders() as (scratch, endpoint), open_line(endpoint, None, listens=True) as line:

        def start(name: str, peer: bytes) -> BaseProcess:
            return start_child(name, _serve, (work, endpoint, peer, limits), scratch, trains)

        pool = Pool(line, limits, start)
        try:
            yield pool
        finally:
            for peer in list(pool.workers):
                pool.remove(peer)
