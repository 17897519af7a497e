"""The Parquet formats that the trace tools write. Each file names its format and version."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from trace_tools.errors import TraceError


@dataclass(frozen=True)
class Format:
    """Users know a file of this format as a `noun`, and make one with `command`.

    Every version up to `version` is read. A file is stamped with the lowest that holds its
    content, so that an older dcsim opens what it can read whole and refuses the rest.
    """

    name: str
    version: int
    noun: str
    command: str

    def stamp(self, version: int) -> dict[str, str]:
        return {"format": self.name, "format_version": str(version)}

    def open(self, path: Path) -> tuple[pq.ParquetFile, dict[str, str]]:
        """Return the file and its key-value metadata, if it has this format in a known version."""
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
        known = [str(version) for version in range(1, self.version + 1)]
        if (version := stored.get("format_version")) not in known:
            raise TraceError(
                f"{path} is a {self.noun} of format {version} and this dcsim reads up to "
                f"format {self.version}: upgrade dcsim"
            )
        return file, stored


# 2 adds cores; 3 adds memory and the mark of normalised CPU
SERIES = Format("dcsim-series", 3, "series file", "dcsim trace import")
# 2 adds sites; 3 adds memory, GPUs, estimates, deadlines, gangs and marks
JOBS = Format("dcsim-jobs", 3, "job table", "dcsim trace jobs")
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
