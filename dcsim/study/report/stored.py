"""A run as its folder holds it. A report reads nothing else: not even the trace."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from dcsim.errors import UserError
from dcsim.model.scenario import Scenario
from dcsim.study.folder import read_record
from dcsim.study.presentation import Result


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
        return self.path(name).exists()

    def path(self, name: str) -> Path:
        return self.folder / name

    def table(self, name: str) -> pd.DataFrame:
        try:
            return pd.read_parquet(self.path(name))
        except (OSError, ValueError):
            raise UserError(
                f"{self.path(name)} is missing or damaged: restore it, or repeat the run"
            ) from None

    def sha256(self, name: str) -> str:
        with self.path(name).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
