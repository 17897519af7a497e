"""What a released dcsim stored still opens, and carries on from where it stopped."""

import json
import tarfile
from pathlib import Path

import pandas as pd
import pytest

from dcsim.runtime.wire.keys import read_keys
from tests.released.make import HERE, OWN
from trace_tools.job_table import JobTable
from trace_tools.series import Series

KINDS = ["simulate", "train", "compare", "sweep"]


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.tar.xz")), ids=lambda path: path.name)
def results(request, tmp_path, monkeypatch):
    """Unpack a release's files into the working folder, and return what its commands printed."""
    monkeypatch.chdir(tmp_path)
    with tarfile.open(request.param) as archive:
        archive.extractall(filter="data")
    for file in [*Path().rglob("*.json"), *Path().rglob("*.toml")]:
        file.write_text(file.read_text().replace(HERE, str(tmp_path)))
    return json.loads(Path("results.json").read_text())


def rewards(result):
    return [row["reward"] for row in result.get("policies") or result.get("points") or [result]]


def test_series_job_tables_and_keys_open(results):
    stored = json.loads(Path("simulate/run.json").read_text())["scenario"]
    series = Series.open("series.parquet")
    assert series.digest == stored["trace_digest"]
    assert sum(len(machine.time_s) for machine in series.load(series.machine_ids)) == 5 * 144 - 10
    assert JobTable.open("jobs.parquet").digest == stored["table_digest"]
    assert read_keys(Path("keys/site-1.key"), combiner=False).site == 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_finished_run_is_shown_and_drawn(dcsim, results, kind):
    assert rewards(dcsim.json("resume", kind)) == rewards(results[kind])
    assert dcsim("resume", kind).stdout
    dcsim("report", kind)
    assert "Left out for a long hole: holed" in Path(kind, "report.html").read_text()


@pytest.mark.parametrize("kind", KINDS[1:])
def test_an_unfinished_run_carries_on(dcsim, results, kind):
    printed = dcsim("resume", f"{kind}-unfinished", "--json")
    resumed = json.loads(printed.stdout)
    if kind == "train":  # whose last bits depend on the processor
        assert "Carrying on from the checkpoint after 6 episodes" in printed.stderr
        assert resumed["episodes"] == results[kind]["episodes"]
        assert resumed["test"]["work_arrived"] == results[kind]["test"]["work_arrived"]
        then, now = (
            pd.read_parquet(f"{run}/learning.parquet")["validation_reward"][:4].tolist()
            for run in ("train", "train-unfinished")
        )
        assert now == pytest.approx(then, rel=1e-4)  # the last is of the checkpoint's weights
        assert resumed["reward"] > 0.95 * results[kind]["reward"]  # by today's learner from there
    else:
        assert rewards(resumed)[0] == pytest.approx(rewards(results[kind])[0], rel=1e-9)
        assert rewards(resumed) == pytest.approx(rewards(results[kind]), rel=0.02)


def test_the_changelogs_settings_give_the_released_results(dcsim, results):
    hosts = "sites.machines=[[a,b],[c,d]]", "sites.names=[lima,oslo]", "sites.shift=0s"
    changed = "arrivals.load=0.6", "background.failover=none", "warmup=0s", "trace.evaluate=test"
    options = [*OWN, *(f"--set={each}" for each in hosts + changed), "--runtime=inline"]
    simulated = dcsim.json("simulate", *options, "-poverflow", "--episodes=2")
    assert simulated["digest"] == results["simulate"]["digest"]
    trained = dcsim.json("simulate", *options, "-ptrain")
    assert trained["reward"] == pytest.approx(results["train"]["reward"], rel=0.01)
