"""Whatever bytes arrive, they become a valid message or one clear error."""

from typing import get_args

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcsim.errors import RunError
from dcsim.model.accounting import TALLY
from dcsim.model.mailbox import Mailbox
from dcsim.model.records import JOB, REPORT
from dcsim.model.simulator import Simulator
from dcsim.runtime.messages import Message, Post
from dcsim.runtime.wire import transport
from dcsim.runtime.wire.codec import DTYPES, decode, encode
from tests.launching import free_address, wait_for
from tests.worlds import held_out, scenario

VALID = encode(Post(np.ones(2, JOB).tobytes(), np.ones(3, REPORT).tobytes(), 5, 0, 1))
plain = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3)
    ),
)
arrays = st.tuples(
    st.sampled_from([*DTYPES, "O", "<U9"]),
    st.lists(st.sampled_from([0, 1, 2, -1, 2**40, 2**63]), max_size=5),
    st.sampled_from([0, 3, 8, 56]).map(bytes),
)
values = plain | arrays | st.dictionaries(st.just("weights/a"), arrays)
well_formed = st.sampled_from(get_args(Message)).flatmap(
    lambda kind: st.fixed_dictionaries(
        {"type": st.sampled_from([kind.__name__, "import"])}
        | dict.fromkeys(kind.__struct_fields__, values)
    ).map(msgspec.msgpack.encode)
)
mutated = st.tuples(st.integers(0, len(VALID)), st.integers(0, 3), st.binary(max_size=3)).map(
    lambda change: VALID[: change[0]] + change[2] + VALID[change[0] + change[1] :]
)


@settings(max_examples=1000)
@given(st.binary() | mutated | well_formed)
def test_any_bytes_give_a_message_within_the_protocol_or_one_error(data):
    try:
        message = decode(data, Message, "site 3")
    except RunError as error:
        reason = str(error)
    else:
        assert type(message) in get_args(Message)
        assert sum(a.nbytes for _, a in message.payload() if a is not None) <= len(data)
        return
    assert reason.startswith("site 3 sent a malformed message: ")


OFFER = {"config": "", "span_s": [0, 1], "machine_ids": ["a"], "cores": [1], "own": True}
OFFER |= {"trace_digest": ""}
SCORES = {"tallies": np.zeros((1, 1), TALLY)}
SOUND = {
    "Hello": {"site": 0, "offer": OFFER},
    "AskBackground": {"purpose": 2},
    "SharedBackground": {},
    "Begin": {"episodes": [[0, 2, 0]], "round": 0, "background": None, "weights": {}},
    "Settle": {"offloads": b"", "reports": b""},
    "Post": {"offloads": b"", "reports": b"", "until": 1, "first": 0, "end": 1},
    "Posted": {"offloads": [b""], "reports": b"", "due": 1, "listens": 1},
    "Outcomes": {"jobs": np.ones(1, JOB)},
    "Results": {"scores": SCORES, "filled_share": 0.0, "seconds": {}},
    "Save": {"rounds": 1, "keep": [0]},
    "Restore": {"rounds": 1},
}
UNSOUND = {
    ("Hello", "site"): [-1, "0"],
    ("Hello", "offer"): [
        OFFER | change
        for change in (
            {"span_s": [-1, 1]},
            {"machine_ids": []},
            {"cores": [0.5]},
            {"cores": [4097]},
            {"trace": "a.parquet"},
        )
    ],
    ("AskBackground", "purpose"): [-1, 3],
    ("SharedBackground", "spare"): [np.ones((1, 1)), np.ones(1, np.float32)],
    ("SharedBackground", "demand"): [np.ones((1, 1), np.float32), np.ones(1)],
    ("Begin", "episodes"): [[], [[0, 2, 0]] * 2049, [[-1, 2, 0]], [[0, 3, 0]], [[0, 2, -1]]],
    ("Begin", "round"): [-1],
    ("Begin", "checkpoints"): ["elsewhere"],
    ("Settle", "offloads"): [np.ones(1, JOB), None],
    ("Settle", "reports"): ["text"],
    ("Post", "first"): [-1],
    ("Post", "until"): [2**63 - 1],
    ("Posted", "offloads"): [b"", [None]],
    ("Outcomes", "jobs"): [np.ones(1), None, ("job", [-1], b""), ("job", b"\0", b"")],
    ("Results", "scores"): [
        SCORES | {name: np.ones((1, 1))}
        for name in ("tallies", "flows", "blocks", "log", "jobs", "other")
    ],
    ("Results", "updates"): [-1],
    ("Results", "moves"): [[0, -1], [0]],
    ("Save", "rounds"): [-1, "../1"],
    ("Save", "keep"): [[-1]],
    ("Restore", "rounds"): [-1, "*"],
}


@pytest.mark.parametrize(("kind", "field"), UNSOUND)
def test_a_field_out_of_its_range_or_shape_is_refused(kind, field):
    sound = {"type": kind} | SOUND[kind]
    assert type(decode(encode(sound), Message)).__name__ == kind
    for value in UNSOUND[kind, field]:
        with pytest.raises(RunError, match="malformed"):
            decode(encode(sound | {field: value}), Message)


def mailbox():
    simulator = Simulator(scenario("regions"), site=0)
    return Mailbox(simulator.start(held_out(1)), simulator.arrivals.extremes)


@given(st.sampled_from(["episode", "origin", "destination", "tick"]), st.sampled_from([-1, 5000]))
def test_a_job_that_points_outside_the_batch_is_refused(field, value):
    jobs = np.zeros(1, JOB)
    jobs[field] = value
    with pytest.raises(RunError, match="not part of this batch"):
        mailbox().deliver(jobs.tobytes(), b"")


def test_mail_that_is_cut_short_is_refused():
    with pytest.raises(RunError, match="cut short"):
        mailbox().deliver(b"", np.zeros(1, REPORT).tobytes()[:-1])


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
