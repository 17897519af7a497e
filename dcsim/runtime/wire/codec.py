"""How structs with arrays become bytes: MessagePack, with raw arrays. Nothing here is pickled."""

from functools import cache
from typing import Any

import msgspec
import numpy as np

from dcsim.errors import RunError
from dcsim.model.accounting import TALLY
from dcsim.model.cluster import records as cluster
from dcsim.model.cluster.sums import CLUSTER_TALLY, as_queue_tallies
from dcsim.model.records import JOB, JOB_VIEW, REPORT, SITE_VIEW, TICK

NUMBERS = ("?", "<f2", "<f4", "<f8", *(f"<{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)))
DTYPES = {name: np.dtype(name) for name in NUMBERS} | {
    "job": JOB,
    "job_view": JOB_VIEW,
    "report": REPORT,
    "site_view": SITE_VIEW,
    "tally": TALLY,
    "tick": TICK,
    "cluster_job": cluster.CLUSTER_JOB,
    "cluster_job_view": cluster.CLUSTER_JOB_VIEW,
    "cluster_report": cluster.CLUSTER_REPORT,
    "cluster_site_view": cluster.CLUSTER_SITE_VIEW,
    "cluster_tally": CLUSTER_TALLY,
    "cluster_tick": cluster.CLUSTER_TICK,
}
WITH_WAITS = "queue_tally"  # which is a cluster's tally, and a table of waits for each
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}


def _from_array(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if value.dtype.hasobject:
        numbers = value[list(CLUSTER_TALLY.names or ())].astype(CLUSTER_TALLY)
        return WITH_WAITS, numbers, list(value["waits"].ravel())
    return DTYPE_NAMES[value.dtype], value.shape, value.tobytes()


def _to_array(kind: type, value: Any) -> np.ndarray:
    name, shape, content = value
    if name == WITH_WAITS:
        return _with_waits(_to_array(kind, shape), [_to_array(kind, each) for each in content])
    is_shape = isinstance(shape, list) and min(shape, default=0) >= 0
    if not (is_shape and isinstance(content, bytes) and name in DTYPES):
        raise ValueError("it holds something that is no array")
    return np.frombuffer(bytearray(content), DTYPES[name]).reshape(shape)


def _with_waits(numbers: np.ndarray, waits: list[np.ndarray]) -> np.ndarray:
    tables = all(each.dtype == np.int64 and each.shape[:-1] == (2,) for each in waits)
    if not (tables and numbers.dtype == CLUSTER_TALLY and numbers.size == len(waits)):
        raise ValueError("it holds tallies without their waits")
    tallies = as_queue_tallies(numbers)
    for place, each in zip(np.ndindex(numbers.shape), waits, strict=True):
        tallies["waits"][place] = each
    return tallies


encode = msgspec.msgpack.Encoder(enc_hook=_from_array).encode


@cache
def _decoder(kind: Any) -> msgspec.msgpack.Decoder:
    return msgspec.msgpack.Decoder(kind, dec_hook=_to_array)


def decode(data: bytes, kind: Any, sender: str = "a peer") -> Any:
    try:
        return _decoder(kind).decode(data)
    except (msgspec.DecodeError, ValueError, RecursionError, OverflowError) as error:
        raise RunError(f"{sender} sent a malformed message: {str(error)[:200]}") from None
