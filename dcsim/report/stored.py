"""A run as its folder holds it. A report reads nothing else: not even the trace."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from dcsim.errors import UserError
from dcsim.scenario.scenario import Scenario
from dcsim.storage.folder import REPORT, Folder, sha256
from dcsim.storage.record import Record, read_record
from dcsim.study.results import Stored, stored_result

LOGS = f"{REPORT}/tensorboard"


@dataclass(frozen=True)
class StoredRun:
    folder: Path
    record: Record

    @classmethod
    def open(cls, folder: Path) -> "StoredRun":
        return cls(folder, read_record(folder))

    @property
    def result(self) -> Stored:
        return stored_result(self.record.kind, self.record.result)

    @property
    def scenario(self) -> Scenario:
        """That of a run on data centers."""
        return Scenario.model_validate(self.record.scenario)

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
