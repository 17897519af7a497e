"""Output files that appear whole or not at all."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from trace_tools.errors import TraceError

IN_MEMORY_BYTES = 32 << 20


@contextmanager
def atomic_output(path: Path, *, force: bool, inputs: Sequence[Path] = ()) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place if the block succeeds."""
    if path.exists() and any(map(path.samefile, inputs)):
        raise TraceError(f"{path} is also an input: choose another name for the output")
    _check_free(path, force)
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        scratch.touch()  # fail now, not after the work
        scratch.unlink()
    except OSError as error:
        raise TraceError(f"can't write {path}: {error.strerror}") from error
    try:
        yield scratch
        _check_free(path, force)  # another program may have written it meanwhile
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def scratch_beside(path: Path) -> IO[bytes]:
    """Open a file that vanishes when closed. The system's folder for such often lives in memory."""
    return SpooledTemporaryFile(IN_MEMORY_BYTES, dir=str(path.parent))


def _check_free(path: Path, force: bool) -> None:
    if path.exists() and not path.is_file():
        raise TraceError(f"{path} is not a regular file: give the output a file's name")
    if path.exists() and not force:
        raise TraceError(f"{path} exists: choose another name, or pass --force to replace it")
