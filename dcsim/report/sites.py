"""The figures of what happened at the sites: their load, and the jobs sent between them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from dcsim.report.blocks import Chart
from dcsim.report.canvas import COLOURS, PALE, Clock, label, number, panels, share

MOST_PANELS = 8  # with more sites, each is a row of a heat map
MOST_NUMBERED = 16  # cells across the page that still have room for their numbers
FIRST_SEEDS = "The baseline and the best of the others are shown, each with its first seed."
MEAN = "as a mean over each step and any episodes"

Loads = Mapping[str, pd.DataFrame]  # one or two policies' rows of the load table


class Curves(NamedTuple):
    """Values [times, sites] by their labels."""

    title: str
    lines: dict[str, np.ndarray]
    colours: Sequence[str]
    background: np.ndarray | None = None
    are_shares: bool = True

    @property
    def all(self) -> dict[str, np.ndarray]:
        return ({} if self.background is None else {"background": self.background}) | self.lines

    @property
    def top(self) -> float:
        return float(max(int(self.are_shares), *(own.max() for own in self.all.values())))


def _by_site(load: pd.DataFrame, column: str) -> np.ndarray:
    return load.pivot(index="time_s", columns="site", values=column).to_numpy()


def load_chart(loads: Loads, names: Sequence[str], colours: Sequence[str] = COLOURS) -> Chart:
    background = _by_site(next(iter(loads.values())), "background_share")
    jobs = {name: _by_site(load, "held_share") for name, load in loads.items()}
    totals = {f"with jobs, under {n}": background + own for n, own in jobs.items() if own.any()}
    curves, caption = Curves("cores in use", totals, colours, background), ""
    if not totals:
        caption = " Jobs hold no cores here, so this is the trace's background load."
    elif background.any():
        caption = " Jobs come on top of the trace's background load."
    else:
        curves = Curves("cores in use", jobs, colours)
    figure = _over_time(loads, curves, names)
    return Chart("load", figure, f"The share of each site's cores in use, {MEAN}.{caption}")


def load_charts(
    loads: Loads, names: Sequence[str], colours: Sequence[str] = COLOURS
) -> list[Chart]:
    """Draw the cores, and any other resource that jobs hold."""
    charts = []
    for name, column, noun in (("memory", "memory_share", "memory"), ("gpus", "gpu_share", "GPUs")):
        if any(column in load and load[column].any() for load in loads.values()):
            lines = {policy: _by_site(load, column) for policy, load in loads.items()}
            figure = _over_time(loads, Curves(f"{noun} in use", lines, colours), names)
            charts.append(Chart(name, figure, f"The share of each site's {noun} in use, {MEAN}."))
    busy = any(load[["background_share", "held_share"]].any(axis=None) for load in loads.values())
    return [load_chart(loads, names, colours), *charts] if busy or not charts else charts


def queue_chart(loads: Loads, names: Sequence[str], colours: Sequence[str]) -> Chart:
    lines = {policy: _by_site(load, "waiting") for policy, load in loads.items()}
    figure = _over_time(loads, Curves("jobs waiting", lines, colours, are_shares=False), names)
    caption = f"The jobs in each site's queue, {MEAN}. One that is held, or on a link, is in none."
    return Chart("queues", figure, caption)


def _over_time(loads: Loads, curves: Curves, names: Sequence[str]) -> Figure:
    times_s = np.unique(next(iter(loads.values()))["time_s"])
    clock, sites = Clock(times_s[0], times_s[-1]), next(iter(curves.all.values())).shape[1]
    draw = _lines if sites <= MOST_PANELS else _maps
    figure, plots = draw(clock(times_s), curves, names[:sites])
    clock.label(figure, plots, "into the days that count")
    return figure


def _lines(times: np.ndarray, curves: Curves, names: Sequence[str]) -> tuple[Figure, list[Axes]]:
    figure, plots = panels(len(names), 1.7 if len(names) > 3 else 2, 2 if len(names) % 3 else 3)
    for site, axes in enumerate(plots):
        if curves.background is not None:
            axes.fill_between(times, curves.background[:, site], color=PALE, label="background")
            axes.plot(times, curves.background[:, site], color="#a9b1bb", linewidth=0.7)
        for (name, values), colour in zip(curves.lines.items(), curves.colours, strict=False):
            text = f" {label(name, 38)}" if name.startswith("_") else label(name, 38)
            axes.plot(times, values[:, site], color=colour, linewidth=1, label=text)
        axes.set(
            title=label(names[site], 60) if len(names) > 1 else "", ylim=(0, 1.03 * curves.top)
        )
        axes.margins(x=0)
        axes.locator_params(axis="x", nbins=5, steps=[1, 2, 3, 6, 10])
        if curves.are_shares:
            axes.set_yticks([0, 0.5, 1])
        axes.yaxis.set_major_formatter(share if curves.are_shares else number)
        axes.grid(axis="y")
    figure.supylabel(curves.title)
    figure.legend(*plots[0].get_legend_handles_labels(), loc="outside upper right", ncols=3)
    return figure, plots


def _maps(times: np.ndarray, curves: Curves, names: Sequence[str]) -> tuple[Figure, list[Axes]]:
    figure, plots = panels(len(curves.all), 2 + len(names) / 32)
    end = times[-1] + (times[1] - times[0] if len(times) > 1 else 1)
    for axes, (title, values) in zip(plots, curves.all.items(), strict=True):
        image = axes.imshow(
            values.T,
            "viridis",
            vmin=0,
            vmax=curves.top,
            extent=(times[0], end, len(names) - 0.5, -0.5),
            aspect="auto",
            interpolation="none",
        )
        axes.set_title(label(title))
        axes.set_yticks(*_site_ticks(names, 16))
    plots[0].set_ylabel("site")
    text = share if curves.are_shares else number
    figure.colorbar(image, ax=plots, format=text, label=curves.title, aspect=30, pad=0.02)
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
