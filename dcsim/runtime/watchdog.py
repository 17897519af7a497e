"""Noticing that this process hangs."""

import sys
import threading
import traceback
from collections.abc import Callable
from time import monotonic, sleep
from typing import TypeVar

from dcsim.errors import LostError
from dcsim.runtime.plan import Care

STALL_FACTOR = 20

T = TypeVar("T")


class Watchdog:
    """Gives up on a process that still has a heartbeat, but is stuck on one piece of work."""

    def __init__(self, name: str, care: Care, give_up: Callable[[LostError], None]) -> None:
        self.name, self.give_up = name, give_up
        self.limit_s, self.since = care.stall_s, float("inf")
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
        where = "".join(traceback.format_stack(sys._current_frames()[self.thread], limit=3))
        self.give_up(
            LostError(f"{self.name} hangs: for {self.limit_s:g} s it has been at\n{where}")
        )
