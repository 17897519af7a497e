"""On a real, private Ray instance."""

import numpy as np
import pytest

import dcsim
from dcsim.learners.table import parse_policy
from dcsim.runtime.backends.inline import parse_plan
from dcsim.runtime.backends.ray_cluster import cluster
from dcsim.runtime.centers import CenterPlan
from dcsim.runtime.plan import Limits
from tests.worlds import BRIEF_LEARNING, BRIEF_SEARCH, scenario, write_series
from trace_tools.series import Series


@pytest.fixture(scope="module")
def brief(tmp_path_factory):
    cpu_pct = np.random.default_rng(0).uniform(20, 60, (8, 2 * 288))
    trace = write_series(tmp_path_factory.mktemp("ray") / "trace.parquet", cpu_pct)
    budgets = {"learning": BRIEF_LEARNING, "search": BRIEF_SEARCH}
    yield scenario("regions", trace, sites__count=2, episode="1h", **budgets)
    cluster().shutdown()


def test_a_run_on_ray_resumes_to_the_local_digest(brief, tmp_path):
    def stop_once_saved(done, total):
        if list(tmp_path.glob("ray/.checkpoints/combiner-*")):
            raise KeyboardInterrupt

    options = {
        "runtime": "ray",
        "limits": Limits(checkpoint_every_s=0),
        "progress": stop_once_saved,
    }
    with pytest.raises(KeyboardInterrupt):
        dcsim.train(brief, "ssd", tmp_path / "ray", **options)
    assert list(tmp_path.glob("ray/.checkpoints/site1-*"))
    local = dcsim.train(brief, "ssd", tmp_path / "local", report=False)
    assert dcsim.resume(tmp_path / "ray")[1]["digest"] == local["digest"]


def test_a_study_on_ray_gives_the_local_result(brief):
    options = {"policies": ["reserve", "ssd"], "episodes": 4, "seeds": 2}
    on_ray = dcsim.compare(brief, engine="ray", **options)
    assert on_ray["digest"] == dcsim.compare(brief, **options)["digest"]


def test_a_bundle_is_all_that_a_worker_needs(brief, tmp_path):
    (mine := tmp_path / "mine.py").write_text("class Mine:\n    def act(self, obs): return 1")
    expected = dcsim.simulate(brief, f"{mine}:Mine")["digest"]
    plan = CenterPlan(scenario=brief, policy=parse_policy(f"{mine}:Mine"))
    files = plan.bundle([0, 1])
    mine.unlink()
    elsewhere = brief.model_copy(update={"trace": "/no/such/file"})
    sent = plan.model_copy(update={"scenario": elsewhere}).model_dump_json()
    moved = parse_plan(sent).unbundled(files, str(tmp_path))
    assert len(Series.open(moved.scenario.trace).machine_ids) == 7
    assert dcsim.simulate(moved.scenario, f"{moved.policy.file}:Mine")["digest"] == expected
