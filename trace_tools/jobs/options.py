"""What a user can say about a table of jobs. Each option settles one ambiguity."""

from collections.abc import Sequence
from dataclasses import dataclass

from trace_tools.errors import TraceError
from trace_tools.tables.options import NONE, SizeOptions, check_choice
from trace_tools.tables.units import TIME

ROLES = (
    *("arrival", "start", "wait", "end", "duration", "estimate", "deadline", "due_in"),
    *("cpu", "memory", "gpus", "gpu_share", "gpu_models", "instances", "gang", "priority"),
    *("site", "id"),
)


@dataclass(frozen=True)
class JobOptions(SizeOptions):
    """`priorities` names the classes from the lowest up."""

    roles = ROLES

    duration_unit: str | None = None
    priorities: Sequence[str] = ()
    requests_only: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("duration unit", self.duration_unit, TIME.known)
        if NONE not in (self.columns.get("end", NONE), self.columns.get("duration", NONE)):
            raise TraceError("--columns names both end and duration: give one of them")
