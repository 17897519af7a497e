"""Learning curves as TensorBoard logs."""

import io
import math
from pathlib import Path

from dcsim.errors import UserError
from dcsim.report.stored import LOGS, StoredRun
from dcsim.storage.folder import store
from dcsim.storage.record import reading
from dcsim.storage.tables import LEARNING


def write_events(folder: Path) -> Path:
    """Write a log for each learner and seed, with episodes as steps. Return the logs' folder."""
    with reading(folder):
        files = _logs(StoredRun.open(folder))
    store(folder, files, lambda name: name.startswith(LOGS))
    return folder / LOGS


def _logs(run: StoredRun) -> dict[str, bytes]:
    try:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter
    except ImportError:
        raise UserError("TensorBoard is not installed: pip install 'dcsim[tensorboard]'") from None

    if not run.has(LEARNING):
        raise UserError(f"nothing was trained in {run.folder}: leave out --tensorboard")
    curves, files = run.table(LEARNING), {}
    if "policy" not in curves:
        elapsed_s = curves["seconds"].cumsum() - curves["seconds"]
        curves = curves.assign(policy=run.record.result["agent"], seed=0, elapsed_s=elapsed_s)
    first_seed, finished_s = run.record.scenario.config.seed, run.path(LEARNING).stat().st_mtime
    for (policy, seed), curve in curves.groupby(["policy", "seed"]):
        log = Path(f"{policy}-{first_seed + seed}").name
        started_s = finished_s - curve["elapsed_s"].max()
        with io.BytesIO() as file:
            writer = RecordWriter(file)
            writer.write(Event(file_version="brain.Event:2").SerializeToString())
            for row in curve.drop(columns=["policy", "seed"]).astype(float).to_dict("records"):
                step, wall_time = int(row.pop("episode")), started_s + row.pop("elapsed_s")
                event = Event(step=step, wall_time=wall_time)
                for tag, value in row.items():
                    if not math.isnan(value):
                        event.summary.value.add(tag=tag, simple_value=value)
                writer.write(event.SerializeToString())
            files[f"{LOGS}/{log}/events.out.tfevents.dcsim"] = file.getvalue()
    return files
