"""Where a process's time goes."""

from time import perf_counter
from typing import Self


class Stopwatch:
    """`with stopwatch("learning"):` charges the time to the innermost activity."""

    def __init__(self) -> None:
        self._seconds: dict[str, float] = {}
        self._activities: list[str] = []
        self._since = 0.0

    def __call__(self, activity: str) -> Self:
        self._charge()
        self._activities.append(activity)
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        self._charge()
        self._activities.pop()

    def _charge(self) -> None:
        now = perf_counter()
        if self._activities:
            activity = self._activities[-1]
            self._seconds[activity] = self._seconds.get(activity, 0) + now - self._since
        self._since = now

    def take(self) -> dict[str, float]:
        """Return the seconds by activity since the last call."""
        self._charge()
        seconds, self._seconds = self._seconds, {}
        return seconds
