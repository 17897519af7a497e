"""A run's folder. Results appear in it together, once the run has succeeded."""

import hashlib
import json
import platform
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import tomli_w

from dcsim.errors import EXPECTED, UserError
from dcsim.model.grid import Grid
from dcsim.model.migration import from_version_1
from dcsim.model.scenario import Scenario
from dcsim.study.ownership import PAGE, RECORD, REPORT, Folder, claim, is_empty, sha256

FORMAT_VERSION = 2
CONFIG, UNFINISHED = "config.toml", "unfinished.json"
TABLES = ("episodes", "blocks", "load", "learning", "ticks", "decisions", "sweep")
RESULT_FILES = (RECORD, CONFIG, "weights.safetensors", *(f"{name}.parquet" for name in TABLES))
DRAWN = (
    "results",
    "days",
    "learners",
    "differences",
    "learning",
    "load",
    "offloads",
    "curves",
    "gridworld",
)
REPORT_FILES = (
    PAGE,
    *(f"{REPORT}/{name}.{end}" for name in DRAWN for end in ("csv", "md", "tex", "svg", "pdf")),
)
PACKAGES = ("dcsim", "numpy", "numba", "scipy", "torch", "cmaes", "pyarrow", "pyzmq")


@contextmanager
def results_folder(path: Path, force: bool, inputs: Iterable[object] = ()) -> Iterator[Path]:
    """Yield a place to write to. On success its files replace the earlier run's, and no others."""
    with claim(path) as folder, new_results(folder, force, inputs=inputs) as staging:
        yield staging


@contextmanager
def new_results(
    folder: Folder,
    force: bool,
    carry_on: bool = False,
    inputs: Iterable[object] = (),
    runs: Iterable[str] = (),
) -> Iterator[Path]:
    """`inputs` are policies, which stay if they lie in the folder. `runs` will be trained.

    A study that carries on keeps the runs that it trained earlier.
    """
    if not (force or carry_on or is_empty(folder.path)):
        raise UserError(f"{folder.path} is not empty: choose another folder, or pass --force")
    root, places = folder.path.resolve(), [Path(str(each)).resolve() for each in inputs]
    played = [
        p.relative_to(root).as_posix() for p in places if p.is_dir() and p.is_relative_to(root)
    ]
    for name in sorted(set(played) & {".", *(() if carry_on else runs)}):
        raise UserError(
            f"{folder.path / name} is both a policy and the output: choose another folder"
        )
    trained = [f"{run}/{name}" for run in runs for name in RESULT_FILES]
    folder.check_free([*RESULT_FILES, *REPORT_FILES, *trained])
    kept = tuple(f"{name}/" for name in (*played, *(["runs"] if carry_on else ())))
    with folder.replacing(lambda name: not name.startswith(kept)) as staging:
        yield staging


def draw_report(out: str | Path) -> None:
    from dcsim.study.report.page import write_report  # matplotlib is slow to import

    write_report(Path(out))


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
    result: Mapping[str, Any],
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


def restate_record(folder: Path, scenario: Scenario | Grid) -> None:
    """Make a training run's record name the scenario's own files, and not a worker's copies."""
    record = read_record(folder)
    write_record(folder, record["kind"], scenario, record["command"][-2:], record["result"])


def _checksum(record: Mapping[str, object]) -> str:
    content = {key: value for key, value in record.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def read_record(folder: Path) -> dict[str, Any]:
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
    return record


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
