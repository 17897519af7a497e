"""What a comparison leaves in its folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from dcsim.model.config import Config
from dcsim.study.contest import Entry
from dcsim.study.tables import (
    EPISODES,
    LEARNING,
    LOAD,
    Columns,
    as_table,
    episode_columns,
    with_site_names,
)


def write_study(
    folder: Path, entries: Sequence[Entry], curves: Sequence[Columns], config: Config
) -> None:
    """Write a run's tables for each policy: every seed's episodes, and the first's load."""
    episodes, loads = [], []
    for entry in entries:
        for seed, tallies in enumerate(entry.tallies, config.seed):
            episodes.append(_labelled(episode_columns(tallies), policy=entry.name, seed=seed))
        arrays = entry.evaluations[0].arrays
        load = {key[5:]: column for key, column in arrays.items() if key.startswith("load/")}
        loads.append(_labelled(load, policy=entry.name))
    for name, pieces in {EPISODES: episodes, LOAD: loads, LEARNING: curves}.items():
        write_pieces(folder / name, [with_site_names(piece, config.site_names) for piece in pieces])


def write_pieces(path: Path, pieces: Sequence[Columns]) -> None:
    if pieces:
        pq.write_table(pa.concat_tables(map(as_table, pieces)), path)


def _labelled(columns: Columns, **labels: object) -> Columns:
    rows = len(next(iter(columns.values())))
    return {name: pa.repeat(label, rows) for name, label in labels.items()} | dict(columns)


def keep_runs(folder: Path, first_seed: int, entries: Mapping[str, Entry]) -> None:
    """Unpack each trained seed as a run's folder, which `-p` takes."""
    for name, entry in entries.items():
        for seed, fit in enumerate(
            [fit for fit in entry.fits if fit.subject == "train"], first_seed
        ):
            (folder / f"{name}-{seed}").mkdir(parents=True, exist_ok=True)
            for file, content in fit.arrays.items():
                (folder / f"{name}-{seed}" / Path(file).name).write_bytes(content.tobytes())
