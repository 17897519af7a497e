"""Files, compressed files and archives as streams of tables. Nothing is unpacked to disk."""

import gzip
import tarfile
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, cast

from trace_tools.errors import TraceError

BLOCK_BYTES = 4 << 20
DAMAGE = (EOFError, gzip.BadGzipFile, tarfile.TarError, zlib.error)


@dataclass(frozen=True)
class Source:
    """One table. `blocks` are whole lines, and must be used up before the next table is opened."""

    name: str
    stem: str
    blocks: Iterator[bytes]


def open_all(
    paths: Sequence[Path], progress: Callable[[float], None]
) -> Generator[Source, None, None]:
    """Yield the tables in all the files. `progress` is told the share of their bytes done."""
    sizes = [path.stat().st_size for path in paths]
    done, total = 0, max(sum(sizes), 1)

    def on_read(position: int) -> None:
        progress((done + position) / total)

    for path, size in zip(paths, sizes, strict=True):
        yield from open_tables(path, on_read)
        done += size


def open_tables(path: Path, on_read: Callable[[int], None]) -> Iterator[Source]:
    """Yield the tables in a file. `on_read` is told how many of the file's bytes are done."""
    with path.open("rb") as file:

        def source(name: str, member: str, stream: IO[bytes]) -> Source:
            return Source(name, PurePath(member).stem, blocks(stream))

        def blocks(stream: IO[bytes]) -> Iterator[bytes]:
            try:
                for block in _whole_lines(stream):
                    on_read(file.tell() if file.seekable() else 0)
                    yield block
            except DAMAGE as error:
                raise _damaged(path, error) from error

        name = path.name.lower()
        compressed = name.endswith((".gz", ".tgz"))
        stream = cast(IO[bytes], gzip.GzipFile(fileobj=file) if compressed else file)
        if not name.endswith((".tar", ".tar.gz", ".tgz")):
            yield source(str(path), path.stem if compressed else path.name, stream)
            return
        try:
            with tarfile.open(fileobj=stream, mode="r:") as archive:
                for member in archive:
                    hidden = PurePath(member.name).name.startswith(".")
                    if member.isfile() and not hidden and (data := archive.extractfile(member)):
                        yield source(f"{member.name} in {path}", member.name, data)
            while stream.read(BLOCK_BYTES):
                pass  # gzip checks its sum at the very end
        except DAMAGE as error:
            raise _damaged(path, error) from error


def _damaged(path: Path, error: Exception) -> TraceError:
    return TraceError(f"{path} is cut short or damaged ({error}): download or pack it again")


def _whole_lines(stream: IO[bytes]) -> Iterator[bytes]:
    rest = b""
    while data := stream.read(BLOCK_BYTES):
        # A last CR may be half of a CRLF.
        if end := 1 + max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)):
            yield rest + memoryview(data)[:end]
            rest = data[end:]
        else:
            rest = (rest + data)[:BLOCK_BYTES]  # no row is this long, so memory need not follow
    if rest:
        yield rest
