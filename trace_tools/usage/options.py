"""What a user can say about a table of CPU samples. Each option settles one ambiguity."""

from trace_tools import layouts
from trace_tools.errors import TraceError
from trace_tools.tables.options import TableOptions

ROLES = ("machine", "time", "cpu")
FILE_NAME = "@file"  # as the machine's column: the whole table is one machine, named by its file
HEADER = "@header"  # as the machine's column: each column is a machine, named by the header
FORMATS = layouts.formats("usage")
CPU_UNITS = {"percent": 1, "fraction": 100}


class ReadOptions(TableOptions):
    roles = (*ROLES, "site", "cores")
    cpu_units = CPU_UNITS
    formats = FORMATS

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.columns.get("machine") == HEADER and self.columns.keys() - {"machine", "time"}:
            raise TraceError(f"with machine={HEADER}, --columns can name only the time beside it")
