"""A run's folder. Results appear in it together, once the run has succeeded."""

import fcntl
import json
import os
import platform
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import tomli_w

from dcsim.errors import UserError
from dcsim.model.grid import Grid
from dcsim.model.migration import from_version_1
from dcsim.model.scenario import Scenario

FORMAT_VERSION = 2
RECORD, CONFIG, UNFINISHED = "run.json", "config.toml", "unfinished.json"
TABLES = ("episodes", "blocks", "load", "learning", "ticks", "decisions", "sweep")
RESULT_FILES = (RECORD, CONFIG, "weights.safetensors", *(f"{name}.parquet" for name in TABLES))
PACKAGES = ("dcsim", "numpy", "numba", "scipy", "torch", "cmaes", "pyarrow", "pyzmq")


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Keep other runs out of a folder. The lock goes with the process, however that ends."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"another run is writing to {path}: choose another folder") from None
        yield
    finally:
        os.close(descriptor)


@contextmanager
def results_folder(
    path: Path, force: bool, carry_on: bool = False, then: Callable[[], None] = lambda: None
) -> Iterator[Path]:
    """Yield a place to write to. On success its files replace the earlier run's, and no others."""
    staging, created = path / ".partial", not path.exists()
    path.mkdir(parents=True, exist_ok=True)
    with exclusive(path):
        if force and not carry_on:
            _spare_others_files(path)
        elif not carry_on and any(entry != staging for entry in path.iterdir()):
            raise UserError(f"{path} is not empty: choose another folder, or pass --force")
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            yield staging
            _publish(staging, path)
            then()
        finally:
            shutil.rmtree(staging, ignore_errors=True)
            if created:
                with suppress(OSError):
                    path.rmdir()


def _own_files(path: Path) -> list[str]:
    with suppress(UserError):
        return [RECORD, *read_record(path).get("files", ())]
    return []


def _spare_others_files(path: Path) -> None:
    for name in sorted(set(RESULT_FILES) - set(_own_files(path))):
        if (path / name).exists():
            raise UserError(
                f"{path / name} is not from a finished run, so it is not replaced: move it"
            )


def keep_apart(out: str | Path | None, policies: Iterable[object]) -> None:
    """Refuse to write over a trained run that is being played."""
    if (
        out
        and Path(out).is_dir()
        and Path(out).resolve() in (Path(str(p)).resolve() for p in policies)
    ):
        raise UserError(f"{out} is both a policy and the output: choose another folder")


def draw_report(out: str | Path) -> None:
    from dcsim.study.report.page import write_report  # matplotlib is slow to import

    write_report(Path(out))


def _without_none(value: Any) -> Any:
    """TOML has no null, and every key that can be one is so by default."""
    if isinstance(value, dict):
        return {key: _without_none(each) for key, each in value.items() if each is not None}
    return list(map(_without_none, value)) if isinstance(value, list) else value


def _publish(staging: Path, path: Path) -> None:
    """The record goes first and comes last, so that a folder with a record is always whole."""
    staged = (file for file in staging.rglob("*") if file.is_file() and file != staging / RECORD)
    files = sorted(file.relative_to(staging).as_posix() for file in staged)
    _store_record(staging, read_record(staging) | {"files": files})
    for name in _own_files(path):
        if (path / name).resolve().is_relative_to(path.resolve()):
            (path / name).unlink(missing_ok=True)
    for name in (*files, RECORD):
        (path / name).parent.mkdir(exist_ok=True)
        (staging / name).replace(path / name)


def write_record(
    folder: Path,
    kind: str,
    scenario: Scenario | Grid,
    options: Sequence[str],
    result: Mapping[str, Any],
) -> None:
    """Write the resolved config, and the record that describes the folder's other files."""
    config = _without_none(scenario.config.model_dump(mode="json"))
    (folder / CONFIG).write_text(tomli_w.dumps(config), "utf-8")
    trace = ["--trace", scenario.trace] if scenario.trace else []
    record = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "command": ["dcsim", kind, CONFIG, *trace, *options],  # CONFIG is in this folder
        "versions": {"python": platform.python_version()} | {p: version(p) for p in PACKAGES},
        "scenario": scenario.model_dump(mode="json"),
        "result": result,
    }
    _store_record(folder, record)


def restate_record(folder: Path, scenario: Scenario | Grid) -> None:
    """Make a training run's record name the scenario's own files, and not a worker's copies."""
    record = read_record(folder)
    write_record(folder, record["kind"], scenario, record["command"][-2:], record["result"])
    _store_record(folder, read_record(folder) | {"files": record["files"]})


def _store_record(folder: Path, record: Mapping[str, Any]) -> None:
    (folder / RECORD).write_text(json.dumps(record, indent=2, allow_nan=False), "utf-8")


def read_record(folder: Path) -> dict[str, Any]:
    try:
        record = json.loads((folder / RECORD).read_text("utf-8"))
        newer = record["format_version"] > FORMAT_VERSION
        if record["format_version"] == 1:
            record["scenario"] = from_version_1(record["scenario"])
    except (OSError, ValueError, KeyError, TypeError):
        raise UserError(f"{folder} holds no finished run: it has no readable {RECORD}") from None
    if newer:
        raise UserError(f"{folder} is from a newer dcsim: upgrade to read it")
    return record
