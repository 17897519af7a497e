"""The figures of learning."""

import math

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dcsim.report.blocks import Chart
from dcsim.report.canvas import BLUE, GREY, INK, ORANGE, label, line_style, number, share

LOWEST_QUALITY = -1  # an untrained network can be so far below local that it would flatten the rest
COLUMN_IN = 3.4  # of a paper with two
UNLIKE_BUDGETS = 5  # the ratio of episodes above which their axis is logarithmic


def study_chart(curves: pd.DataFrame, quality: str) -> Chart:
    """Draw all learners on one axis of episodes. `quality` starts with a percentage."""
    scaled = curves["quality"].notna().all()
    measure, learners = "quality" if scaled else "validation_reward", curves["policy"].unique()
    names = [label(name) for name in learners]
    columns = 2 if max(map(len, names)) <= 16 else 1
    legend_in = 0.2 * sum(1 + name.count("\n") for name in names) / columns
    figure = Figure((COLUMN_IN, 2.5 + legend_in), layout="constrained")
    axes, lines = figure.add_subplot(), []
    for place, name in enumerate(learners):
        curve, style = curves[curves["policy"] == name], line_style(place)
        style["linewidth"] = 1.4
        seeds = curve.pivot_table(measure, "episode", "seed")
        low, mean, high = seeds.min(axis=1), seeds.mean(axis=1), seeds.max(axis=1)
        axes.fill_between(seeds.index, low, high, color=style["color"], alpha=0.15, linewidth=0)
        lines += axes.plot(mean, **style)
        if len(second := curve["episode"][curve["stage"] == 2]):
            axes.plot(second.min(), mean[second.min()], "o", color=style["color"], markersize=4.5)
    figure.legend(lines, names, loc="outside upper left", ncols=columns)
    _frame(axes)
    axes.set_ylabel("share of the gap closed" if scaled else "reward an episode")
    caption = "Greedy play: the mean and the range of the seeds."
    budgets = curves.groupby("policy")["episode"].max()
    if budgets.max() > UNLIKE_BUDGETS * budgets.min():
        linear = 10 ** int(math.log10(budgets.min()))
        axes.set_xscale("symlog", linthresh=linear, linscale=1)
        axes.xaxis.set_major_formatter(number)
        caption += f" Past {linear:,} the episodes' axis is logarithmic."
    axes.set_xlim(0, budgets.max())
    if scaled:
        goal = float(quality.partition("%")[0]) / 100
        axes.axhline(goal, color=INK, linewidth=1.1, linestyle=(0, (1, 3)))
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.yaxis.set_major_formatter(share)
        caption += f" The dotted line is {quality}."
        if curves["quality"].min() < LOWEST_QUALITY < curves["quality"].median():
            axes.set_ylim(LOWEST_QUALITY, max(1, curves["quality"].max()) + 0.1)
            caption += f" Values below {share(LOWEST_QUALITY)} are cut off."
    return Chart("learning", figure, caption + _stages(curves, "From a dot on, in stage 2,"))


def run_chart(curve: pd.DataFrame) -> Chart:
    """Draw one run's rewards and, if it fits values, its loss."""
    fits = curve["loss"].notna().any()
    figure = Figure((COLUMN_IN, 4.2 if fits else 2.6), layout="constrained")
    plots = figure.subplots(1 + int(fits), sharex=True, squeeze=False)[:, 0]
    series = {"validation_reward": (BLUE, "greedy play"), "reward": (ORANGE, "while exploring")}
    for column, (colour, name) in series.items():
        if len(points := curve.dropna(subset=column)):
            plots[0].plot(points["episode"], points[column], ".-", color=colour, label=name)
    plots[0].set_ylabel("reward an episode")
    figure.legend(loc="outside upper left", ncols=2)
    caption = "Greedy play is measured apart from the episodes that are learnt from."
    if fits:
        for _, stage in curve.dropna(subset="loss").groupby("stage"):
            plots[1].plot(stage["episode"], stage["loss"], ".-", color=GREY)
        plots[1].set_ylabel("loss")
        plots[1].set_ylim(bottom=0)
    for axes in plots:
        _frame(axes)
        axes.label_outer()
        if len(second := curve["episode"][curve["stage"] == 2]):
            axes.axvline(second.min(), color=INK, linewidth=0.8, linestyle="--")
    return Chart(
        "learning", figure, caption + _stages(curve, "From the dashed line on, in stage 2,")
    )


def _stages(curves: pd.DataFrame, when: str) -> str:
    return f" {when} the combiner learns." if (curves["stage"] == 2).any() else ""


def _frame(axes: Axes) -> None:
    axes.set_xlabel("training episodes")
    axes.locator_params(nbins=5)
    axes.locator_params(axis="x", integer=True)
    axes.xaxis.set_major_formatter(number)
    axes.yaxis.set_major_formatter(number)
    axes.grid(axis="y")
