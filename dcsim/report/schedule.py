"""The Gantt chart of a small run."""

import heapq
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.collections import PolyCollection
from matplotlib.colors import ListedColormap, LogNorm

from dcsim.report.blocks import Chart
from dcsim.report.canvas import Clock, label, number, panels, wait_ticks
from dcsim.report.sites import MOST_PANELS

STEPS = 32_000  # to a core or GPU: 256ths and thousandths are then whole numbers
MOST_NUMBERED, MOST_OUTLINED = 60, 500  # jobs; more than that are drawn as a picture
TAG = {"boxstyle": "round,pad=0.15", "facecolor": "white", "linewidth": 0, "alpha": 0.8}
NO_WAIT = "#9dbbdc"
WAIT_COLOURS = ListedColormap(colormaps["YlOrRd"](np.linspace(0.15, 1, 64))).with_extremes(
    under=NO_WAIT
)

Band = tuple[int, int]  # from and to, in steps


def stacked(starts: np.ndarray, ends: np.ndarray, sizes: np.ndarray) -> Iterator[tuple[int, Band]]:
    """Yield each job's bands, none higher than the most that is in use at once."""
    order = np.lexsort((np.concatenate([-sizes, sizes]), np.concatenate([ends, starts])))
    free: list[Band] = [(0, int(np.concatenate([-sizes, sizes])[order].cumsum().max()))]
    running: list[tuple[float, Band]] = []
    for job in np.lexsort((-ends, starts)).tolist():
        while running and running[0][0] <= starts[job]:
            free.append(heapq.heappop(running)[1])
        free, left = _merged(free), int(sizes[job])
        while left:
            place = next((n for n, (low, high) in enumerate(free) if high - low >= left), 0)
            low, high = free.pop(place)
            band = low, min(high, low + left)
            if band[1] < high:
                free.insert(place, (band[1], high))
            left -= band[1] - low
            heapq.heappush(running, (ends[job], band))
            yield job, band


def _merged(bands: list[Band]) -> list[Band]:
    merged: list[Band] = []
    for low, high in sorted(bands):
        merged.append((merged.pop()[0] if merged and merged[-1][1] == low else low, high))
    return merged


def schedule_charts(jobs: pd.DataFrame, names: Sequence[str]) -> list[Chart]:
    """Draw the rows of schedule.parquet, if any of them ran."""
    ran = jobs.dropna(subset="end_s")
    resource, unit = ("gpus", "GPUs") if (ran["gpus"] > 0).mean() > 0.5 else ("cores", "cores")
    if (shown := ran[ran[resource] > 0]).empty:
        return []
    sites = list(shown.groupby("destination"))
    clock = Clock(shown["arrival_s"].min(), shown["end_s"].max())
    waits_s = (shown["start_s"] - shown["arrival_s"]).to_numpy()
    longest_s = max(10, waits_s.max())
    least_s = min(
        longest_s / 10, max(longest_s / 1000, waits_s.min(where=waits_s > 0, initial=longest_s))
    )
    figure, plots = panels(len(sites[:MOST_PANELS]), 3.6 if len(sites) == 1 else 2, most_columns=1)
    for axes, (_, own) in zip(plots, sites, strict=False):
        starts_s, ends_s = own["start_s"].to_numpy(), own["end_s"].to_numpy()
        sizes = np.maximum(1, np.round(own[resource].to_numpy(float) * STEPS)).astype(int)
        rows, bands = map(np.array, zip(*stacked(starts_s, ends_s, sizes), strict=True))
        left, right, (low, high) = clock(starts_s)[rows], clock(ends_s)[rows], bands.T / STEPS
        corners = np.transpose([[left, low], [left, high], [right, high], [right, low]], (2, 0, 1))
        waited_s = (starts_s - own["arrival_s"].to_numpy())[rows]
        boxes = PolyCollection(
            list(corners),
            array=np.where(waited_s > 0, np.maximum(waited_s, least_s), least_s / 2),
            cmap=WAIT_COLOURS,
            norm=LogNorm(least_s, longest_s),
            edgecolors="white",
            linewidths=0.6 if len(shown) <= MOST_OUTLINED else 0.3,
            rasterized=len(shown) > MOST_OUTLINED,
        )
        axes.add_collection(boxes)
        if "job" in own and len(shown) <= MOST_NUMBERED:
            for job, (x, y) in zip(own["job"].to_numpy()[rows], corners.mean(axis=1), strict=True):
                axes.text(x, y, str(job), ha="center", va="center", size=8, bbox=TAG)
        axes.set(
            xlim=clock(np.array([clock.first_s, clock.last_s])),
            ylim=(0, 1.02 * high.max()),
            ylabel=unit,
        )
        axes.set_title(label(names[int(own["destination"].iloc[0])], 60) if len(names) > 1 else "")
        axes.yaxis.set_major_formatter(number)
    clock.label(figure, plots, "from the first arrival")
    ticks = wait_ticks(least_s, longest_s)
    bar = figure.colorbar(boxes, ax=plots, label="wait", aspect=30, pad=0.02, extend="min")
    bar.set_ticks(list(ticks), labels=list(ticks.values()))
    bar.minorticks_off()
    caption = (
        f"Each box is a job of the first episode, from its last start to its end, as high as its "
        f"{unit}. Blue ones did not wait. Boxes are stacked where there is room, in parts if need "
        "be, and not by machine. Services, and jobs that don't count, are left out."
    )
    if len(ran) > len(shown):
        caption += f" So are the {len(ran) - len(shown):,} without {unit}."
    if len(sites) > MOST_PANELS:
        caption += f" The first {MOST_PANELS} sites are drawn."
    return [Chart("schedule", figure, caption)]
