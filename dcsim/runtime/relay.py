"""The combiner's side of the windows: how long each is, and whose mail goes where."""

from collections import deque
from collections.abc import Iterator, Sequence

from dcsim.errors import RunError
from dcsim.runtime.messages import Message, Post, Posted, Settle
from dcsim.runtime.plan import Hub


class Relay:
    """Takes the episodes at `places`, a first and an end, through `ticks`. It reads no record."""

    def __init__(
        self, sites: int, places: tuple[int, int], ticks: range, window: int, longest: int
    ) -> None:
        self.places, self.stop, self.window, self.longest = places, ticks.stop, window, longest
        self.until = self.due = self.listens = ticks.start
        self.offloads, self.reports = [b""] * sites, [b""] * sites  # for each site

    def posts(self) -> list[Message]:
        """Begin the next window. Those in which no site is due, or none listens, join it."""
        start = max(self.due, self.until)
        windows = max(1, min(self.listens - start, self.longest) // self.window)
        self.until = min(start + windows * self.window, self.stop)
        mail = zip(self.offloads, self.reports, strict=True)
        return [Post(offloads, reports, self.until, *self.places) for offloads, reports in mail]

    def take(self, replies: list[Posted]) -> None:
        if any(len(reply.offloads) != len(replies) for reply in replies):
            raise RunError("a peer sent offloads for another number of sites")
        self.offloads = list(map(b"".join, zip(*[each.offloads for each in replies], strict=True)))
        sent = [reply.reports for reply in replies]
        self.reports = [b"".join(sent[:site] + sent[site + 1 :]) for site in range(len(sent))]
        if any(self.offloads):  # their destinations don't know of them yet
            self.due = self.listens = self.until
        else:
            self.due = min(reply.due for reply in replies)
            self.listens = min(reply.listens for reply in replies)


def run_windows(hub: Hub, halves: Sequence[Relay]) -> Iterator[int]:
    """Run a batch, whole or as two halves that take turns, and yield the tick that it has reached.

    The sites work on one half while the other's mail is under way.
    """
    for half in halves[:-1]:
        hub.send_ahead(half.posts())
    running, posts = deque(halves), halves[-1].posts()
    while running:
        half = running.popleft()
        half.take(hub.ask(posts, Posted))
        yield min([each.until for each in halves])
        if posts := half.posts() if half.until < half.stop else []:
            running.append(half)


def last_mail(halves: Sequence[Relay]) -> list[Settle]:
    offloads = map(b"".join, zip(*(half.offloads for half in halves), strict=True))
    reports = map(b"".join, zip(*(half.reports for half in halves), strict=True))
    return list(map(Settle, offloads, reports))
