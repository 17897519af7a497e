"""A study's finished items of work, kept in its folder so that none is done twice."""

import hashlib
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib import resources
from importlib.metadata import version
from pathlib import Path

from dcsim.errors import UserError
from dcsim.storage.folder import CACHED, claim, sha256
from dcsim.storage.record import (
    FORMAT_VERSION,
    PACKAGES,
    Unfinished,
    read_record,
    read_unfinished,
    resumable_results,
)
from trace_tools.atomic import atomic_output

PARTS, LABEL = "parts", re.compile(r"(compare|sweep|capacity) (.* )?[0-9a-f]{64}")


@cache
def code_digest() -> str:
    """Hash dcsim's own source, and the versions of the libraries that compute for it."""
    roots = (Path(str(resources.files(name))) for name in ("agents", "dcsim", "trace_tools"))
    sources = [sha256(file) for root in roots for file in sorted(root.rglob("*.py"))]
    return hashlib.sha256(" ".join([*sources, *map(version, PACKAGES)]).encode()).hexdigest()


class Cache:
    """Bytes by key. One that is damaged counts as missing, as all do unless it `reuses`."""

    def __init__(self, folder: Path, reuses: bool) -> None:
        self.folder, self.reuses, self.written = folder, reuses, list[Path]()

    def get(self, key: str) -> bytes | None:
        with suppress(OSError):
            header, _, content = (self.folder / f"{key}.part").read_bytes().partition(b"\n")
            if self.reuses and header == _header(key, content):
                return zlib.decompress(content)
        return None

    def put(self, key: str, content: bytes) -> None:
        self.written.append(self.folder / f"{key}.part")
        content = zlib.compress(content, 1)
        with atomic_output(self.written[-1], force=True) as path:
            path.write_bytes(_header(key, content) + b"\n" + content)


def _header(key: str, content: bytes) -> bytes:
    checksum = hashlib.sha256(key.encode() + content).hexdigest()
    return f"dcsim part {FORMAT_VERSION} {checksum}".encode()


@contextmanager
def open_study(
    out: Path, study: Unfinished, force: bool, inputs: Sequence[str], runs: Sequence[str]
) -> Iterator[tuple[Cache, Path]]:
    """Yield a study's cache and the place for its results. `runs` are the folders it trains into.

    The same kind of study of the same config and trace carries on in its folder without `force`.
    """
    varied = keys if isinstance(keys := study.arguments.get("vary"), dict) else {}
    name = " ".join([study.kind, *varied, study.scenario.fingerprint])
    with claim(out) as folder:
        label, parts = _label(out), Cache(out / PARTS, reuses=not force)
        same = not force and _is_same(out, study, label, name)
        carry_on = same and label in (None, name)  # or it carries on with replacing another study
        with resumable_results(folder, study, force or same, carry_on, inputs, runs) as staging:
            parts.folder.mkdir(exist_ok=True)
            (parts.folder / "study.txt").write_text(label or name, "utf-8")
            yield parts, staging
        (parts.folder / "study.txt").write_text(name, "utf-8")
        if force:
            folder.remove_work(PARTS, CACHED, parts.written)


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
        label = label if (earlier.kind if earlier else read_record(out).kind) == study.kind else ""
    if label != name:
        raise UserError(
            f"{out} holds a run of another config or trace, of another command or over other keys: "
            "choose another folder, or pass --force"
        )
    return True
