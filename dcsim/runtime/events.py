"""What a run tells whoever started it."""

from collections.abc import Callable

import msgspec

from dcsim.learners.protocol import RoundRecord
from dcsim.policies.weights import Arrays
from dcsim.runtime.messages import Failed, Message, Scores


class _Event(msgspec.Struct, tag=True):
    pass


class Progressed(_Event):
    done: float
    total: float


class Resumed(_Event):
    episodes: int


class RoundDone(_Event):
    record: RoundRecord


class TrainingDone(_Event):
    rounds: list[RoundRecord]
    weights: Arrays


class BatchDone(_Event):
    """Some of the episodes that are evaluated."""

    scores: Scores
    filled_share: float = 0
    simulating_s: float = 0


class Traffic(_Event):
    """Counts messages, and the bytes of their arrays by kind."""

    messages: int = 0
    bytes_sent: dict[str, int] = {}

    def count(self, messages: list[Message]) -> None:
        self.messages += len(messages)
        for message in messages:
            for kind, array in message.payload():
                if array is not None:
                    self.bytes_sent[kind] = self.bytes_sent.get(kind, 0) + array.nbytes


class Finished(_Event):
    pass


Event = Progressed | Resumed | RoundDone | TrainingDone | BatchDone | Traffic
FromProcess = Event | Failed | Finished
Emit = Callable[[Event], None]
