"""Carrying on with a run or a study that broke off."""

import inspect
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import Any

from dcsim.errors import UserError
from dcsim.model.scenario import Scenario
from dcsim.study.comparison import compare
from dcsim.study.evaluation import Progress, no_progress
from dcsim.study.folder import draw_report, read_record, reading
from dcsim.study.ownership import PAGE
from dcsim.study.sweeps import sweep
from dcsim.study.training import train
from dcsim.study.unfinished import read_unfinished

KINDS: dict[str, Callable[..., dict[str, Any]]] = {
    "train": train,
    "compare": compare,
    "sweep": sweep,
}


def resume(
    out: str | Path, *, trace: str | Path | None = None, progress: Progress = no_progress
) -> tuple[str, dict[str, Any]]:
    """Finish what the folder holds, and return its kind and result. `trace` says where it moved."""
    out = Path(out).absolute()
    run = read_unfinished(out)
    if run is None:
        record = read_record(out)
        if not (out / PAGE).exists():  # it may have been stopped between its results and its report
            draw_report(out)
        with reading(out):
            return record["kind"], record["result"]
    if run.scenario.hosted:
        raise UserError("this run spans hosts: start the combiner and the sites again as before")
    scenario = run.scenario
    if isinstance(scenario, Scenario):
        if trace:
            scenario = scenario.model_copy(update={"trace": str(Path(trace).absolute())})
        scenario.check_data()
    with chdir(run.directory if Path(run.directory).is_dir() else "."):
        arguments = run.arguments | {"out": out, "progress": progress}
        with reading(out):
            bound = inspect.signature(KINDS[run.kind]).bind(scenario, **arguments)
        return run.kind, KINDS[run.kind](*bound.args, **bound.kwargs)
