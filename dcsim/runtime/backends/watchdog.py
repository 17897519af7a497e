"""Noticing that this process hangs."""

import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic, sleep
from types import FrameType
from typing import TypeVar

from dcsim.errors import LostError
from dcsim.runtime.plan import Limits
from dcsim.scenario.user_code import MODULE_PREFIX

STALL_FACTOR = 20
OWN_PACKAGES = ("agents", "dcsim", "trace_tools")

T = TypeVar("T")


class Watchdog:
    """Gives up on a process that still has a heartbeat, but is stuck on one piece of work."""

    def __init__(self, name: str, limits: Limits, give_up: Callable[[LostError], None]) -> None:
        self.name, self.give_up = name, give_up
        self.limit_s, self.since = limits.stall_s, float("inf")
        self.thread = threading.get_ident()
        threading.Thread(target=self._watch, daemon=True).start()

    def working(self) -> None:
        self.since = monotonic()

    def waiting(self) -> None:
        self.limit_s = max(self.limit_s, STALL_FACTOR * (monotonic() - self.since))
        self.since = float("inf")

    def around_work(self, handle: Callable[[T], T]) -> Callable[[T], T]:
        """Watch the time within each call, as a site's handling of a message."""
        return self._wrap(self.working, handle, self.waiting)

    def between_waits(self, ask: Callable[[T], T]) -> Callable[[T], T]:
        """Watch the time from each call to the next, as the combiner's between its questions."""
        return self._wrap(self.waiting, ask, self.working)

    @staticmethod
    def _wrap(
        before: Callable[[], None], function: Callable[[T], T], after: Callable[[], None]
    ) -> Callable[[T], T]:
        def wrapped(argument: T) -> T:
            before()
            result = function(argument)
            after()
            return result

        return wrapped

    def _watch(self) -> None:
        stuck_s, since = 0.0, self.since
        while stuck_s <= self.limit_s:  # counted in naps, so that a suspended run does not count
            sleep(nap_s := min(1.0, self.limit_s / 4))
            stuck_s = stuck_s + nap_s if self.since == since != float("inf") else 0.0
            since = self.since
        self.give_up(_hang(self.name, self.limit_s, self.thread))


def _hang(name: str, seconds: float, thread: int) -> LostError:
    where = "".join(traceback.format_stack(sys._current_frames()[thread], limit=3))
    return LostError(f"{name} hangs: for {seconds:g} s it has been at\n{where}")


@contextmanager
def watching_calls(
    name: str, limits: Limits, give_up: Callable[[LostError], None]
) -> Iterator[None]:
    """Watch work that may take hours and has no messages to divide it into steps.

    A step is then one call of a user's policy, of a library or of compiled code.
    """

    def watch() -> None:
        limit_s, stuck_s, step = limits.stall_s, 0.0, None
        while not done.wait(nap_s := min(1.0, limit_s / 4)):
            before, step = step, _step(thread)
            if step != before:
                limit_s, stuck_s = max(limit_s, STALL_FACTOR * stuck_s), 0.0
            elif (stuck_s := stuck_s + nap_s) > limit_s:
                give_up(_hang(name, limit_s, thread))
                return

    done, thread = threading.Event(), threading.get_ident()
    (watcher := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def _step(thread: int) -> tuple[FrameType, int]:
    """Return the last frame of this project's code that led to a user's, or else the innermost."""
    frame: FrameType | None = sys._current_frames()[thread]
    step = None
    while frame:
        module = str(frame.f_globals.get("__name__"))
        if module.startswith(
            MODULE_PREFIX
        ):  # a user's file, which may itself call into this project
            step = None
        elif step is None and module.partition(".")[0] in OWN_PACKAGES:
            step = frame, frame.f_lasti
        frame = frame.f_back
    assert step
    return step
