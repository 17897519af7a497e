import numpy as np
import pytest

from dcsim.errors import RunError
from dcsim.model.records import JOB
from dcsim.runtime.events import Traffic
from dcsim.runtime.messages import Act, Message, SharedBackground
from dcsim.runtime.wire.codec import decode, encode


def test_arrays_survive_whatever_their_layout():
    grid = np.arange(12, dtype=np.float32).reshape(3, 4)
    arrays = {"a": grid.T, "b": grid[::2, 1:], "c": np.ones(2, JOB), "d": np.zeros((0, 3))}
    message = decode(encode(Act(3, arrays)), Message)
    assert (type(message), message.round) == (Act, 3)
    for name, array in arrays.items():
        np.testing.assert_array_equal(message.weights[name], array, strict=True)


def test_a_cut_message_is_refused():
    with pytest.raises(RunError, match="malformed"):
        decode(encode(Act(3, {"a": np.ones(9)}))[:-1], Message)


def test_traffic_is_counted_by_kind():
    traffic = Traffic()
    arrays = {"weights/a": np.ones(2), "weights/b": np.ones(3, np.float32)}
    traffic.count([Act(0, arrays), SharedBackground(demand=np.ones((1, 1)))] * 2)
    assert traffic == Traffic(4, {"weights": 56, "reports": 16})
