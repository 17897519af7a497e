"""The report of a run or a comparison on a gridworld."""

from dcsim.envs import gridworlds
from dcsim.model.grid import Grid
from dcsim.study import presentation
from dcsim.study.report.blocks import Block, Chart, Report, Section
from dcsim.study.report.canvas import panels
from dcsim.study.report.curves import run_chart, study_chart
from dcsim.study.report.stored import StoredRun
from dcsim.study.tables import LEARNING


def grid_report(run: StoredRun) -> Report:
    result, grid = run.result, Grid.model_validate(run.record["scenario"])
    world = Section("The gridworld", [*grid.notes(), _picture(grid)])
    if run.record["kind"] == "train":
        effort = " ".join(presentation.training_effort(result))
        learning = Section("Learning", [run_chart(run.table(LEARNING)), effort])
        return Report("Training run", presentation.earnings(result), [learning, world])
    results, *costs = presentation.comparison_tables(result)
    curves: list[Block] = [study_chart(run.table(LEARNING), result["quality"])] if costs else []
    sections = [Section("Results", [results]), Section("Learning", [*curves, *costs]), world]
    return Report("Comparison of policies", result["verdict"], sections)


def _picture(grid: Grid) -> Chart:
    figure, (axes,) = panels(1, 2.6)
    axes.imshow(gridworlds.build(grid).render(), interpolation="nearest")
    axes.set_axis_off()
    return Chart("gridworld", figure, "A start is red and goals are green. Tints are the rooms.")
