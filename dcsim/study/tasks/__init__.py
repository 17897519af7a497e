"""The two tasks, data centers and gridworlds. Nothing else in a study tells them apart."""

from dcsim.errors import UserError
from dcsim.scenario.grid import Grid
from dcsim.scenario.scenario import Scenario
from dcsim.study.tasks.centers import DataCenters
from dcsim.study.tasks.grids import GridTask
from dcsim.study.tasks.task import Task

TASKS: dict[type, type[Task]] = {Scenario: DataCenters, Grid: GridTask}


def task_of(scenario: Scenario | Grid) -> Task:
    if type(scenario) not in TASKS:
        raise UserError(
            f"give a scenario from load_scenario or load_gridworld, not {scenario!r:.60}"
        )
    return TASKS[type(scenario)](scenario)
