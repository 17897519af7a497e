"""Independent tasks on a Ray cluster, watched and restarted as those of local workers are."""

import os
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any

from dcsim.errors import LostError
from dcsim.runtime.messages import Message, decode
from dcsim.runtime.plan import Care
from dcsim.runtime.ray_cluster import cluster
from dcsim.runtime.session import raise_failure
from dcsim.runtime.transport import PULSE_S
from dcsim.runtime.workers import Backlog, Finished, Task, perform, worker_name

Work = Callable[[Any, str], Message]  # takes a task's luggage and its order


def _beating(task: Task, work: Work, luggage: Any, care: Care) -> Iterator[int | bytes]:
    """Yield this process's id as a heartbeat, and the reply. A hung task goes on until killed."""
    replies = queue.SimpleQueue[bytes]()
    arguments = (task, partial(work, luggage), care, replies.put)
    (thread := threading.Thread(target=perform, args=arguments, daemon=True)).start()
    while thread.is_alive() or not replies.empty():
        yield os.getpid() if replies.empty() else replies.get()
        thread.join(2 * PULSE_S)


@dataclass
class _Call:
    index: int  # of its task
    name: str
    heard_at_s: float | None = None  # none while it waits for its turn in the cluster
    pid: int | None = None

    def lost(self, what: str) -> LostError:
        return LostError(f"{self.name}{f' (pid {self.pid})' if self.pid else ''} {what}")


def on_ray(
    tasks: Sequence[Task], work: Work, luggage: Sequence[Any], at_once: int, care: Care
) -> Finished:
    """Call `work` on each task's luggage, which may be a reference to a Ray object, and order."""
    ray, backlog, calls = cluster(), Backlog(tasks, care), dict[Any, _Call]()
    remote, waited_s = ray.remote(max_retries=0)(_beating), 0.0

    def result(stream: Any, call: _Call) -> Message | None:
        try:
            heard = ray.get(next(stream))
        except (ray.exceptions.RayError, StopIteration) as error:
            raise call.lost(f"was lost on the Ray cluster: {str(error).rstrip('. ')}") from None
        if isinstance(heard, int):
            call.heard_at_s, call.pid = waited_s, heard
            return None
        raise_failure(message := decode(heard, "a worker"))
        return message

    try:
        while backlog.waiting or calls:
            while backlog.waiting and len(calls) < at_once:
                task = tasks[index := backlog.waiting.popleft()]
                stream = remote.remote(task, work, luggage[index], care)
                calls[stream] = _Call(index, worker_name(task))
            started = monotonic()
            ray.wait(list(calls), timeout=PULSE_S)
            waited_s += min(monotonic() - started, 2 * PULSE_S)  # not while this one is suspended
            ready = set(ray.wait(list(calls), num_returns=len(calls), timeout=0)[0])
            for stream, call in list(calls.items()):
                try:
                    if stream in ready and (message := result(stream, call)):
                        yield calls.pop(stream).index, message
                    elif (
                        call.heard_at_s is not None and waited_s > call.heard_at_s + care.silence_s
                    ):
                        raise call.lost(f"has been silent for {care.silence_s:g} s")
                except LostError as error:
                    ray.cancel(stream, force=True)
                    backlog.restart(calls.pop(stream).index, error)
    finally:
        for stream in calls:
            ray.cancel(stream, force=True)
