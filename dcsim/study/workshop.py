"""Getting a study's parts done, and keeping them so that no work is done twice."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dcsim.errors import RunError, UserError
from dcsim.model.grid import Grid
from dcsim.model.scenario import Scenario
from dcsim.runtime.messages import Message, decode, encode
from dcsim.runtime.plan import Care
from dcsim.study.engines import side_by_side
from dcsim.study.evaluation import Progress
from dcsim.study.folder import FORMAT_VERSION, RECORD, read_record
from dcsim.study.parts import Part
from dcsim.study.unfinished import Unfinished, resumable_folder
from trace_tools.atomic import atomic_output

EFFORT = {"train": 8, "tune": 5, "bound": 2, "evaluate": 1}  # roughly; the longest go first
HEADER = b"dcsim part %d\n" % FORMAT_VERSION


class Workshop:
    def __init__(
        self,
        shelf: Path | None,
        workers: int,
        progress: Progress,
        engine: str = "local",
        care: Care | None = None,
    ) -> None:
        self.engine, self.care = engine, care and Care.model_validate(care)  # `resume` has a dict
        self.shelf, self.workers, self.progress = shelf, workers, progress
        self.done: dict[str, Message] = {}
        self.reused = self.effort_done = self.effort_planned = 0

    def run(self, parts: Sequence[Part], effort_to_follow: int = 0) -> list[Message]:
        """Return each part's result, from the shelf where it is there."""
        keys, wanted = [part.key for part in parts], {}
        for key, part in zip(keys, parts, strict=True):
            if key not in self.done and not self._take_from_shelf(key, part):
                wanted[key] = part
        order = sorted(wanted, key=lambda key: -EFFORT[wanted[key].task])
        todo = [wanted[key] for key in order]
        planned = self.effort_done + sum(EFFORT[part.task] for part in todo) + effort_to_follow
        for index, result in side_by_side(todo, self.engine, self.workers, self.care):
            self.done[order[index]] = result
            if self.shelf and todo[index].reusable:
                with atomic_output(self.shelf / f"{order[index]}.part", force=True) as path:
                    path.write_bytes(HEADER + encode(result))
            self.effort_done += EFFORT[todo[index].task]
            self.progress(self.effort_done, planned)
        return [self.done[key] for key in keys]

    def _take_from_shelf(self, key: str, part: Part) -> bool:
        if self.shelf and part.reusable:
            with suppress(OSError, RunError):  # a part that can't be read is done again
                self.done[key] = decode(
                    (self.shelf / f"{key}.part").read_bytes().removeprefix(HEADER)
                )
                self.reused += 1
        return key in self.done


@contextmanager
def open_study(
    kind: str,
    scenario: Scenario | Grid,
    arguments: dict[str, Any],
    out: str | Path | None,
    force: bool,
    workers: int,
    engine: str,
    progress: Progress,
    care: Care | None = None,
) -> Iterator[tuple[Workshop, Path | None]]:
    """Yield a study's workshop and, given `out`, the place for its results.

    The same kind of study of the same config and trace carries on in its folder without `force`.
    """
    if not out:
        yield Workshop(None, workers, progress, engine, care), None
        return
    shelf = Path(out) / "parts"
    label = shelf / "study.txt"
    name = " ".join([kind, *arguments.get("vary", ()), scenario.fingerprint])
    same = label.is_file() and label.read_text() == name
    with suppress(UserError):  # another kind of run may have been forced in since
        same &= read_record(Path(out))["kind"] == kind
    if label.is_file() and not same and not force:
        raise UserError(
            f"{out} holds a run of another config or trace, of another command or over other keys: "
            "choose another folder, or pass --force"
        )
    arguments = arguments | {"workers": workers, "engine": engine, "care": care}
    study = Unfinished(kind=kind, scenario=scenario, arguments=arguments)
    with resumable_folder(Path(out), study, force, carry_on=same) as folder:
        for part in shelf.glob("*.part") if force else ():
            part.unlink()
        for record in Path(out).glob(f"runs/*/{RECORD}") if force and label.is_file() else ():
            if re.fullmatch(r"(ssd|independent|dqn|search|unified)-\d+", record.parent.name):
                shutil.rmtree(record.parent)
        shelf.mkdir(exist_ok=True)
        label.write_text(name)
        yield Workshop(shelf, workers, progress, engine, care), folder
