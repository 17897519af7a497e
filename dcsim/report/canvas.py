"""The figures' common look, and their files."""

import io
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dcsim.text import printable

INK, GREY, PALE, BLUE, ORANGE = "#1c2430", "#6b7480", "#dfe3e8", "#1763b5", "#c8571b"
WIDTH_IN = 9.5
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
