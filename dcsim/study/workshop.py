"""Getting a study's parts done, and keeping them so that no work is done twice."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from dcsim.errors import RunError, UserError
from dcsim.model.grid import Grid
from dcsim.model.scenario import Scenario
from dcsim.runtime.messages import Message, decode, encode
from dcsim.runtime.plan import Care
from dcsim.study.engines import side_by_side
from dcsim.study.evaluation import Progress
from dcsim.study.folder import FORMAT_VERSION, read_record
from dcsim.study.ownership import CACHED, claim
from dcsim.study.parts import Part
from dcsim.study.unfinished import Unfinished, read_unfinished, resumable_results
from trace_tools.atomic import atomic_output

EFFORT = {"train": 8, "tune": 5, "bound": 2, "evaluate": 1}  # roughly; the longest go first
PARTS, LABEL = "parts", re.compile(r"(compare|sweep) (.* )?[0-9a-f]{64}")


def _header(key: str, content: bytes) -> bytes:
    checksum = hashlib.sha256(key.encode() + content).hexdigest()
    return f"dcsim part {FORMAT_VERSION} {checksum}".encode()


class Workshop:
    def __init__(
        self,
        shelf: Path | None,
        workers: int,
        progress: Progress,
        engine: str = "local",
        care: Care | None = None,
        reuses: bool = True,
    ) -> None:
        self.reuses = reuses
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
                    content = encode(result)
                    path.write_bytes(_header(order[index], content) + b"\n" + content)
            self.effort_done += EFFORT[todo[index].task]
            self.progress(self.effort_done, planned)
        return [self.done[key] for key in keys]

    def _take_from_shelf(self, key: str, part: Part) -> bool:
        if self.shelf and self.reuses and part.reusable:
            with suppress(OSError, RunError):  # a part that can't be trusted is done again
                header, _, content = (self.shelf / f"{key}.part").read_bytes().partition(b"\n")
                if header == _header(key, content):
                    self.done[key] = decode(content)
                    self.reused += 1
        return key in self.done


@contextmanager
def open_study(
    kind: Literal["compare", "sweep"],
    scenario: Scenario | Grid,
    arguments: dict[str, Any],
    out: str | Path | None,
    force: bool,
    workers: int,
    engine: str,
    progress: Progress,
    care: Care | None = None,
    runs: Sequence[str] = (),
    points: Sequence[str] = (),
) -> Iterator[tuple[Workshop, Path | None]]:
    """Yield a study's workshop and, given `out`, the place for its results.

    The same kind of study of the same config and trace carries on in its folder without `force`.
    `runs` are the folders that it will train into.
    """
    if not out:
        yield Workshop(None, workers, progress, engine, care), None
        return
    shelf = Path(out) / PARTS
    arguments = arguments | {"workers": workers, "engine": engine, "care": care and dict(care)}
    name = " ".join([kind, *arguments.get("vary", ()), scenario.fingerprint])
    study = Unfinished(kind=kind, scenario=scenario, arguments=arguments, points=list(points))
    with claim(Path(out)) as folder:
        label = _label(Path(out))
        same = not force and _is_same(Path(out), study, label, name)
        carry_on = same and label in (None, name)  # or it carries on with replacing another study
        inputs = arguments["policies"]
        with resumable_results(folder, study, force or same, carry_on, inputs, runs) as staging:
            shelf.mkdir(exist_ok=True)
            (shelf / "study.txt").write_text(label or name, "utf-8")
            yield (workshop := Workshop(shelf, workers, progress, engine, care, not force)), staging
        (shelf / "study.txt").write_text(name, "utf-8")
        if force:
            folder.remove_work(PARTS, CACHED, [shelf / f"{key}.part" for key in workshop.done])


def _label(out: Path) -> str | None:
    file = out / PARTS / "study.txt"
    label = file.read_text("utf-8", "replace") if file.exists() else None
    if label is not None and not LABEL.fullmatch(label):
        raise UserError(f"{file} is no run's file, so it is not replaced: move or delete it")
    return label


def _is_same(out: Path, study: Unfinished, label: str | None, name: str) -> bool:
    """Say whether the folder holds this study. Raise if it holds another."""
    earlier = read_unfinished(out)
    if earlier and (earlier.kind, earlier.scenario, earlier.arguments) == (
        study.kind,
        study.scenario,
        study.arguments,
    ):
        if earlier.points not in ([], study.points):
            raise UserError(
                f"a file that the unfinished study in {out} varies has changed since it began: "
                "restore it, or start over with --force"
            )
        return True
    if label is None:
        return False
    with suppress(UserError):  # another kind of run may have been forced in since
        label = (
            label if (earlier.kind if earlier else read_record(out)["kind"]) == study.kind else ""
        )
    if label != name:
        raise UserError(
            f"{out} holds a run of another config or trace, of another command or over other keys: "
            "choose another folder, or pass --force"
        )
    return True
