"""Alibaba's tables, and how each is recognised."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from trace_tools.tables.shape import Shape, words


@dataclass(frozen=True)
class Layout:
    """A table with a header is known by `telltale`, a pattern over its sorted column names.

    One without is known by `kinds`, a pattern over `Shape.kinds`. `columns` are the positions of
    machine, time and CPU in it; tables that hold no machine usage have none. `job_columns` are
    the positions of a job table's roles.
    """

    name: str
    telltale: str | None = None
    kinds: str | None = None
    columns: tuple[int, int, int] | None = None
    job_columns: Mapping[str, int] | None = None
    time_unit: str = "s"
    cpu_unit: str = "percent"


LAYOUTS = (
    Layout("2018 container_usage", telltale="containerid", kinds="ttn{2}[n-]{7}"),
    Layout("2018 container_meta", kinds="ttntt[n-]{3}"),
    Layout("2018 machine_meta", telltale="failuredomain1|disasterlevel1", kinds="tn[nt]{2}nnt"),
    Layout(
        "2018 batch_task",
        telltale="plancpu",
        kinds="tntntnn[n-]{2}",
        job_columns={"arrival": 5, "end": 6, "cpu": 7, "instances": 1},
    ),
    Layout("2018 batch_instance", telltale="totalseqno", kinds="tttntnnt[n-]{6}"),
    Layout(
        "2017 batch_task",
        telltale="taskcreatetime",
        kinds="n{5}t[n-]{2}",
        job_columns={"arrival": 0, "end": 1, "cpu": 6, "instances": 4},
    ),
    Layout(
        "2018 machine_usage",
        telltale="cpuutilp(er|re)cent",
        kinds="t[nd]n[n-]{6}",
        columns=(0, 1, 2),
    ),
    Layout(
        "2021 or 2022 node table",
        telltale=r"\bnodecpuusage\b|\bcpuutilization\b.* nodeid\b",
        time_unit="ms",
        cpu_unit="fraction",
        columns=(1, 0, 2),
    ),
)


def recognise(shape: Shape) -> tuple[Layout, int] | None:
    """Return the table's layout, and the number of index columns that were put before it."""
    if shape.header:
        names = " ".join(sorted("".join(words(name)) for name in shape.header))
        known = (one for one in LAYOUTS if one.telltale and re.search(one.telltale, names))
        return next(((layout, 0) for layout in known), None)
    for shift in (0, 1) if _counts_rows(shape) else (0,):
        for layout in LAYOUTS:
            if layout.kinds and re.fullmatch(f"{layout.kinds}-*", shape.kinds[shift:]):
                return layout, shift
    return None


def _counts_rows(shape: Shape) -> bool:
    cells = shape.cells(0)
    return all(map(str.isdigit, cells)) and len(set(cells)) == len(cells)
