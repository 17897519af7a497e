"""What a run may write, replace or delete in its folder: only what a run wrote there itself.

Results are on a list, with their hashes, so a file that the user has changed is theirs. Work in
progress has names that hold a hash, and is known by those.
"""

import fcntl
import hashlib
import json
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from dcsim.errors import UserError
from trace_tools.atomic import atomic_output

LIST, RECORD = ".dcsim-files.json", "run.json"
PAGE, REPORT = "report.html", "report"
CONFIG, UNFINISHED = "config.toml", "unfinished.json"
TABLES = (
    *("episodes", "blocks", "load", "learning", "ticks", "decisions", "sweep"),
    *("waits", "schedule", "demand"),
)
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
    *("waits", "queues", "resources", "memory", "gpus", "schedule"),
    *(
        "capacity",
        "purchases",
        "losses",
        "service",
        "year",
        "peaks",
        "demand",
        "sensitivity",
        "savings",
    ),
)
REPORT_FILES = (
    PAGE,
    *(f"{REPORT}/{name}.{end}" for name in DRAWN for end in ("csv", "md", "tex", "svg", "pdf")),
)
CHECKPOINTS = ".checkpoints"
STAGING = re.compile(r"\.partial-[0-9a-f]{16}")
CHECKPOINT = re.compile(
    r"\.?(combiner|site\d+)-\d+-[0-9a-f]{16}\.safetensors(\.[0-9a-f]{8}\.part)?"
)
CACHED = re.compile(r"[a-z]+-[0-9a-f]{24}\.part")
UNHASHED = "*"  # in place of a hash, for a file from before there was a list


def is_folder(policy: str | Path) -> bool:
    """`Path.is_dir` raises for text that is too long for a name, as a tuned policy's is."""
    return os.path.isdir(policy)  # noqa: PTH112


class _List(msgspec.Struct):
    files: dict[str, list[str]]  # two hashes while a file is being replaced
    format_version: int = 1


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_report(name: str) -> bool:
    return name == PAGE or name.startswith(f"{REPORT}/")


class Folder:
    """A run's folder. Files are named by their paths within it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._hashes = msgspec.json.decode((path / LIST).read_bytes(), type=_List).files
        except (OSError, msgspec.MsgspecError):
            self._hashes = {name: [own] for name, own in _unlisted_files(path).items()}

    @property
    def listed(self) -> list[str]:
        return list(self._hashes)

    def owns(self, name: str) -> bool:
        """Say whether this file is there, as a run wrote it."""
        file, hashes = self.path / name, self._hashes.get(name, [])
        inside = not file.is_symlink() and file.resolve().is_relative_to(self.path.resolve())
        return (
            bool(hashes)
            and inside
            and file.is_file()
            and (UNHASHED in hashes or sha256(file) in hashes)
        )

    def check_unchanged(self, name: str) -> None:
        """Refuse to believe a file that is not as it was written."""
        file, hashes = self.path / name, self._hashes.get(name, [UNHASHED])
        if UNHASHED not in hashes and not (file.is_file() and sha256(file) in hashes):
            raise UserError(
                f"{file} is missing or damaged, or was edited: restore it, or repeat the run"
            )

    def check_free(self, names: Iterable[str]) -> None:
        """Refuse to go on if one of these files could not be written without a loss."""
        for name in names:
            file = self.path / name
            if os.path.lexists(file) and not self.owns(name):
                why = (
                    "has changed since a run wrote it"
                    if name in self._hashes
                    else "is no run's file"
                )
                raise UserError(f"{file} {why}, so it is not replaced: move or delete it")
            for parent in list(Path(name).parents)[:-1]:
                if (above := self.path / parent).is_symlink() or above.is_file():
                    raise UserError(f"{above} is in the way of the run's own folder: move it")

    @contextmanager
    def replacing(self, outdated: Callable[[str], bool]) -> Iterator[Path]:
        """Yield a place to write to. On success its files move in, and the `outdated` ones go."""
        for entry in filter(_is_staging, self.path.iterdir()):  # of a run that was killed
            shutil.rmtree(entry)
        staging = self.path / f".partial-{secrets.token_hex(8)}"
        staging.mkdir()
        try:
            yield staging
            self._publish(staging, outdated)
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def _publish(self, staging: Path, outdated: Callable[[str], bool]) -> None:
        """The record goes first and comes last, so that a folder with a record is always whole."""
        files = (file for file in staging.rglob("*") if file.is_file())
        new = {file.relative_to(staging).as_posix(): [sha256(file)] for file in files}
        self.check_free(new)
        gone = [name for name in self._hashes if name in new or outdated(name)]
        self._store(self._hashes | {n: self._hashes.get(n, []) + own for n, own in new.items()})
        for name in filter(self.owns, (name for name in gone if name.endswith(f"/{RECORD}"))):
            Folder((self.path / name).parent).forget_report()
        for name in filter(self.owns, sorted(gone, key=lambda name: name != RECORD)):
            self._remove(self.path / name)
        for name in sorted(new, key=lambda name: name == RECORD):
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).replace(self.path / name)
        self._store({name: own for name, own in self._hashes.items() if name not in gone} | new)

    def forget_report(self) -> None:
        """Remove what was drawn of a study's trained seed, which the study is about to replace."""
        for name in filter(self.owns, filter(is_report, self._hashes)):
            self._remove(self.path / name)
        (self.path / LIST).unlink(missing_ok=True)

    def _store(self, hashes: dict[str, list[str]]) -> None:
        with atomic_output(self.path / LIST, force=True) as path:
            path.write_bytes(msgspec.json.encode(_List(hashes)))
        self._hashes = hashes

    def work_files(self, folder: str, names: re.Pattern[str]) -> list[Path]:
        files = (self.path / folder).glob("*")
        return [file for file in files if names.fullmatch(file.name) and file.is_file()]

    def remove_work(self, folder: str, names: re.Pattern[str], keep: Iterable[Path] = ()) -> None:
        for file in set(self.work_files(folder, names)) - set(keep):
            self._remove(file)

    def _remove(self, file: Path) -> None:
        file.unlink(missing_ok=True)
        with suppress(OSError):  # and the folders that this leaves empty
            for parent in list(file.relative_to(self.path).parents)[:-1]:
                (self.path / parent).rmdir()


def _is_staging(entry: Path) -> bool:
    return bool(STAGING.fullmatch(entry.name)) and entry.is_dir() and not entry.is_symlink()


def _unlisted_files(path: Path) -> dict[str, str]:
    """A record names its files, from version 2 with their hashes. Its own is inside it."""
    names: list[str] = []
    hashes: dict[str, str] = {}
    with suppress(OSError, ValueError, LookupError, TypeError):
        record = json.loads((path / RECORD).read_bytes())
        names += [RECORD, *map(str, record["files"])]
        hashes |= record.get("hashes", {})
        for row in record["result"]["policies"] if record["kind"] == "compare" else ():
            first = record["scenario"].get("config", record["scenario"])["seed"]
            for seed in range(first, first + row["seeds"]) if row["learning"] else ():
                run = f"runs/{row['name']}-{seed}"
                hashes |= {f"{run}/{n}": own for n, own in _unlisted_files(path / run).items()}
    with suppress(OSError, ValueError):
        drawn = [".written", *(path / REPORT / ".written").read_text("utf-8").split()]
        logs = (path / REPORT).glob("tensorboard/*/events.out.tfevents.dcsim")
        names += [PAGE, *(f"{REPORT}/{name}" for name in drawn)]
        names += [log.relative_to(path).as_posix() for log in logs]
    return dict.fromkeys(names, UNHASHED) | hashes


@contextmanager
def claim(path: Path) -> Iterator[Folder]:
    """Keep other runs out of a folder. The lock goes with the process, however that ends."""
    created = not path.exists()
    path.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"another run is writing to {path}: choose another folder") from None
        try:
            yield Folder(path)
        finally:
            if created:
                with suppress(OSError):
                    path.rmdir()
    finally:
        os.close(descriptor)


def is_empty(path: Path) -> bool:
    return all(entry.name == LIST or _is_staging(entry) for entry in path.iterdir())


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
        p.relative_to(root).as_posix() for p in places if is_folder(p) and p.is_relative_to(root)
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


def store(path: Path, files: Mapping[str, bytes], outdated: Callable[[str], bool]) -> None:
    """Put what was drawn into a run's folder, in place of what was drawn before."""
    with claim(path) as folder, folder.replacing(outdated) as staging:
        for name, content in files.items():
            (staging / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).write_bytes(content)
