"""Alibaba's tables, and how each is recognised."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from trace_tools.tables.shape import Shape

Content = Literal["usage", "jobs"]


@dataclass(frozen=True)
class Layout:
    """A table with a header is known by `telltale`, a pattern over its sorted column names.

    One without is known by `kinds`, a pattern over `Shape.kinds`, and by a first column of times
    on the `grid` and a second of ids. `columns` has the position of each role, if the table `holds`
    something to import.
    `files` is a pattern for the names of its files, where they are not called like the `table`.
    """

    years: tuple[int, ...]
    table: str
    telltale: str | None = None
    kinds: str | None = None
    files: str | None = None
    holds: Content | None = None
    columns: Mapping[str, int] = field(default_factory=dict)
    grid: int | None = None
    time_unit: str = "s"
    cpu_unit: str = "percent"

    @property
    def name(self) -> str:
        return f"{' or '.join(map(str, self.years))} {self.table}"

    @property
    def formats(self) -> list[str]:
        return [f"alibaba-{year}" for year in self.years]


LAYOUTS = (
    Layout((2017,), "container_event", telltale="cpuidofallocated", kinds="ntn{5}t-"),
    Layout((2018,), "container_usage", telltale="containerid", kinds="ttn{2}[n-]{7}"),
    Layout((2018,), "container_meta", kinds="ttntt[n-]{3}"),
    Layout((2018,), "machine_meta", "failuredomain1|disasterlevel1", kinds="tn[nt]{2}nnt"),
    Layout((2018,), "batch_instance", telltale="totalseqno", kinds="tttntnnt[n-]{6}"),
    Layout((2017,), "container_usage", telltale="onlineinstanceid", kinds="n{4}[n-]{8}", grid=300),
    Layout((2017,), "server_event", telltale="eventdetail", kinds="nnt[t-][n-]{3}"),
    Layout((2017,), "batch_instance", telltale="totalsequence", kinds="n{5}tnn[n-]{4}"),
    Layout(
        (2021, 2022),
        "microservices",
        telltale=r"\b(msinstanceid|msname)\b|\brpcid\b.* traceid\b",
        files=r"(ms(resource|metrics|rtqps|rtmcr)|(ms)?callgraph|mcrrt)(update)?",
    ),
    Layout(
        (2017,),
        "batch_task",
        telltale=r"taskcreatetime|\bplancpu\b.* taskid\b",
        kinds="n{5}t[n-]{2}",
        holds="jobs",
        columns={"arrival": 0, "end": 1, "cpu": 6, "instances": 4},
    ),
    Layout(
        (2018,),
        "batch_task",
        telltale="plancpu",
        kinds="tntntnn[n-]{2}",
        holds="jobs",
        columns={"arrival": 5, "end": 6, "cpu": 7, "instances": 1},
    ),
    Layout(
        (2018,),
        "machine_usage",
        telltale="cpuutilp(er|re)cent",
        kinds="t[nd]n[n-]{6}",
        holds="usage",
        columns={"machine": 0, "time": 1, "cpu": 2},
    ),
    Layout(
        (2017,),
        "server_usage",
        telltale="usedpercentofcpus",
        kinds="n{3}[n-]{5}",
        holds="usage",
        columns={"time": 0, "machine": 1, "cpu": 2},
        grid=300,
    ),
    Layout(
        (2021, 2022),
        "node",
        telltale=r"\bnodecpuusage\b|\bcpuutilization\b.* nodeid\b",
        kinds="ntn[n-]",
        files=r"node(metrics)?(update)?",
        holds="usage",
        columns={"time": 0, "machine": 1, "cpu": 2},
        grid=30_000,
        time_unit="ms",
        cpu_unit="fraction",
    ),
)


def formats(content: Content) -> dict[str, Layout]:
    """Return the layouts of this content, by the names that `--format` takes."""
    named = {name: one for one in LAYOUTS if one.holds == content for name in one.formats}
    return dict(sorted(named.items()))


def named_like(stem: str) -> list[Layout]:
    """Return the layouts whose official files have this name."""
    return [one for one in LAYOUTS if re.fullmatch(rf"(?i){one.files or one.table}(_\d+)?", stem)]


def recognise(shape: "Shape") -> Layout | None:
    if shape.header:
        names = " ".join(sorted(shape.plain_header))
        return next(
            (one for one in LAYOUTS if one.telltale and re.search(one.telltale, names)), None
        )
    return next((one for one in LAYOUTS if _index_columns(shape, one) is not None), None)


def positions(shape: "Shape", layout: Layout) -> dict[str, int]:
    """Return where the layout's roles are in a table without a header, as far as it has them."""
    shift = _index_columns(shape, layout)
    if shift is None:  # the user named the layout, and columns were added or dropped
        shift = int(shape.cells(0)[:3] in (["0", "1", "2"], ["1", "2", "3"]))
    return {role: at + shift for role, at in layout.columns.items() if at + shift < shape.width}


def _index_columns(shape: "Shape", layout: Layout) -> int | None:
    """Return the number of index columns before the layout's own, or None if it does not fit."""
    cells = shape.cells(0)
    counts_rows = all(map(str.isdigit, cells)) and len(set(cells)) == len(cells)
    for shift in (0, 1) if counts_rows else (0,):
        fits = layout.kinds and re.fullmatch(f"{layout.kinds}-*", shape.kinds[shift:])
        if fits and (layout.grid is None or _on_grid(shape, layout.grid, shift)):
            return shift
    return None


def _on_grid(shape: "Shape", grid: int, shift: int) -> bool:
    """Tell whether nearly all times are on the grid, and the ids are no machine's measurements."""
    times, ids = shape.cells(shift), shape.cells(shift + 1)
    on_grid = sum(int(time) % grid == 0 for time in times if re.fullmatch("[0-9]{1,19}", time))
    shared_times = len(set(times)) < len(times) or len(set(ids)) == 1
    numbered = shared_times and sum(map(str.isdigit, ids)) >= 0.9 * len(ids)
    return on_grid >= 0.9 * len(times) and (numbered or shape.kinds[shift + 1] == "t")
