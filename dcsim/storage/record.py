"""What a folder says of its run: a finished one's record, and an unfinished one's note."""

import hashlib
import json
import platform
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import tomli_w
from pydantic import BaseModel, JsonValue

from dcsim.errors import EXPECTED, UserError
from dcsim.scenario.grid import Grid
from dcsim.scenario.migration import from_version_1
from dcsim.scenario.scenario import Scenario
from dcsim.storage.folder import (
    CHECKPOINT,
    CHECKPOINTS,
    CONFIG,
    RECORD,
    RESULT_FILES,
    UNFINISHED,
    Folder,
    new_results,
    sha256,
)
from trace_tools.atomic import atomic_output

FORMAT_VERSION = 2
PACKAGES = ("dcsim", "numpy", "numba", "scipy", "torch", "cmaes", "pyarrow", "pyzmq")


class Record(BaseModel):
    kind: str
    command: list[str]
    versions: dict[str, str]
    scenario: Scenario | Grid
    result: dict[str, JsonValue]


def _without_none(value: Any) -> Any:
    """TOML has no null, and every key that can be one is so by default."""
    if isinstance(value, dict):
        return {key: _without_none(each) for key, each in value.items() if each is not None}
    return list(map(_without_none, value)) if isinstance(value, list) else value


def write_record(
    folder: Path,
    kind: str,
    scenario: Scenario | Grid,
    options: Sequence[str],
    result: Mapping[str, JsonValue],
) -> None:
    """Write the resolved config, and the record that describes the folder's other files."""
    config = _without_none(scenario.config.model_dump(mode="json"))
    (folder / CONFIG).write_text(tomli_w.dumps(config), "utf-8")
    files = sorted(file.name for file in folder.iterdir() if file.name in RESULT_FILES[1:])
    trace = ["--trace", scenario.trace] if scenario.trace else []
    record = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "command": ["dcsim", kind, CONFIG, *trace, *options],  # CONFIG is in this folder
        "versions": {"python": platform.python_version()} | {p: version(p) for p in PACKAGES},
        "scenario": scenario.model_dump(mode="json"),
        "result": result,
        "files": files,
        "hashes": {name: sha256(folder / name) for name in files},
    }
    record["checksum"] = _checksum(record)
    (folder / RECORD).write_text(json.dumps(record, indent=2, allow_nan=False), "utf-8")


def _checksum(record: Mapping[str, object]) -> str:
    content = {key: value for key, value in record.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def read_record(folder: Path) -> Record:
    if (folder / RECORD).exists():
        Folder(folder).check_unchanged(RECORD)
    try:
        record = json.loads((folder / RECORD).read_text("utf-8"))
        newer = record["format_version"] > FORMAT_VERSION
        whole = record["format_version"] == 1 or record.get("checksum") == _checksum(record)
        if record["format_version"] == 1:
            record["scenario"] = from_version_1(record["scenario"])
    except (OSError, ValueError, KeyError, TypeError):
        raise UserError(f"{folder} holds no finished run: it has no readable {RECORD}") from None
    if newer:
        raise UserError(f"{folder} is from a newer dcsim: upgrade to read it")
    if not whole:
        raise UserError(
            f"{folder / RECORD} is damaged, or was edited: restore it, or repeat the run"
        )
    with reading(folder):
        return Record.model_validate(record)


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Name the folder when what it holds, which an older one has no hashes of, makes no sense."""
    try:
        yield
    except EXPECTED:
        raise
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        ArithmeticError,
        StopIteration,
    ) as error:
        raise UserError(
            f"{folder} holds files that are damaged, edited or from another run "
            f"({str(error)[:100]!r}): restore them, or repeat the run"
        ) from error


class Unfinished(BaseModel):
    format_version: Literal[2] = 2
    kind: Literal["train", "compare", "sweep", "capacity"]
    scenario: Scenario | Grid
    arguments: dict[str, JsonValue]  # of the kind's function
    directory: str = ""  # where relative paths among them start
    points: list[str] = []  # the fingerprints of a sweep's scenarios
    code: dict[str, str] = {}  # of a user's learner

    def is_like(self, other: "Unfinished", argument: str) -> bool:
        """Say whether two notes agree in their scenario, their code and this argument."""
        ours, theirs = (
            (note.scenario.fingerprint, note.code, note.arguments.get(argument))
            for note in (self, other)
        )
        return ours == theirs


def read_unfinished(out: Path) -> Unfinished | None:
    try:
        stored = json.loads((out / UNFINISHED).read_bytes())
        if stored["format_version"] == 1:
            stored |= {"format_version": 2, "scenario": from_version_1(stored["scenario"])}
            if "care" in (arguments := stored["arguments"]):
                arguments["limits"] = arguments.pop("care")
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
            got_going = carry_on or folder.work_files(CHECKPOINTS, CHECKPOINT)
            if not got_going:
                clear_unfinished(folder)
            raise
    clear_unfinished(folder)
