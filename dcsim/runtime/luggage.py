"""The files that a scenario and a policy read, packed for a worker that shares no file system."""

import os
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from dcsim.model.config import Replay
from dcsim.model.config_file import override
from dcsim.model.scenario import Scenario
from dcsim.policies.catalogue import is_trained_run, user_file
from dcsim.policies.trained import WEIGHTS_FILE
from trace_tools.series import Series
from trace_tools.series_file import write_series

Luggage = dict[str, bytes]
TRACE, TABLE, POLICY = "trace.parquet", "jobs.parquet", "policy.py"
POLICY_FOLDER = "policy-folder"  # holds the path, for a worker that does share the file system


def pack(scenario: Scenario, policy: str, machine_ids: Iterable[str]) -> Luggage:
    """Take along only these machines of the trace."""
    files = {}
    if scenario.trace:
        series = scenario.open_series()
        with tempfile.TemporaryDirectory() as folder:
            machines = series.load(sorted(set(machine_ids)))
            write_series(Path(folder, TRACE), machines, step_s=series.step_s, source=series.source)
            files[TRACE] = Path(folder, TRACE).read_bytes()
    if isinstance(scenario.config.arrivals, Replay):
        files[TABLE] = Path(scenario.config.arrivals.table).read_bytes()
    if source := user_file(policy)[0]:
        files[POLICY] = source.read_bytes()
        files[POLICY_FOLDER] = os.fsencode(source.absolute().parent)
    elif policy and is_trained_run(policy):
        files[WEIGHTS_FILE] = Path(policy, WEIGHTS_FILE).read_bytes()
    return files


def unpack(files: Luggage, folder: Path, scenario: Scenario, policy: str) -> tuple[Scenario, str]:
    """Return the scenario and the policy as they are found in `folder`."""
    for name, content in files.items():
        (folder / name).write_bytes(content)
    if TRACE in files:
        trace = {"trace": str(folder / TRACE), "trace_digest": Series.open(folder / TRACE).digest}
        scenario = scenario.model_copy(update=trace)
    if TABLE in files:
        config = override(scenario.config, {"arrivals.table": str(folder / TABLE)})
        scenario = scenario.model_copy(update={"config": config})
    if POLICY in files:
        policy = f"{folder / POLICY}:{user_file(policy)[1]}"
        if (beside := os.fsdecode(files[POLICY_FOLDER])) not in sys.path:
            sys.path.append(beside)
    return scenario, str(folder) if WEIGHTS_FILE in files else policy
