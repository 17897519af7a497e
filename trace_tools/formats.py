"""The Parquet formats that the trace tools write. Each file names its format and version."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from trace_tools.errors import TraceError


@dataclass(frozen=True)
class Format:
    """Users know a file of this format as a `noun`, and make one with `command`."""

    name: str
    version: int
    noun: str
    command: str

    @property
    def stamp(self) -> dict[str, str]:
        return {"format": self.name, "format_version": str(self.version)}

    def open(self, path: Path) -> tuple[pq.ParquetFile, dict[str, str]]:
        """Return the file and its key-value metadata, if it has this format and version."""
        if not path.is_file():
            raise TraceError(f"there is no file {path}")
        cure = f"make one with `{self.command} FILE -o OUT.parquet`"
        try:
            file = pq.ParquetFile(pa.OSFile(str(path)), page_checksum_verification=True)
        except PermissionError:
            raise
        except (pa.ArrowException, OSError) as error:
            raise TraceError(f"{path} is not a {self.noun}, or is cut short: {cure}") from error
        stored = {
            key.decode(errors="replace"): value.decode(errors="replace")
            for key, value in (file.metadata.metadata or {}).items()
        }
        if (name := stored.get("format")) != self.name:
            other = next((f" but a {one.noun}" for one in FORMATS if one.name == name), "")
            raise TraceError(f"{path} is not a {self.noun}{other}: {cure}")
        if (version := stored.get("format_version")) != str(self.version):
            raise TraceError(
                f"{path} is a {self.noun} of format {version} and this dcsim reads format "
                f"{self.version}: upgrade dcsim"
            )
        return file, stored


SERIES = Format("dcsim-series", 1, "series file", "dcsim trace import")
JOBS = Format("dcsim-jobs", 1, "job table", "dcsim trace jobs")
FORMATS = (SERIES, JOBS)


def format_of(path: Path) -> Format | None:
    """Return the format of a file that the trace tools wrote, and None for any other."""
    for known in FORMATS:
        with suppress(TraceError):
            known.open(path)
            return known
    return None


def damaged(path: Path, error: Exception) -> TraceError:
    return TraceError(f"{path} is damaged ({error}): import it again")
