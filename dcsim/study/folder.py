"""A run's folder. Results appear in it together, once the run has succeeded."""

import json
import platform
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import tomli_w

from dcsim.errors import UserError
from dcsim.model.scenario import Scenario

FORMAT_VERSION = 1
RECORD = "run.json"
PACKAGES = ("dcsim", "numpy", "numba", "scipy", "torch", "pyarrow", "pyzmq")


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
        for name in _earlier_files(path):
            (path / name).unlink(missing_ok=True)
        for entry in sorted(staging.iterdir(), key=lambda entry: entry.name == RECORD):
            entry.replace(path / entry.name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        if created:
            with suppress(OSError):
                path.rmdir()


def _earlier_files(path: Path) -> list[str]:
    try:
        return [RECORD, *(Path(name).name for name in read_record(path)["files"])]
    except UserError:
        return []


def write_record(folder: Path, kind: str, scenario: Scenario, result: Mapping[str, Any]) -> None:
    """Write the resolved config, and the record that describes the folder's other files."""
    config = scenario.config.model_dump(mode="json", exclude_none=True)
    (folder / "config.toml").write_text(tomli_w.dumps(config), "utf-8")
    record = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "versions": {"python": platform.python_version()} | {p: version(p) for p in PACKAGES},
        "scenario": scenario.model_dump(mode="json"),
        "result": result,
        "files": sorted(entry.name for entry in folder.iterdir()),
    }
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
