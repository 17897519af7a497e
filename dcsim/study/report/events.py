"""Learning curves as TensorBoard logs."""

import math
from pathlib import Path

from dcsim.errors import UserError
from dcsim.study.report.stored import StoredRun
from dcsim.study.tables import LEARNING


def write_events(folder: Path) -> Path:
    """Write a log for each learner and seed, with episodes as steps. Return the logs' folder."""
    try:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter
    except ImportError:
        raise UserError("TensorBoard is not installed: pip install 'dcsim[tensorboard]'") from None

    run, logs = StoredRun.open(folder), folder / "report" / "tensorboard"
    if not run.has(LEARNING):
        raise UserError(f"nothing was trained in {folder}: leave out --tensorboard")
    curves, name = run.table(LEARNING), "events.out.tfevents.dcsim"
    if "policy" not in curves:
        elapsed_s = curves["seconds"].cumsum() - curves["seconds"]
        curves = curves.assign(policy=run.result["agent"], seed=0, elapsed_s=elapsed_s)
    for earlier in logs.glob(f"*/{name}"):
        earlier.unlink()
    first_seed, finished_s = run.scenario.config.seed, run.path(LEARNING).stat().st_mtime
    for (policy, seed), curve in curves.groupby(["policy", "seed"]):
        log = logs / Path(f"{policy}-{first_seed + seed}").name
        log.mkdir(parents=True, exist_ok=True)
        started_s = finished_s - curve["elapsed_s"].max()
        with (log / name).open("wb") as file:
            writer = RecordWriter(file)
            writer.write(Event(file_version="brain.Event:2").SerializeToString())
            for row in curve.drop(columns=["policy", "seed"]).astype(float).to_dict("records"):
                step, wall_time = int(row.pop("episode")), started_s + row.pop("elapsed_s")
                event = Event(step=step, wall_time=wall_time)
                for tag, value in row.items():
                    if not math.isnan(value):
                        event.summary.value.add(tag=tag, simple_value=value)
                writer.write(event.SerializeToString())
    return logs
