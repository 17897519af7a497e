"""Files, folders and archives as streams of tables. Nothing is unpacked to disk."""

import gzip
import io
import re
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path, PurePath
from typing import IO, cast

import pyarrow as pa
from isal import igzip, isal_zlib

from trace_tools.errors import TraceError
from trace_tools.tables import aligned, prometheus
from trace_tools.tables.parquet import as_csv

BLOCK_BYTES = 16 << 20
STDIN = Path("-")
DAMAGE = (
    EOFError,
    gzip.BadGzipFile,
    cast(type[Exception], isal_zlib.error),
    pa.ArrowInvalid,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)


@dataclass(frozen=True)
class Entry:
    """A file that users know as `name`. It was `found` in a folder or archive, or asked for."""

    name: str
    path: PurePath
    found: bool

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def stem(self) -> str:
        return PurePath(re.sub(r"(?i)\.gz$", "", self.path.name)).stem

    @property
    def table(self) -> str:
        """The name of the table that the file holds, or holds a numbered part of."""
        numbered = re.fullmatch(r"part-\d{5}-of-\d{5}", self.stem)
        return self.path.parent.name if numbered else self.stem

    def member(self, name: str) -> "Entry":
        member = Entry(f"{name} in {self.name}", PurePath(name), self.found)
        # Who asks for machine_meta.tar.gz asks for the machine_meta.csv in it.
        return member if member.stem == self.stem else replace(member, found=True)


# A table, in blocks of whole lines. They can be read only until the next table is opened.
Source = tuple[Entry, Iterator[bytes]]
Wanted = Callable[[Entry], bool]


def list_files(paths: Sequence[Path]) -> Iterator[Entry]:
    """Yield the files, and in a folder's place all the files under it."""
    for path in paths:
        if path == STDIN:
            yield Entry("standard input", path, found=False)
        elif path.is_dir():
            for file in sorted(path.rglob("*")):
                if file.is_file() and not _hidden(file.relative_to(path)):
                    yield Entry(str(file), file, found=True)
        else:
            yield Entry(str(path), path, found=False)


def open_all(
    files: Sequence[Entry], wanted: Wanted, progress: Callable[[float], None]
) -> Generator[Source, None, None]:
    """Yield the files' tables, but only `wanted` members of archives. Report the share read."""
    sizes = [0 if file.path == STDIN else Path(file.path).stat().st_size for file in files]
    done, total = 0, max(sum(sizes), 1)

    def watched(
        blocks: Iterator[bytes], name: str, stream: IO[bytes], size: int
    ) -> Iterator[bytes]:
        with _undamaged(name):
            for block in blocks:
                progress((done + (stream.tell() if size else 0)) / total)
                yield block

    for file, size in zip(files, sizes, strict=True):
        path = Path(file.path)
        with (
            nullcontext(sys.stdin.buffer) if path == STDIN else path.open("rb") as stream,
            _undamaged(file.name),
        ):
            for entry, blocks in _tables(file, stream, wanted):
                yield entry, watched(blocks, file.name, stream, size if stream.seekable() else 0)
        done += size


def _tables(entry: Entry, stream: IO[bytes], wanted: Wanted) -> Iterator[Source]:
    if entry.suffix in (".gz", ".tgz"):
        inner = entry.path.with_suffix(".tar" if entry.suffix == ".tgz" else "")
        with igzip.IGzipFile(fileobj=stream, mode="rb") as unpacked:
            yield from _tables(replace(entry, path=inner), cast(IO[bytes], unpacked), wanted)
    elif members := {".tar": _tar_members, ".zip": _zip_members}.get(entry.suffix):
        for name, open_member in members(stream):
            if not _hidden(PurePath(name)) and wanted(member := entry.member(name)):
                with open_member() as data:
                    yield from _tables(member, data, wanted)
    else:
        yield entry, as_csv(stream) if entry.suffix == ".parquet" else _text(entry, stream)


def _text(entry: Entry, stream: IO[bytes]) -> Iterator[bytes]:
    """Yield the table with one mark between its cells, however it was written."""
    first = _read_block(stream)
    if prometheus.START.match(first):
        yield from prometheus.as_csv(entry.name, first + stream.read())
    else:
        blocks, rewrite = _whole_lines(first, stream), aligned.with_tabs(first)
        yield from map(rewrite, blocks) if rewrite else blocks


Members = Iterator[tuple[str, Callable[[], IO[bytes]]]]


def _tar_members(stream: IO[bytes]) -> Members:
    with tarfile.open(fileobj=stream, mode="r:") as archive:
        for member in archive:
            if member.isfile():
                yield (
                    member.name,
                    partial(cast(Callable[..., IO[bytes]], archive.extractfile), member),
                )
    # tarfile takes a missing or broken header for the end, which is really marked by zeros.
    if set(stream.read(tarfile.BLOCKSIZE)) != {0}:
        raise tarfile.ReadError("no end of archive")
    while stream.read(BLOCK_BYTES):
        pass  # gzip checks its sum at the very end


def _zip_members(stream: IO[bytes]) -> Members:
    def open_member(member: zipfile.ZipInfo) -> IO[bytes]:
        try:
            return archive.open(member)
        except RuntimeError as error:  # a password, or a rare compression
            raise TraceError(f"can't read {member.filename} ({error}): unpack it first") from error

    with zipfile.ZipFile(stream) as archive:
        for member in archive.infolist():
            if not member.is_dir():
                yield member.filename, partial(open_member, member)


def _hidden(path: PurePath) -> bool:
    return any(part.startswith((".", "__MACOSX")) and part != ".." for part in path.parts)


@contextmanager
def _undamaged(name: str) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise TraceError(
            f"{name} is cut short or damaged ({error}): download or pack it again"
        ) from error


def _read_block(stream: IO[bytes]) -> bytes:
    """From a plain file, read up to the end of a line, which spares copying the block."""
    if type(stream) is not io.BufferedReader or not stream.seekable():
        return stream.read(BLOCK_BYTES)
    start = stream.tell()
    stream.seek(start + BLOCK_BYTES)
    more = len(stream.readline(BLOCK_BYTES))
    stream.seek(start)
    return stream.read(BLOCK_BYTES + more)


def _whole_lines(first: bytes, stream: IO[bytes]) -> Iterator[bytes]:
    if len(first) < BLOCK_BYTES:  # the whole table, whose last line counts even without an end
        yield first
        return
    rest = b""
    for data in chain([first], iter(partial(_read_block, stream), b"")):
        # A last CR may be half of a CRLF.
        if end := data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1:
            yield rest + memoryview(data)[:end] if rest or end < len(data) else data
            rest = data[end:]
        else:
            rest = (rest + data)[:BLOCK_BYTES]  # no row is this long, so memory need not follow
    if rest:
        yield rest
