"""What the rows of one table take from another, such as an instance's request from its task."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from trace_tools.errors import TraceError
from trace_tools.inputs import Inputs
from trace_tools.jobs.options import JobOptions
from trace_tools.jobs.roles import ROLES
from trace_tools.tables.layout import Join
from trace_tools.tables.plan import Plan, Report
from trace_tools.tables.rows import Rows


class Lookup:
    """The joined tables among `paths`, by key. It is false if there are none."""

    def __init__(self, join: Join, paths: Sequence[Path], options: JobOptions, asker: str) -> None:
        self._join, self.tables = join, list[str]()
        own = JobOptions(cpu_unit=options.cpu_unit, decimal=options.decimal)
        parts: list[list[np.ndarray]] = []
        with closing(Inputs(paths, "jobs", own, only=join.table).tables()) as tables:
            for table in tables:
                plan = Plan(table, own, {role: ROLES[role] for role in ("key", *join.roles)})
                for role in ("key", *join.roles):
                    if role not in plan.at:
                        raise plan.lacking(role, "")
                plan.read_key("key")
                for role in join.roles:
                    plan.read_number(role)
                parts += plan.read(lambda r: [r.keys["key"], *map(r.get, join.roles)], Report())
                self.tables.append(table.shape.name)
        if join.required and not parts:
            raise TraceError(
                f"{asker} has no requests, which are in {join.table.name}: give both files, or "
                "the folder that holds them"
            )
        if parts:
            keys, *values = map(np.concatenate, zip(*parts, strict=True))
            order = np.argsort(keys)
            self._keys, self._values = keys[order], [own[order] for own in values]

    def __bool__(self) -> bool:
        return bool(self.tables)

    def describe(self) -> str:
        return f"the {' and '.join(self._join.roles)} from {', '.join(self.tables[:3])}"

    def join(self, rows: Rows) -> None:
        places = np.searchsorted(self._keys, rows.keys["key"]).clip(max=len(self._keys) - 1)
        found = self._keys[places] == rows.keys["key"]
        if self._join.required:
            rows.reject(f"no row for it in {self._join.table.table}", ~found)
        for role, values in zip(self._join.roles, self._values, strict=True):
            joined = np.where(found, values[places], np.nan)
            if role == "arrival" and role in rows:  # which was the start, for want of one
                rows["start"], joined = rows[role], np.fmin(joined, rows[role])
            rows[role] = joined
