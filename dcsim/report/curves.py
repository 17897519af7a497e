"""The figures of learning."""

import pandas as pd
from matplotlib.axes import Axes

from dcsim.report.blocks import Chart
from dcsim.report.canvas import BLUE, GREY, INK, ORANGE, label, number, panels, share

LOWEST_QUALITY = -1  # an untrained network can be so far below local that it would flatten the rest


def study_chart(curves: pd.DataFrame, quality: str) -> Chart:
    """Draw a panel for each learner, with all its seeds. `quality` starts with a percentage."""
    scaled = curves["quality"].notna().all()
    measure, learners = "quality" if scaled else "validation_reward", curves["policy"].unique()
    goal = float(quality.partition("%")[0]) / 100
    figure, plots = panels(len(learners), 2.5, most_columns=2 if len(learners) == 4 else 3)
    for axes, name in zip(plots, learners, strict=True):
        curve = curves[curves["policy"] == name]
        seeds = curve.pivot_table(measure, "episode", "seed")
        axes.plot(seeds, color=BLUE, alpha=0.3, linewidth=0.8)
        axes.plot(seeds.mean(axis=1), color=BLUE, linewidth=2)
        axes.sharey(plots[0])
        axes.set_title(label(name))
        _frame(axes, curve)
        if scaled:
            axes.axhline(goal, color=INK, linewidth=1.1, linestyle=(0, (1, 3)))
            axes.axhline(0, color=GREY, linewidth=0.8)
            axes.yaxis.set_major_formatter(share)
    figure.supylabel("share of the gap closed" if scaled else "reward an episode")
    caption = "Greedy play: each seed, and their mean in bold."
    if scaled:
        caption += f" The dotted line is {quality}."
        if curves["quality"].min() < LOWEST_QUALITY < curves["quality"].median():
            plots[0].set_ylim(LOWEST_QUALITY, max(1, curves["quality"].max()) + 0.1)
            caption += f" Values below {share(LOWEST_QUALITY)} are cut off."
    return Chart("learning", figure, caption + _stages(curves))


def run_chart(curve: pd.DataFrame) -> Chart:
    """Draw one run's rewards and, if it fits values, its loss."""
    fits = curve["loss"].notna().any()
    figure, plots = panels(1 + int(fits), 2.9)
    series = {"validation_reward": (BLUE, "greedy play"), "reward": (ORANGE, "while exploring")}
    for column, (colour, name) in series.items():
        if len(points := curve.dropna(subset=column)):
            plots[0].plot(points["episode"], points[column], ".-", color=colour, label=name)
    plots[0].set_title("Reward an episode")
    figure.legend(loc="outside upper left", ncols=2)
    caption = "Greedy play is measured apart from the episodes that are learnt from."
    if fits:
        for _, stage in curve.dropna(subset="loss").groupby("stage"):
            plots[1].plot(stage["episode"], stage["loss"], ".-", color=GREY)
        plots[1].set_title("Loss")
        plots[1].set_ylim(bottom=0)
        plots[1].sharex(plots[0])
    for axes in plots:
        _frame(axes, curve)
    return Chart("learning", figure, caption + _stages(curve))


def _stages(curves: pd.DataFrame) -> str:
    two = (curves["stage"] == 2).any()
    return " In stage 2 the sites' networks are frozen and the combiner learns." if two else ""


def _frame(axes: Axes, curve: pd.DataFrame) -> None:
    """Set up the axis of episodes, and mark where the second stage begins."""
    axes.set_xlabel("training episodes")
    axes.locator_params(nbins=5)
    axes.locator_params(axis="x", integer=True)
    axes.xaxis.set_major_formatter(number)
    axes.yaxis.set_major_formatter(number)
    axes.grid(axis="y")
    if len(second := curve["episode"][curve["stage"] == 2]):
        axes.axvline(second.min(), color=INK, linewidth=0.8, linestyle="--")
        top = axes.get_xaxis_transform()
        axes.text(second.min(), 1.02, "stage 2", transform=top, ha="center", size=8)
