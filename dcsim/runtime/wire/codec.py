"""How structs with arrays become bytes: MessagePack, with raw arrays. Nothing here is pickled."""

from functools import cache
from typing import Any

import msgspec
import numpy as np

from dcsim.errors import RunError
from dcsim.model.accounting import TALLY
from dcsim.model.records import JOB, JOB_VIEW, REPORT, SITE_VIEW, TICK

NUMBERS = ("?", "<f2", "<f4", "<f8", *(f"<{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)))
DTYPES = {name: np.dtype(name) for name in NUMBERS} | {
    "job": JOB,
    "job_view": JOB_VIEW,
    "report": REPORT,
    "site_view": SITE_VIEW,
    "tally": TALLY,
    "tick": TICK,
}
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}


def _from_array(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return DTYPE_NAMES[value.dtype], value.shape, value.tobytes()


def _to_array(kind: type, value: Any) -> np.ndarray:
    name, shape, content = value
    is_shape = isinstance(shape, list) and min(shape, default=0) >= 0
    if not (is_shape and isinstance(content, bytes) and name in DTYPES):
        raise ValueError("it holds something that is no array")
    return np.frombuffer(bytearray(content), DTYPES[name]).reshape(shape)


encode = msgspec.msgpack.Encoder(enc_hook=_from_array).encode


@cache
def _decoder(kind: Any) -> msgspec.msgpack.Decoder:
    return msgspec.msgpack.Decoder(kind, dec_hook=_to_array)


def decode(data: bytes, kind: Any, sender: str = "a peer") -> Any:
    try:
        return _decoder(kind).decode(data)
    except (msgspec.DecodeError, ValueError, RecursionError, OverflowError) as error:
        raise RunError(f"{sender} sent a malformed message: {str(error)[:200]}") from None
