"""The figures' common look, and their files."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure

from dcsim.text import printable
from trace_tools.durations import is_dated

INK, GREY, PALE, BLUE, ORANGE = "#1c2430", "#6b7480", "#dfe3e8", "#1763b5", "#c8571b"
COLOURS = (BLUE, ORANGE, "#2a9168", "#8a56b0", "#d9a318", "#c73e7c", "#3fb0cf", GREY)
WIDTH_IN = 9.5
TIME_UNITS_S = {"days": 86_400, "hours": 3_600, "minutes": 60, "seconds": 1}
ROUND_TIMES = (  # for a logarithmic axis, from the most to the fewest
    "1 s,2 s,5 s,10 s,30 s,1 min,2 min,5 min,10 min,30 min,1 h,2 h,6 h,12 h,1 d,2 d,7 d,30 d,90 d",
    "1 s,10 s,1 min,10 min,1 h,6 h,1 d,7 d,30 d,365 d",
    "1 s,1 min,1 h,1 d,30 d,365 d",
)
SUFFIXES_S = {"s": 1, "min": 60, "h": 3_600, "d": 86_400}
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "text.color": INK,
    "text.parse_math": False,  # a $ in a policy's name is a $
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # fixed, as placing titles takes long
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "figure.constrained_layout.h_pad": 0.06,
    "figure.constrained_layout.w_pad": 0.08,
    "figure.labelsize": 9,
    "grid.color": PALE,
    "legend.frameon": False,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "savefig.dpi": 200,  # of what is drawn as a picture
    "svg.fonttype": "none",  # text stays text, in any script that the reader has a font for
    "svg.hashsalt": "dcsim",
    "pdf.fonttype": 42,  # publishers refuse Type 3
}


@contextmanager
def drawing() -> Iterator[None]:
    """Draw in the report's style, whatever the caller's, and leave the caller's as it was."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def label(name: str, width: int = 32) -> str:
    """Fit a policy's name into three lines. Both its ends are kept, as either may set it apart."""
    text, room = printable(name), 3 * width
    if len(text) > room:
        text = f"{text[:width]}…{text[1 - 2 * width :]}"
    return "\n".join(textwrap.wrap(text, width, break_on_hyphens=False))


def share(value: float, _position: float | None = None) -> str:
    return f"{round(100 * value, 6) + 0:g}%".replace("-", "−")


def number(value: float, _position: float | None = None) -> str:
    return f"{round(value, 9) + 0:,.9g}".replace("-", "−")


def line_style(place: int) -> dict[str, Any]:
    """Tell many curves apart. Earlier ones are wider, so that an equal one hides none."""
    lap, colour = divmod(place, len(COLOURS))
    dashes, width = ("-", "--", ":")[lap % 3], max(1.2, 2.2 - 0.3 * place)
    return {"color": COLOURS[colour], "linestyle": dashes, "linewidth": width}


def wait_ticks(first_s: float, last_s: float) -> dict[int, str]:
    """Return round times for a logarithmic axis, and their texts."""
    for times in ROUND_TIMES:
        words = map(str.split, times.split(","))
        every = {int(count) * SUFFIXES_S[unit]: f"{count} {unit}" for count, unit in words}
        ticks = {size: text for size, text in every.items() if first_s <= size <= last_s}
        if len(ticks) <= 8:
            break
    return ticks


def time_unit(length_s: float) -> str:
    return next((name for name, size in TIME_UNITS_S.items() if length_s > 3 * size), "seconds")


@dataclass(frozen=True)
class Clock:
    """An axis of time: dates where the run has them, and otherwise the time since its start."""

    first_s: float
    last_s: float

    def __call__(self, times_s: np.ndarray) -> np.ndarray:
        if is_dated(self.first_s):
            return np.asarray(date2num(times_s.astype("int64").astype("datetime64[s]")))
        return (times_s - self.first_s) / TIME_UNITS_S[time_unit(self.last_s - self.first_s)]

    def label(self, figure: Figure, plots: Sequence[Axes], since: str) -> None:
        dated = is_dated(self.first_s)
        for axes in plots if dated else ():
            axes.xaxis.set_major_locator(days := AutoDateLocator(minticks=3, maxticks=7))
            axes.xaxis.set_major_formatter(ConciseDateFormatter(days))
        unit = time_unit(self.last_s - self.first_s)
        figure.supxlabel("time, UTC" if dated else f"{unit} {since}")


def panels(count: int, height_in: float, most_columns: int = 4) -> tuple[Figure, list[Axes]]:
    """Return a figure with rows of about equal length, each `height_in` high."""
    rows = -(-count // most_columns)
    columns = -(-count // rows)
    figure = Figure((WIDTH_IN, 0.5 + rows * height_in), layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    return figure, [figure.add_subplot(grid[index]) for index in range(count)]


def figure_files(figure: Figure) -> dict[str, bytes]:
    """Return the figure's files by suffix. They hold no date, so a run always gives the same."""
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)  # or each file would lay it out and draw it twice
    files = {}
    for suffix, date_key in {"svg": "Date", "pdf": "CreationDate"}.items():
        figure.savefig(content := io.BytesIO(), format=suffix, metadata={date_key: None})
        files[suffix] = content.getvalue()
    return files
