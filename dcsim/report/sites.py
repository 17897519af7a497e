"""The figures of what happened at the sites: their load, and the jobs sent between them."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure

from dcsim.report.blocks import Chart
from dcsim.report.canvas import BLUE, ORANGE, PALE, label, number, panels, share
from trace_tools.durations import is_dated

MOST_PANELS = 8  # with more sites, each is a row of a heat map
MOST_NUMBERED = 16  # cells across the page that still have room for their numbers
TIME_UNITS_S = {"days": 86_400, "hours": 3_600, "minutes": 60, "seconds": 1}


def load_chart(loads: Mapping[str, pd.DataFrame], names: Sequence[str]) -> Chart:
    """Draw the load under one or two policies, from their rows of the load table."""
    first = next(iter(loads.values()))
    background = first.pivot(index="time_s", columns="site", values="background_share")
    since_s = background.index.to_numpy() - background.index[0]
    unit = next((name for name, s in TIME_UNITS_S.items() if since_s[-1] > 3 * s), "seconds")
    dated = is_dated(background.index[0])
    times = (
        date2num(pd.to_datetime(background.index, unit="s"))
        if dated
        else since_s / TIME_UNITS_S[unit]
    )
    totals = {
        name: (background + load.pivot(index="time_s", columns="site", values="held_share")).values
        for name, load in loads.items()
        if load["held_share"].any()
    }
    draw = _load_lines if background.shape[1] <= MOST_PANELS else _load_maps
    figure, plots = draw(times, background.values, totals, names)
    for axes in plots if dated else ():
        axes.xaxis.set_major_locator(days := AutoDateLocator(minticks=3, maxticks=7))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(days))
    figure.supxlabel("time, UTC" if dated else f"{unit} into the days that count")
    caption = (
        "The share of each site's cores in use, as a mean over each step and any episodes. "
        + (
            "Jobs come on top of the trace's background load."
            if totals
            else "Jobs hold no cores here, so this is the trace's background load."
        )
    )
    return Chart("load", figure, caption)


def _load_lines(
    times: np.ndarray,
    background: np.ndarray,
    totals: Mapping[str, np.ndarray],
    names: Sequence[str],
) -> tuple[Figure, list[Axes]]:
    figure, plots = panels(background.shape[1], 1.7, most_columns=2)
    top = 1.03 * max(1, background.max(), *(total.max() for total in totals.values()))
    for site, axes in enumerate(plots):
        axes.fill_between(times, background[:, site], color=PALE, label="background")
        axes.plot(times, background[:, site], color="#a9b1bb", linewidth=0.7)
        for (name, total), colour in zip(totals.items(), (BLUE, ORANGE), strict=False):
            text = label(f"with jobs, under {name}", 38)
            axes.plot(times, total[:, site], color=colour, linewidth=1, label=text)
        axes.set(title=label(names[site], 60), ylim=(0, top), yticks=[0, 0.5, 1])
        axes.margins(x=0)
        axes.locator_params(axis="x", nbins=5, steps=[1, 2, 3, 6, 10])
        axes.yaxis.set_major_formatter(share)
        axes.grid(axis="y")
    figure.legend(*plots[0].get_legend_handles_labels(), loc="outside upper right", ncols=3)
    return figure, plots


def _load_maps(
    times: np.ndarray,
    background: np.ndarray,
    totals: Mapping[str, np.ndarray],
    names: Sequence[str],
) -> tuple[Figure, list[Axes]]:
    maps = {"background": background} | {f"with jobs, under {n}": t for n, t in totals.items()}
    sites, top = background.shape[1], max(1, *(values.max() for values in maps.values()))
    figure, plots = panels(len(maps), 2 + sites / 32)
    extent = (
        times[0],
        times[-1] + (times[1] - times[0] if len(times) > 1 else 1),
        sites - 0.5,
        -0.5,
    )
    for axes, (title, values) in zip(plots, maps.items(), strict=True):
        image = axes.imshow(
            values.T,
            "viridis",
            vmin=0,
            vmax=top,
            extent=extent,
            aspect="auto",
            interpolation="none",
        )
        axes.set_title(label(title))
        axes.set_yticks(*_site_ticks(names, 16))
    plots[0].set_ylabel("site")
    figure.colorbar(image, ax=plots, format=share, label="cores in use", aspect=30, pad=0.02)
    return figure, plots


def _site_ticks(names: Sequence[str], most: int) -> tuple[range, list[str]]:
    ticks = range(0, len(names), -(-len(names) // most))
    return ticks, [label(names[site].removeprefix("site "), 14) for site in ticks]


def flow_chart(flows: Mapping[str, np.ndarray], names: Sequence[str]) -> Chart:
    """Draw each policy's jobs an episode [origin, destination], on one scale."""
    sites = len(next(iter(flows.values())))
    across = min(len(flows), 4 if sites <= 16 else 3)
    side_in = {1: 3.2 + min(sites, 32) / 16, 2: 3.6, 3: 2.8, 4: 2.2}[across]
    figure, plots = panels(len(flows), side_in, across)
    sent = {
        name: np.ma.masked_where(np.eye(sites, dtype=bool), jobs) for name, jobs in flows.items()
    }
    most = max(jobs.max() for jobs in sent.values())
    scale = PowerNorm(0.5 if len(flows) > 1 else 1, 0, most)  # policies differ many times over
    numbered = sites * across <= MOST_NUMBERED
    for axes, (name, jobs) in zip(plots, sent.items(), strict=True):
        image = axes.imshow(jobs, "Blues", scale, interpolation="none")
        axes.set(title=label(name, {4: 22}.get(across, 28)), facecolor=PALE)
        ticks, texts = _site_ticks(names, 8)
        crowded = sum(map(len, texts)) > 8 * side_in
        axes.set_xticks(ticks, texts, rotation=90 if crowded else 0)
        axes.set_yticks(ticks, texts)
        axes.tick_params(length=0)
        axes.xaxis.set_label_coords(0.5, 0)  # fixed, as placing even an empty label takes long
        axes.yaxis.set_label_coords(0, 0.5)
        axes.spines[:].set_visible(False)
        if numbered:
            _write_numbers(axes, jobs, scale)
    figure.supxlabel("to site")
    figure.supylabel("from site")
    if not numbered:
        figure.colorbar(image, ax=plots, format=number, label="jobs sent", aspect=30, pad=0.02)
    if across == 1:
        figure.set_figwidth(side_in + (0.3 if numbered else 1.3))
    caption = (
        "Jobs sent in an episode, from the row's site to the column's, whether or not they "
        "found room there."
    )
    return Chart("offloads", figure, caption)


def _write_numbers(axes: Axes, jobs: np.ma.MaskedArray, scale: PowerNorm) -> None:
    for (origin, destination), count in np.ma.ndenumerate(jobs):
        text = f"{count:,.0f}" if count >= 10 or not count else f"{count:.1f}"
        colour = "white" if scale(count) > 0.65 else None
        axes.text(
            destination,
            origin,
            text,
            color=colour,
            size=8,
            ha="center",
            va="center",
            in_layout=False,
        )
