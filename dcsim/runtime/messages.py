"""What the combiner and its sites say to each other. Each is checked as it is made or decoded."""

from collections.abc import Iterator
from typing import Annotated

import msgspec
import numpy as np

from dcsim.errors import RunError
from dcsim.model.accounting import TALLY
from dcsim.model.cluster.records import CLUSTER_JOB, CLUSTER_TICK
from dcsim.model.cluster.sums import CLUSTER_TALLY, QUEUE_TALLY
from dcsim.model.records import JOB, TICK
from dcsim.policies.weights import Arrays
from dcsim.scenario.arrivals import Episode
from dcsim.scenario.streams import Purpose

PROTOCOL_VERSION = 3
BUILT_IN_KINDS = ("weights", "transitions", "q_values", "shares")
BUILT_IN_NUMBERS = tuple(map(np.dtype, ("<f4", "<f8", "<i4", "<i8", "u1")))

Count = Annotated[int, msgspec.Meta(ge=0)]
Span = tuple[Count, Count]
Tick = Annotated[int, msgspec.Meta(ge=-(2**32), le=2**62)]
Payload = Iterator[tuple[str, np.ndarray | memoryview | None]]  # by the kind that its bytes are


JOBS, TICKS = (JOB, CLUSTER_JOB), (TICK, CLUSTER_TICK)
TALLIES = TALLY, CLUSTER_TALLY, QUEUE_TALLY


def _expect(array: np.ndarray | None, dtypes: tuple[np.dtype, ...], dimensions: int) -> None:
    if array is not None and not (array.ndim == dimensions and array.dtype in dtypes):
        raise ValueError("it holds an array of the wrong type or shape")


def check_built_in(arrays: Arrays) -> None:
    """Refuse what only a user's learner sends: other kinds, other numbers and other dimensions."""
    for name, array in arrays.items():
        known = array.dtype.names or array.dtype in BUILT_IN_NUMBERS
        if not (known and 1 <= array.ndim <= 4 and name.partition("/")[0] in BUILT_IN_KINDS):
            raise RunError(f"a peer sent a malformed message: unexpected array {name[:40]!r}")


def _kinds(arrays: Arrays) -> Payload:
    return ((name.partition("/")[0], array) for name, array in arrays.items())


class Tagged(msgspec.Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    def payload(self) -> Payload:
        return iter(())


class Offer(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a site on another host says of its own trace."""

    config: str  # a hash
    span_s: Span
    machine_ids: Annotated[list[str], msgspec.Meta(min_length=1)]
    cores: list[Annotated[float, msgspec.Meta(ge=1, le=4096)]] | None
    own: bool
    trace_digest: str


class Opening(msgspec.Struct, frozen=True):
    """As much of a site's first message as every version of the protocol has."""

    type: str
    protocol: int | None = None


class Hello(Tagged, frozen=True):
    site: Count
    offer: Offer | None = None
    protocol: int = PROTOCOL_VERSION


class Assign(Tagged, frozen=True):
    """The plan, for a site on another host. It holds no path that the site would follow."""

    policy: str
    content: dict[str, str]  # of that policy
    episodes: Count
    keeps_log: bool
    offers: list[Offer]
    trace_digest: str
    train_s: Span
    test_s: Span
    learning: str  # the settings as JSON, which --episodes and the policy may have changed


class AskBackground(Tagged, frozen=True):
    purpose: Annotated[int, msgspec.Meta(ge=0, le=2)]


class SharedBackground(Tagged, frozen=True):
    """Instant jobs see every machine's spare cores. Failover takes each site's total demand."""

    spare: np.ndarray | None = None
    demand: np.ndarray | None = None

    def __post_init__(self) -> None:
        _expect(self.spare, (np.dtype(np.float32),), 2)
        _expect(self.demand, (np.dtype(float),), 2)

    def payload(self) -> Payload:
        yield from (("reports", self.spare), ("reports", self.demand))


class Begin(Tagged, frozen=True):
    episodes: Annotated[list[Episode], msgspec.Meta(min_length=1, max_length=2048)]
    round: Count | None  # None where nothing is learnt from them
    background: SharedBackground | None  # where it differs from the last batch's
    weights: Arrays

    def __post_init__(self) -> None:
        if any(min(e.seed, e.number) < 0 or e.purpose > Purpose.TEST for e in self.episodes):
            raise ValueError("it names an episode that there can't be")
        if not all(name.startswith("weights/") for name in self.weights):
            raise ValueError("it holds other arrays than weights")

    def payload(self) -> Payload:
        yield from self.background.payload() if self.background else ()
        yield from _kinds(self.weights)


class Begun(Tagged, frozen=True):
    divisible: bool  # whether its policy acts the same when the episodes are played in two halves


class Mail(Tagged, frozen=True):
    """The bytes of the jobs that its peers have sent to a site, and of their reports."""

    offloads: bytes
    reports: bytes

    def payload(self) -> Payload:
        yield "offloads", memoryview(self.offloads)
        yield "reports", memoryview(self.reports)


class Post(Mail, frozen=True):
    """Has a site run a window of the episodes from `first` up to `end`."""

    until: Tick
    first: Count
    end: Count


class Posted(Tagged, frozen=True):
    """A site's `Outbox` after that window."""

    offloads: list[bytes]
    reports: bytes
    due: Tick
    listens: Tick

    def payload(self) -> Payload:
        yield "offloads", memoryview(b"".join(self.offloads))
        yield "reports", memoryview(self.reports)


class Settle(Mail, frozen=True):
    """The last window's mail. The answer is the outcomes of the jobs that landed."""


class Outcomes(Tagged, frozen=True):
    """What became of offloads: from their destination, and then to their origin."""

    jobs: np.ndarray

    def __post_init__(self) -> None:
        _expect(self.jobs, JOBS, 1)

    def payload(self) -> Payload:
        yield "outcomes", self.jobs


class Scores(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a finished batch tells the user, for one site or for all."""

    tallies: np.ndarray  # [episodes, sites]
    flows: np.ndarray | None = None  # [sites, K] jobs sent
    blocks: np.ndarray | None = None  # [blocks, sites] of a record
    log: np.ndarray | None = None  # [episodes, sites, ticks]
    jobs: np.ndarray | None = None

    def __post_init__(self) -> None:
        types = (TALLIES, 2), ((np.dtype(np.int64),), 2), (TALLIES, 2), (TICKS, 3), (JOBS, 1)
        for array, expected in zip(msgspec.structs.astuple(self), types, strict=True):
            _expect(array, *expected)


class Account(Tagged, frozen=True, kw_only=True):
    """A site's account of a batch, and of what it learnt from it."""

    seconds: dict[str, float]  # by activity
    sent: Arrays = {}
    loss: float | None = None
    updates: Count = 0


class Results(Account, frozen=True, kw_only=True):
    scores: Scores
    filled_share: float
    moves: tuple[Count, Count] = (0, 0)

    def payload(self) -> Payload:
        yield from (("results", array) for array in msgspec.structs.astuple(self.scores))
        yield from _kinds(self.sent)


class Act(Tagged, frozen=True):
    """Asks an actor to play and learn a round of a Gymnasium task."""

    round: Count
    weights: Arrays

    def payload(self) -> Payload:
        return _kinds(self.weights)


class Acted(Account, frozen=True, kw_only=True):
    returns: np.ndarray
    moves: np.ndarray  # [2, sub-spaces]

    def payload(self) -> Payload:
        yield from _kinds(self.sent)
        yield from (("results", self.returns), ("results", self.moves))


class ListCheckpoints(Tagged, frozen=True):
    pass


class SavedRounds(Tagged, frozen=True):
    rounds: list[Count]


class Save(Tagged, frozen=True):
    rounds: Count
    keep: list[Count]


class Restore(Tagged, frozen=True):
    rounds: Count


class Ready(Tagged, frozen=True):
    pass


class Done(Tagged, frozen=True):
    """A worker's result, which only its study can read."""

    content: bytes


class Failed(Tagged, frozen=True):
    reason: str
    lost: bool  # whether starting again may be all that it takes


class Goodbye(Tagged, frozen=True):
    pass


Message = (
    Hello | Assign | AskBackground | SharedBackground | Begin | Begun | Post | Posted | Settle
    | Outcomes | Results | Act | Acted | ListCheckpoints | SavedRounds | Save | Restore | Ready
    | Done | Failed | Goodbye
)  # fmt: skip
