"""The figure of how long jobs wait."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.ticker import FixedLocator, NullLocator

from dcsim.report.blocks import Chart
from dcsim.report.canvas import GREY, label, line_style, panels, share, wait_ticks

POINTS = 600  # of a curve, at most


def waiting_longer(waits: pd.DataFrame, than_s: np.ndarray) -> np.ndarray:
    """Return the share of the jobs in some rows of the table of waits that wait longer."""
    jobs = waits.groupby("wait_s")["jobs"].sum()
    started = np.append(0, jobs.cumsum())[np.searchsorted(jobs.index, than_s, "right")]
    return np.asarray(1 - started / jobs.sum())


def wait_chart(waits: Mapping[str, pd.DataFrame]) -> Chart:
    """Draw a curve for each policy or site, of which some job waits."""
    lengths_s = np.unique(np.concatenate([own["wait_s"] for own in waits.values()]))
    lengths_s = lengths_s[lengths_s > 0]
    first_s, last_s = lengths_s[0] / 2, 1.5 * lengths_s[-1]
    if len(lengths_s) > POINTS:
        lengths_s = np.geomspace(lengths_s[0], lengths_s[-1], POINTS)
    than_s = np.array([first_s, *lengths_s, last_s])
    figure, (most, tail) = panels(2, 3.1)
    rarest = 1 / max(own["jobs"].sum() for own in waits.values())
    for place, (name, own) in enumerate(waits.items()):
        longer, style = waiting_longer(own, than_s), line_style(place)
        most.step(than_s, longer, where="post", label=f" {label(name)}", **style)
        tail.step(than_s, longer, where="post", **style)
    most.set(title="Jobs that wait longer", ylim=(0, None))
    tail.set(title="The same, to show the tail", yscale="log", ylim=(min(rarest / 2, 0.009), 1.2))
    tail.axhline(0.05, color=GREY, linewidth=0.8, linestyle=(0, (1, 3)))
    tail.text(1.01, 0.05, "p95", transform=tail.get_yaxis_transform(), va="center", color=GREY)
    ticks = wait_ticks(first_s, last_s)
    for axes in (most, tail):
        axes.set(xscale="log", xlim=(first_s, last_s), xlabel="wait")
        axes.xaxis.set_major_locator(FixedLocator(list(ticks)))
        axes.set_xticklabels(ticks.values())
        axes.xaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_formatter(share)
        axes.grid()
    if len(waits) > 1:
        across = min(6, 115 // (8 + min(32, max(map(len, waits)))))
        figure.legend(loc="outside upper left", ncols=across)
        figure.set_figheight(figure.get_figheight() + 0.2 * math.ceil(len(waits) / across))
    caption = (
        "The share of all jobs that ran which waited longer than each time: lower is better. "
        "A curve starts at the share that waited at all."
    )
    return Chart("waits", figure, caption)
