"""One numbering of the sites, and one of the GPU models, for all blocks and tables of an import."""

import re
from collections import Counter

import numpy as np

from trace_tools.errors import TraceError
from trace_tools.jobs.reading import Tasks
from trace_tools.machine import site_key
from trace_tools.tables.numerals import MISSING
from trace_tools.tables.options import NONE

MAX_SITES = 10_000
NO_SITE = set(MISSING) - {"na"}  # which can be North America


class SiteCodes:
    """Code 0 is the name "", of the tasks whose site is unknown."""

    def __init__(self) -> None:
        self._codes = {"": 0}
        self._tasks: Counter[str] = Counter()

    @property
    def respelled(self) -> dict[str, str]:
        """The commonest spelling, for each name that differs from it only in how it was typed."""
        usual: dict[str, str] = {}
        return {
            name: best
            for name in sorted(self._tasks, key=lambda name: (-self._tasks[name], name))
            if (best := usual.setdefault(site_key(name), name)) != name
        }

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each code, or nothing if no task has a site."""
        usual = self.respelled
        return tuple(usual.get(name, name) for name in self._codes) if self._tasks else ()

    def renumber(self, tasks: Tasks, table: str) -> None:
        """Put these codes in place of the block's own."""
        own, names = tasks.columns["site"], tasks.names["site"]
        codes = np.zeros(len(names), np.int32)
        for code, count in enumerate(np.bincount(own).tolist()):
            if count and (name := names[code]).lower() not in NO_SITE:
                codes[code] = self._codes.setdefault(name, len(self._codes))
                self._tasks[name] += count
        if len(self._tasks) > MAX_SITES:
            raise TraceError(
                f"{table} names more than {MAX_SITES:,} sites, such as {self.names[-1][:40]!r}: "
                f"pass --columns site=NAME with the right column, or site={NONE} for none"
            )
        tasks.columns["site"] = codes[own]


class ModelCodes:
    """Code 0 is "", of the tasks that run on any model."""

    def __init__(self) -> None:
        self._codes = {"": 0}

    @property
    def names(self) -> tuple[str, ...]:
        """The models of each code, or nothing if no task names one."""
        return tuple(self._codes) if len(self._codes) > 1 else ()

    def renumber(self, tasks: Tasks) -> None:
        own, names = tasks.columns["gpu_models"], tasks.names["gpu_models"]
        codes = np.zeros(len(names), np.int32)
        for code in np.unique(own).tolist():
            models = dict.fromkeys(map(str.strip, re.split("[|,;]", names[code])))
            joined = "|".join(model for model in models if model.lower() not in (*MISSING, "any"))
            codes[code] = self._codes.setdefault(joined, len(self._codes))
        tasks.columns["gpu_models"] = codes[own]
