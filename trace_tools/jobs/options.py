"""What a user can say about a table of jobs. Each option settles one ambiguity."""

from dataclasses import dataclass

from trace_tools import layouts
from trace_tools.errors import TraceError
from trace_tools.tables.options import NONE, TIME_UNITS, TableOptions, check_choice

ROLES = ("arrival", "start", "end", "duration", "cpu", "instances", "priority", "site")
FORMATS = layouts.formats("jobs")
CPU_UNITS = {"cores": 1, "percent": 100, "millicores": 1_000}  # unit → how many make a core
DURATION_UNITS = tuple(unit for unit, (_, _, at_1970) in TIME_UNITS.items() if not at_1970)


@dataclass(frozen=True)
class JobOptions(TableOptions):
    roles = ROLES
    cpu_units = CPU_UNITS
    formats = FORMATS

    duration_unit: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("duration unit", self.duration_unit, DURATION_UNITS)
        if NONE not in (self.columns.get("end", NONE), self.columns.get("duration", NONE)):
            raise TraceError("--columns names both end and duration: give one of them")
