"""One process's parts of a run's checkpoints.

The sites write their parts and then the combiner writes its own. A run resumes from the latest
round of which every part is whole, so no failure at any moment destroys the checkpoint before it.
"""

import hashlib
import json
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from dcsim.errors import RunError, UserError
from dcsim.policies.weights import Arrays
from trace_tools.atomic import atomic_output

FORMAT_VERSION = 1
ABOUT = "about"  # JSON, stored as one more array so that the file's hash covers it


class Checkpoints:
    """Files are named for their owner, the rounds done and the hash of their content."""

    def __init__(self, folder: str | None, owner: str) -> None:
        self.kept = folder is not None
        self.folder = Path(folder or os.devnull)
        self.prefix = f"{owner}-"

    def _files(self, rounds: int | str = "*") -> list[Path]:
        return sorted(self.folder.glob(f"{self.prefix}{rounds}-*.safetensors"))

    def _rounds(self, file: Path) -> int:
        return int(file.name.removeprefix(self.prefix).partition("-")[0])

    def _whole(self, file: Path) -> bool:
        with file.open("rb") as stream:
            return file.stem.endswith(hashlib.file_digest(stream, "sha256").hexdigest()[:16])

    def whole_rounds(self) -> list[int]:
        return sorted({self._rounds(file) for file in self._files() if self._whole(file)})

    def save(
        self, rounds: int, arrays: Arrays, about: dict[str, Any], keep: Collection[int]
    ) -> None:
        """Write a part, after removing all others but those of the rounds in `keep`."""
        self.remove(keep)
        text = json.dumps({"format_version": FORMAT_VERSION} | about).encode()
        arrays = arrays | {ABOUT: np.frombuffer(text, np.uint8)}
        content = save({name: np.asarray(array, order="C") for name, array in arrays.items()})
        name = f"{self.prefix}{rounds}-{hashlib.sha256(content).hexdigest()[:16]}.safetensors"
        try:
            with atomic_output(self.folder / name, force=True) as path, path.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise RunError(
                f"a checkpoint could not be written to {self.folder}: {error.strerror}. "
                "The earlier ones are kept"
            ) from None

    def load(self, rounds: int) -> tuple[Arrays, dict[str, Any]]:
        try:
            arrays = load(next(filter(self._whole, self._files(rounds))).read_bytes())
        except (StopIteration, SafetensorError):
            raise RunError(f"a checkpoint in {self.folder} changed while it was read") from None
        about = json.loads(arrays.pop(ABOUT).tobytes())
        if about["format_version"] > FORMAT_VERSION:
            raise UserError(f"{self.folder} is from a newer dcsim: upgrade to resume it")
        return arrays, about

    def remove(self, keep: Collection[int] = ()) -> None:
        unwanted = [file for file in self._files() if self._rounds(file) not in keep]
        for file in [*unwanted, *self.folder.glob(f".{self.prefix}*")]:  # and half-written ones
            file.unlink(missing_ok=True)
