"""The combiner's line to the sites, and to whoever started the run."""

from collections.abc import Callable
from time import monotonic

from dcsim.runtime.messages import Message, Traffic

PROGRESS_EVERY_S = 0.1

Ask = Callable[[list[Message]], list[Message]]  # one message to each site, one reply from each
Emit = Callable[[Message], None]  # to whoever started the run


class Hub:
    def __init__(self, sites: int, ask: Ask, emit: Emit, episodes: int) -> None:
        self.sites, self.ask_uncounted, self.emit = sites, ask, emit
        self.traffic = Traffic()
        self.episodes_done, self.episodes_planned = 0, episodes
        self._next_progress = 0.0

    def ask(self, messages: list[Message]) -> list[Message]:
        replies = self.ask_uncounted(messages)
        self.traffic.count(messages + replies)
        return replies

    def show_progress(self, under_way: float = 0) -> None:
        if monotonic() >= self._next_progress:
            self._next_progress = monotonic() + PROGRESS_EVERY_S
            done = self.episodes_done + under_way
            self.emit(Message("progress", {"done": done, "total": self.episodes_planned}))
