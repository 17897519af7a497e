"""Whatever bytes arrive, they become a valid message or one clear error."""

import msgspec
import numpy as np
import pytest
from dcsim.runtime.protocol import SUBJECTS, check
from hypothesis import given, settings
from hypothesis import strategies as st

from dcsim.errors import RunError
from dcsim.model.mail import Mail
from dcsim.model.records import JOB, REPORT
from dcsim.model.simulator import Simulator
from dcsim.runtime.messages import Message
from dcsim.runtime.wire import transport
from dcsim.runtime.wire.codec import DTYPES, decode, encode
from tests.launching import free_address, wait_for
from tests.worlds import held_out, scenario

VALID = encode(Message("mail", arrays={"offloads": np.ones(2, JOB), "reports": np.ones(3, REPORT)}))
plain = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3)
    ),
)
names = st.sampled_from(
    ["offloads", "reports", "outcomes", "weights/a", "rounds", "site", "reason"]
)
arrays = st.tuples(
    st.sampled_from([*DTYPES, "O", "<U9"]),
    st.lists(st.sampled_from([0, 1, 2, -1, 2**40, 2**63]), max_size=5),
    st.sampled_from([0, 3, 8, 56]).map(bytes),
)
well_formed = st.tuples(
    st.sampled_from([*SUBJECTS, "import"]),
    st.dictionaries(names, plain, max_size=2),
    st.dictionaries(names, arrays, max_size=2),
).map(msgspec.msgpack.encode)
mutated = st.tuples(st.integers(0, len(VALID)), st.integers(0, 3), st.binary(max_size=3)).map(
    lambda change: VALID[: change[0]] + change[2] + VALID[change[0] + change[1] :]
)


@settings(max_examples=1000)
@given(st.binary() | mutated | well_formed)
def test_any_bytes_give_a_message_within_the_protocol_or_one_error(data):
    try:
        message = decode(data, "site 3")
        check(message, "site 3")
    except RunError as error:
        reason = str(error)
    else:
        assert message.subject in SUBJECTS
        assert sum(array.nbytes for array in message.arrays.values()) <= len(data)
        assert message.arrays.get("offloads", np.ones(0, JOB)).dtype == JOB
        return
    assert reason.startswith("site 3 sent a malformed message: ")


@given(st.sampled_from(["episode", "origin", "destination", "tick"]), st.sampled_from([-1, 5000]))
def test_a_job_that_points_outside_the_batch_is_refused(field, value):
    batch, jobs = Simulator(scenario("regions"), site=0).start(held_out(1)), np.zeros(1, JOB)
    jobs[field] = value
    with pytest.raises(RunError, match="not part of this batch"):
        batch.deliver(Mail(jobs, np.zeros(0, REPORT)))


@settings(max_examples=4)
@given(st.integers(2000, 100_000))
def test_an_oversized_message_is_neither_sent_nor_received(size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(transport, "MAX_MESSAGE_BYTES", 500)
        hub, site, _ = transport.new_keys(2)
        address = f"tcp://{free_address()}"
        with (
            transport.open_line(address, hub, True) as near,
            transport.open_line(address, site, False) as far,
        ):
            with pytest.raises(RunError, match="over the limit of 500"):
                far.send(transport.HUB, bytes(size))
            far.send(transport.HUB, b"small")
            assert wait_for(near.receive, "the small message").data == b"small"
            patch.setattr(transport, "MAX_MESSAGE_BYTES", size)  # a peer that keeps no limit
            far.send(transport.HUB, bytes(size))
            assert near.receive() is None
