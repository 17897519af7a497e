"""Independent orders on a Ray cluster, watched and restarted as those of local workers are."""

import os
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any

from dcsim.errors import LostError
from dcsim.runtime.backends.ray_cluster import cluster
from dcsim.runtime.backends.workers import Backlog, Order, Returns, perform, worker_name
from dcsim.runtime.plan import Limits
from dcsim.runtime.wire.session import read
from dcsim.runtime.wire.transport import PULSE_S

Work = Callable[[Any, str], bytes]  # takes a bundle and an order's content


def _beating(order: Order, work: Work, bundle: Any, limits: Limits) -> Iterator[int | bytes]:
    """Yield this process's id as a heartbeat, and the reply. A hung order goes on until killed."""
    replies = queue.SimpleQueue[bytes]()
    arguments = (order, partial(work, bundle), limits, replies.put)
    (thread := threading.Thread(target=perform, args=arguments, daemon=True)).start()
    while thread.is_alive() or not replies.empty():
        yield os.getpid() if replies.empty() else replies.get()
        thread.join(2 * PULSE_S)


@dataclass
class _Call:
    index: int  # of its order
    name: str
    heard_at_s: float | None = None  # none while it waits for its turn in the cluster
    pid: int | None = None

    def lost(self, what: str) -> LostError:
        return LostError(f"{self.name}{f' (pid {self.pid})' if self.pid else ''} {what}")


def on_ray(
    orders: Sequence[Order], work: Work, bundles: Sequence[Any], at_once: int, limits: Limits
) -> Returns:
    """Call `work` on each bundle, which may be a reference to a Ray object, and order."""
    ray, backlog, calls = cluster(), Backlog(orders, limits), dict[Any, _Call]()
    remote, waited_s = ray.remote(max_retries=0)(_beating), 0.0

    def result(stream: Any, call: _Call) -> bytes | None:
        try:
            heard = ray.get(next(stream))
        except (ray.exceptions.RayError, StopIteration) as error:
            raise call.lost(f"was lost on the Ray cluster: {str(error).rstrip('. ')}") from None
        if isinstance(heard, int):
            call.heard_at_s, call.pid = waited_s, heard
            return None
        return read(heard, "a worker").content

    try:
        while backlog.waiting or calls:
            while backlog.waiting and len(calls) < at_once:
                order = orders[index := backlog.waiting.popleft()]
                stream = remote.remote(order, work, bundles[index], limits)
                calls[stream] = _Call(index, worker_name(order))
            started = monotonic()
            ray.wait(list(calls), timeout=PULSE_S)
            waited_s += min(monotonic() - started, 2 * PULSE_S)  # not while this one is suspended
            ready = set(ray.wait(list(calls), num_returns=len(calls), timeout=0)[0])
            for stream, call in list(calls.items()):
                try:
                    if stream in ready and (message := result(stream, call)):
                        yield calls.pop(stream).index, message
                    elif (
                        call.heard_at_s is not None
                        and waited_s > call.heard_at_s + limits.silence_s
                    ):
                        raise call.lost(f"has been silent for {limits.silence_s:g} s")
                except LostError as error:
                    ray.cancel(stream, force=True)
                    backlog.restart(calls.pop(stream).index, error)
    finally:
        for stream in calls:
            ray.cancel(stream, force=True)
