"""What a user can say about a table of CPU samples. Each option settles one ambiguity."""

from collections.abc import Sequence
from dataclasses import dataclass

from trace_tools.errors import TraceError
from trace_tools.tables.options import HEADER, TableOptions
from trace_tools.tables.units import USAGE


@dataclass(frozen=True)
class ReadOptions(TableOptions):
    """`average` names columns whose rows are parts of one machine, such as its processors."""

    roles = ("machine", "time", "cpu", "idle", "end", "duration", "memory", "site", "cores")
    cpu_units = tuple(USAGE.known)

    average: Sequence[str] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        wide = self.columns.get("machine") == HEADER
        if wide and self.columns.keys() - {"machine", "time", "end"}:
            raise TraceError(f"with machine={HEADER}, --columns can name only the time beside it")
