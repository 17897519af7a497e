"""What processes say to each other, and how it becomes bytes. Nothing here is pickled."""

from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec
import numpy as np

from dcsim.errors import RunError
from dcsim.model.accounting import TALLY
from dcsim.model.records import JOB, JOB_VIEW, REPORT, SITE_VIEW, TICK

DTYPES = {name: np.dtype(name) for name in ("<f4", "<f8", "<i4", "<i8", "u1")} | {
    "job": JOB,
    "job_view": JOB_VIEW,
    "report": REPORT,
    "site_view": SITE_VIEW,
    "tally": TALLY,
    "tick": TICK,
}
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}


@dataclass(frozen=True, slots=True)
class Message:
    subject: str
    values: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)  # named "kind" or "kind/name"


@dataclass
class Traffic:
    """Counts messages, and the bytes of their arrays by kind."""

    messages: int = 0
    bytes_sent: dict[str, int] = field(default_factory=dict)

    def count(self, messages: list[Message]) -> None:
        self.messages += len(messages)
        for message in messages:
            for name, array in message.arrays.items():
                kind = name.partition("/")[0]
                self.bytes_sent[kind] = self.bytes_sent.get(kind, 0) + array.nbytes


Shape = Annotated[
    list[Annotated[int, msgspec.Meta(ge=0)]], msgspec.Meta(min_length=1, max_length=4)
]
Wire = tuple[str, dict[str, Any], dict[str, tuple[str, Shape, bytearray]]]
_decoder = msgspec.msgpack.Decoder(Wire)


def encode(message: Message) -> bytes:
    arrays = {
        name: (DTYPE_NAMES[array.dtype], array.shape, array.tobytes())
        for name, array in message.arrays.items()
    }
    return msgspec.msgpack.encode((message.subject, message.values, arrays))


def decode(data: bytes, sender: str = "a peer") -> Message:
    try:
        subject, values, arrays = _decoder.decode(data)
        return Message(
            subject,
            values,
            {
                name: np.frombuffer(content, DTYPES[dtype]).reshape(shape)
                for name, (dtype, shape, content) in arrays.items()
            },
        )
    except (msgspec.DecodeError, KeyError, ValueError, RecursionError, OverflowError) as error:
        raise RunError(f"{sender} sent a malformed message: {str(error)[:200]}") from None
