"""What each message may hold. Messages from another host are checked against this before use."""

from typing import Annotated, Any

import msgspec
import numpy as np

from dcsim.errors import RunError
from dcsim.model.accounting import TALLY
from dcsim.model.records import JOB, REPORT, TICK
from dcsim.runtime.messages import Message

PROTOCOL_VERSION = 2

Count = Annotated[int, msgspec.Meta(ge=0)]
Purpose = Annotated[int, msgspec.Meta(ge=0, le=2)]
Episodes = Annotated[
    list[tuple[Count, Purpose, Count]], msgspec.Meta(min_length=1, max_length=2048)
]
Span = tuple[Count, Count]

ANY = None  # the learners' arrays, whose sizes are checked by those who read them
MAIL = {"offloads": (JOB, 1), "reports": (REPORT, 1)}
BACKGROUND = {"reports/spare": (np.dtype(np.float32), 2), "reports/demand": (np.dtype(float), 2)}
OUTCOMES = {"outcomes": (JOB, 1)}
RESULTS = {
    "results/tallies": (TALLY, 2),
    "results/blocks": (TALLY, 2),
    "results/flows": (np.dtype(np.int64), 2),
    "results/log": (TICK, 3),
    "results/jobs": (JOB, 1),
    **dict.fromkeys(("weights", "transitions", "q_values"), ANY),
}
OFFER = {
    "config": str,
    "span_s": Span,
    "machine_ids": Annotated[list[str], msgspec.Meta(min_length=1)],
    "cores": list[Annotated[float, msgspec.Meta(ge=1, le=4096)]] | None,
    "own": bool,
    "trace_digest": str,
}
PLAN = {"policy": str, "episodes": Count, "trains": bool, "keeps_log": bool}

# Each subject's values, those with a default last, and its arrays' types and dimensions.
SUBJECTS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "hello": ({"protocol": int, "site": Count, "offer": (dict[str, Any], None)}, {}),
    "plan": (PLAN | {"scenario": dict[str, Any], "policy_content": dict[str, str]}, {}),
    "report": ({"purpose": Purpose}, {}),
    "background": ({}, BACKGROUND),
    "begin": ({"episodes": Episodes, "round": Count | None}, BACKGROUND | {"weights": ANY}),
    "window": ({}, MAIL),
    "mail": ({}, MAIL),
    "settle": ({}, MAIL),
    "outcomes": ({}, OUTCOMES),
    "finish": ({}, OUTCOMES),
    "results": (
        {
            "filled_share": float,
            "seconds": dict[str, float],
            "loss": (float | None, None),
            "updates": (Count, 0),
            "moves": (tuple[Count, Count], (0, 0)),
        },
        RESULTS,
    ),
    "list": ({}, {}),
    "saved": ({"rounds": list[Count]}, {}),
    "save": ({"rounds": Count, "keep": list[Count]}, {}),
    "restore": ({"rounds": Count}, {}),
    "ready": ({}, {}),
    "failed": ({"reason": str, "lost": bool}, {}),
    "goodbye": ({}, {}),
}


def _struct(name: str, fields: dict[str, Any]) -> type:
    spelt: list[Any] = [
        (key, *kind) if isinstance(kind, tuple) else (key, kind) for key, kind in fields.items()
    ]
    return msgspec.defstruct(name, spelt, forbid_unknown_fields=True)


_VALUES = {subject: _struct(subject, values) for subject, (values, _) in SUBJECTS.items()}
_VALUES["offer"] = _struct("offer", OFFER)


def check_offer(offer: object) -> None:
    msgspec.convert(offer, _VALUES["offer"])


def check(message: Message, sender: str) -> None:
    try:
        if message.subject not in SUBJECTS:
            raise ValueError(f"unknown subject {message.subject[:40]!r}")
        msgspec.convert(message.values, _VALUES[message.subject])
        if "offer" in message.values:
            check_offer(message.values["offer"])
        allowed = SUBJECTS[message.subject][1]
        for name, array in message.arrays.items():
            expected = allowed.get(name, allowed.get(name.partition("/")[0], "nothing"))
            if expected is not ANY and expected != (array.dtype, array.ndim):
                raise ValueError(f"unexpected array {name[:40]!r}")
    except (msgspec.ValidationError, ValueError) as error:
        raise RunError(f"{sender} sent a malformed message: {error}") from None
