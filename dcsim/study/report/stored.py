"""A run as its folder holds it. A report reads nothing else: not even the trace."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from dcsim.errors import UserError
from dcsim.model.scenario import Scenario
from dcsim.study.folder import read_record
from dcsim.study.ownership import REPORT, Folder, claim, sha256
from dcsim.study.presentation import Result

LOGS = f"{REPORT}/tensorboard"


@dataclass(frozen=True)
class StoredRun:
    folder: Path
    record: dict[str, Any]

    @classmethod
    def open(cls, folder: Path) -> "StoredRun":
        return cls(folder, read_record(folder))

    @property
    def result(self) -> Result:
        return self.record["result"]

    @property
    def scenario(self) -> Scenario:
        return Scenario.model_validate(self.record["scenario"])

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    def path(self, name: str) -> Path:
        Folder(self.folder).check_unchanged(name)
        return self.folder / name

    def table(self, name: str) -> pd.DataFrame:
        path = self.path(name)
        try:
            return pd.read_parquet(path)
        except (OSError, ValueError):
            raise UserError(
                f"{path} is missing or damaged: restore it, or repeat the run"
            ) from None

    def sha256(self, name: str) -> str:
        return sha256(self.path(name))


def store(path: Path, files: Mapping[str, bytes], outdated: Callable[[str], bool]) -> None:
    """Put what was drawn into a run's folder, in place of what was drawn before."""
    with claim(path) as folder, folder.replacing(outdated) as staging:
        for name, content in files.items():
            (staging / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).write_bytes(content)
