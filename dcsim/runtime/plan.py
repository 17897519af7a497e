"""What a run is to do, and the combiner's line to its sites. Every process gets the same plan."""

from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from dcsim.errors import RunError
from dcsim.learners.table import AnyPolicy
from dcsim.runtime.events import Emit, Progressed, Traffic
from dcsim.runtime.messages import Message

PROGRESS_EVERY_S = 0.1

Handle = Callable[[Message], Message]  # a site's answer to each message
Ask = Callable[[list[Message]], list[Message]]  # one message to each site, one reply from each
# Where sites work while the combiner does, it can send messages ahead. Each `Ask` then returns the
# oldest replies, and one with no messages only waits for those.
SendAhead = Callable[[list[Message]], None]
Reply = TypeVar("Reply")


class Limits(BaseModel):
    """The limits under which a run is supervised. None has a bearing on its result."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    checkpoint_every_s: float = Field(15, ge=0)
    silence_s: float = Field(30, gt=0)  # without even a heartbeat: the process or its link is gone
    stall_s: float = Field(600, gt=0)  # on one message, and 20 times any before it: it hangs
    restarts: int = Field(5, ge=0)


class Hub:
    def __init__(
        self, sites: int, ask: Ask, emit: Emit, episodes: int, ahead: SendAhead | None = None
    ) -> None:
        self.sites, self._ask, self.emit, self._ahead = sites, ask, emit, ahead
        self.overlaps = ahead is not None
        self.traffic = Traffic()
        self.episodes_done, self.episodes_planned = 0, episodes
        self._next_progress = 0.0

    def ask(
        self, messages: Sequence[Message], reply: type[Reply], counted: bool = True
    ) -> list[Reply]:
        """Send each site its message, and return their replies in the order of the sites."""
        replies: list[Any] = self._ask(sent := list(messages))
        for site, each in enumerate(replies):
            if type(each) is not reply:
                raise RunError(
                    f"site {site} sent {type(each).__name__} in place of {reply.__name__}"
                )
        if counted:
            self.traffic.count(sent + replies)
        return replies

    def send_ahead(self, messages: list[Message]) -> None:
        assert self._ahead
        self._ahead(messages)
        self.traffic.count(messages)

    def show_progress(self, under_way: float = 0) -> None:
        if monotonic() >= self._next_progress:
            self._next_progress = monotonic() + PROGRESS_EVERY_S
            self.emit(Progressed(self.episodes_done + under_way, self.episodes_planned))


class Plan(BaseModel):
    """Train the policy if it has yet to learn, and evaluate it. Each task has a subclass."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="constants")

    policy: AnyPolicy
    episodes: int = 1  # to evaluate
    keeps_log: bool = False  # whether the results have every tick and every job
    checkpoints: str | None = None  # the folder
    limits: Limits = Limits()

    @property
    def site_names(self) -> list[str]:
        raise NotImplementedError

    @property
    def has_sites(self) -> bool:
        """Whether there is anything to spread over processes."""
        return True

    def site(self, number: int) -> Handle:
        raise NotImplementedError

    def conduct(self, ask: Ask, emit: Emit, ahead: SendAhead | None = None) -> None:
        """Be the combiner from start to end, and emit the results as they come."""
        raise NotImplementedError

    def compile(self) -> None:
        """Put compiled code on disk that each of its processes will need."""

    def run_alone(self, emit: Emit) -> bool:
        """Carry it all out with no messages, or return False if that would change the result."""
        return False

    def gains_from_processes(self) -> bool:
        return True

    def needed_bytes(self) -> dict[str, float]:
        return {}

    def bundle(self, sites: Sequence[int]) -> dict[str, bytes]:
        """Return the files that these sites need on a host that shares no file system."""
        return {}

    def unbundled(self, files: dict[str, bytes], folder: str) -> "Plan":
        return self
