"""What a user can say about a table of CPU samples. Each option settles one ambiguity."""

from trace_tools.tables.options import TableOptions

ROLES = ("machine", "time", "cpu")
FILE_NAME = "@file"  # as the machine's column: the whole table is one machine, named by its file
CPU_UNITS = {"percent": 1, "fraction": 100}


class ReadOptions(TableOptions):
    roles = (*ROLES, "site")
    cpu_units = CPU_UNITS
