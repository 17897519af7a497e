"""The note that a run leaves in its folder until it is done, from which it can be resumed."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from dcsim.errors import UserError
from dcsim.model.grid import Grid
from dcsim.model.migration import from_version_1
from dcsim.model.scenario import Scenario
from dcsim.study.folder import UNFINISHED, new_results
from dcsim.study.ownership import CHECKPOINT, Folder
from trace_tools.atomic import atomic_output

CHECKPOINTS = ".checkpoints"


class Unfinished(BaseModel):
    format_version: Literal[2] = 2
    kind: Literal["train", "compare", "sweep"]
    scenario: Scenario | Grid
    arguments: dict[str, Any]  # of the kind's function
    directory: str = ""  # where relative paths among them start
    points: list[str] = []  # the fingerprints of a sweep's scenarios


def read_unfinished(out: Path) -> Unfinished | None:
    try:
        stored = json.loads((out / UNFINISHED).read_bytes())
        if stored["format_version"] == 1:
            stored |= {"format_version": 2, "scenario": from_version_1(stored["scenario"])}
        return Unfinished.model_validate(stored)
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError):
        raise UserError(
            f"{out / UNFINISHED} is damaged, from a newer dcsim or no run's file: move or delete it"
        ) from None


def clear_unfinished(folder: Folder) -> None:
    if read_unfinished(folder.path):
        folder.remove_work(CHECKPOINTS, CHECKPOINT)
        (folder.path / UNFINISHED).unlink()


@contextmanager
def resumable_results(
    folder: Folder,
    run: Unfinished,
    force: bool,
    carry_on: bool,
    inputs: Iterable[object] = (),
    runs: Iterable[str] = (),
) -> Iterator[Path]:
    """Like `new_results`, with the note. `force` gives up an unfinished run at once."""
    out, earlier = folder.path, read_unfinished(folder.path)
    if earlier and not (force or carry_on):
        raise UserError(f"{out} holds an unfinished run: run `dcsim resume {out}`, or pass --force")
    if not earlier and folder.work_files(CHECKPOINTS, CHECKPOINT):
        raise UserError(f"{out / CHECKPOINTS} has checkpoints of no run here: move or delete them")
    with new_results(folder, force, carry_on, inputs, runs) as staging:
        if not carry_on:
            clear_unfinished(folder)
        with atomic_output(out / UNFINISHED, force=True) as path:
            note = run.model_copy(update={"directory": str(Path.cwd())})
            path.write_text(json.dumps(note.model_dump(mode="json")), "utf-8")
        try:
            yield staging
        except UserError:
            if not carry_on and not folder.work_files(
                CHECKPOINTS, CHECKPOINT
            ):  # it never got going
                clear_unfinished(folder)
            raise
    clear_unfinished(folder)
