"""Results over seeds as table cells and as panels."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from dcsim.study.statistics import Estimate, estimate

Results = list[dict[str, Any]]  # one for each seed


def over_seeds(values: Any) -> Estimate:
    return estimate(np.array([values], float), np.zeros(len(values)))


def _cell(values: Any, digits: int, sign: str = "") -> str:
    result = over_seeds(values)
    return f"{result.mean:{sign}.{digits}f} ± {result.high - result.mean:.{digits}f}"


def convergence_cells(results: Results) -> list[str]:
    return [
        f"{sum(result['converged'] for result in results)} of {len(results)}",
        _cell([result["episodes"] for result in results], 0),
        _cell([result["seconds"] for result in results], 1),
    ]


def difference_cell(results: Results, baseline: Results) -> str:
    return _cell(
        [a["episodes"] - b["episodes"] for a, b in zip(results, baseline, strict=True)], 0, "+"
    )


def final_cell(results: Results) -> str:
    return _cell([100 * result["curve"]["quality"][-1] for result in results], 0)


def draw_curves(
    axes: Axes, title: str, groups: dict[str, Results], measure: str = "quality"
) -> None:
    """Draw each group's mean, with the range of its seeds."""
    for name, results in groups.items():
        episodes = results[0]["curve"]["episode"]
        values = np.array([result["curve"][measure] for result in results], float)
        axes.plot(episodes, values.mean(axis=0), label=name)
        axes.fill_between(episodes, values.min(axis=0), values.max(axis=0), alpha=0.15)
    axes.set(title=title, xlabel="episodes")
    if measure == "loss":
        axes.set(yscale="log", ylabel="TD loss")
        axes.yaxis.set_major_formatter("{x:g}")
    else:
        axes.set(ylabel="share of the gap closed", ylim=(max(axes.get_ylim()[0], -3), 1.05))
    axes.legend()


def draw_convergence(
    axes: Axes, title: str, key: str, lines: dict[str, dict[Any, Results]]
) -> None:
    for name, points in lines.items():
        means = [over_seeds([r["episodes"] for r in results]) for results in points.values()]
        margins = [mean.high - mean.mean for mean in means]
        axes.errorbar(
            list(points), [m.mean for m in means], margins, marker="o", capsize=3, label=name
        )
    axes.set(title=title, xlabel=key, ylabel="episodes to converge", ylim=(0, None))
    axes.legend()
