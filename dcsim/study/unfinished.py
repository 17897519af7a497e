"""The note that a run leaves in its folder until it is done, from which it can be resumed."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from dcsim.errors import UserError
from dcsim.model.grid import Grid
from dcsim.model.migration import from_version_1
from dcsim.model.scenario import Scenario
from dcsim.study.folder import UNFINISHED, exclusive, results_folder
from trace_tools.atomic import atomic_output

CHECKPOINTS = ".checkpoints"


class Unfinished(BaseModel):
    format_version: Literal[2] = 2
    kind: str
    scenario: Scenario | Grid
    arguments: dict[str, Any]  # of the kind's function
    directory: str = ""  # where relative paths among them start


def read_unfinished(out: Path) -> Unfinished | None:
    try:
        stored = json.loads((out / UNFINISHED).read_bytes())
        if stored["format_version"] == 1:
            stored |= {"format_version": 2, "scenario": from_version_1(stored["scenario"])}
        return Unfinished.model_validate(stored)
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{out / UNFINISHED} is damaged, or from a newer dcsim") from None


def clear_unfinished(out: Path) -> None:
    (out / UNFINISHED).unlink(missing_ok=True)
    shutil.rmtree(out / CHECKPOINTS, ignore_errors=True)


@contextmanager
def resumable_folder(out: Path, run: Unfinished, force: bool, carry_on: bool) -> Iterator[Path]:
    """Like `results_folder`, with the note. `carry_on` accepts the folder as it is."""
    if (out / UNFINISHED).exists() and not (force or carry_on):
        with exclusive(out):  # which says so if it is still running
            raise UserError(
                f"{out} holds an unfinished run: run `dcsim resume {out}`, or pass --force"
            )
    with results_folder(out, force, carry_on, then=lambda: clear_unfinished(out)) as folder:
        if not carry_on:
            clear_unfinished(out)
        with atomic_output(out / UNFINISHED, force=True) as path:
            path.write_text(run.model_copy(update={"directory": str(Path.cwd())}).model_dump_json())
        try:
            yield folder
        except UserError:
            if not carry_on and not (out / CHECKPOINTS).exists():  # it never got going
                clear_unfinished(out)
            raise
