"""The report of a run or a comparison on a gridworld."""

from dcsim.envs import gridworlds
from dcsim.report.blocks import Block, Chart, Report, Section
from dcsim.report.canvas import panels
from dcsim.report.curves import run_chart, study_chart
from dcsim.report.sentences import comparison_verdict, earnings, training_effort
from dcsim.report.stored import StoredRun
from dcsim.report.tables import comparison_tables
from dcsim.scenario.grid import Grid
from dcsim.storage.tables import LEARNING
from dcsim.study.results import Comparison, Training


def grid_report(run: StoredRun) -> Report:
    result, grid = run.result, Grid.model_validate(run.record.scenario)
    world = Section("The gridworld", [*grid.notes(), _picture(grid)])
    if isinstance(result, Training):
        effort = " ".join(training_effort(result))
        learning = Section("Learning", [run_chart(run.table(LEARNING)), effort])
        return Report("Training run", earnings(result), [learning, world])
    assert isinstance(result, Comparison)
    results, *costs = comparison_tables(result)
    curves: list[Block] = [study_chart(run.table(LEARNING), result.quality)] if costs else []
    sections = [Section("Results", [results]), Section("Learning", [*curves, *costs]), world]
    return Report("Comparison of policies", comparison_verdict(result), sections)


def _picture(grid: Grid) -> Chart:
    figure, (axes,) = panels(1, 2.6)
    axes.imshow(gridworlds.build(grid).render(), interpolation="nearest")
    axes.set_axis_off()
    return Chart("gridworld", figure, "A start is red and goals are green. Tints are the rooms.")
