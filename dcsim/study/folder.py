"""A run's folder. Results appear in it together, once the run has succeeded."""

import json
import platform
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import tomli_w

from dcsim.errors import UserError
from dcsim.model.scenario import Scenario

FORMAT_VERSION = 1
RECORD, CONFIG = "run.json", "config.toml"
PACKAGES = ("dcsim", "numpy", "numba", "scipy", "torch", "cmaes", "pyarrow", "pyzmq")


@contextmanager
def results_folder(path: Path, force: bool) -> Iterator[Path]:
    """Yield a place to write to. On success its files replace the earlier run's, and no others."""
    staging = path / ".partial"
    created = not path.exists()
    if not created and not force and any(entry != staging for entry in path.iterdir()):
        raise UserError(f"{path} is not empty: choose another folder, or pass --force")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        yield staging
        _publish(staging, path)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        if created:
            with suppress(OSError):
                path.rmdir()


def _publish(staging: Path, path: Path) -> None:
    """The record goes first and comes last, so that a folder with a record is always whole."""
    staged = (file for file in staging.rglob("*") if file.is_file() and file != staging / RECORD)
    files = sorted(file.relative_to(staging).as_posix() for file in staged)
    _store_record(staging, read_record(staging) | {"files": files})
    with suppress(UserError):
        for name in (RECORD, *read_record(path).get("files", ())):
            if (path / name).resolve().is_relative_to(path.resolve()):
                (path / name).unlink(missing_ok=True)
    for name in (*files, RECORD):
        (path / name).parent.mkdir(exist_ok=True)
        (staging / name).replace(path / name)


def write_record(
    folder: Path, kind: str, scenario: Scenario, options: Sequence[str], result: Mapping[str, Any]
) -> None:
    """Write the resolved config, and the record that describes the folder's other files."""
    config = scenario.config.model_dump(mode="json", exclude_none=True)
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


def _store_record(folder: Path, record: Mapping[str, Any]) -> None:
    (folder / RECORD).write_text(json.dumps(record, indent=2, allow_nan=False), "utf-8")


def read_record(folder: Path) -> dict[str, Any]:
    try:
        record = json.loads((folder / RECORD).read_text("utf-8"))
        newer = record["format_version"] > FORMAT_VERSION
    except (OSError, ValueError, KeyError, TypeError):
        raise UserError(f"{folder} holds no finished run: it has no readable {RECORD}") from None
    if newer:
        raise UserError(f"{folder} is from a newer dcsim: upgrade to read it")
    return record
