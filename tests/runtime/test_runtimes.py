import numpy as np
import pandas as pd
import pytest

from dcsim.api import simulate, train
from dcsim.model.simulator import Simulator
from dcsim.scenario.streams import Purpose
from tests.worlds import BRIEF_LEARNING, scenario
from trace_tools.series import Series


@pytest.mark.parametrize(("policy", "sites"), [("random", 2), ("optimal", 3)])
def test_processes_and_inline_simulate_the_same(policy, sites):
    thesis = scenario("thesis", sites__count=sites)
    inline, processes = (simulate(thesis, policy, runtime=name) for name in ("inline", "processes"))
    assert inline["jobs"]["offloaded"] > 0
    assert (inline["digest"], inline["reward"]) == (processes["digest"], processes["reward"])


@pytest.mark.parametrize(
    ("preset", "agent"),
    [("thesis", "ssd"), ("thesis", "independent"), ("regions", "ssd"), ("regions", "dqn")],
)
def test_processes_and_inline_train_the_same(preset, agent, tmp_path):
    brief = scenario(preset, episode="1h", learning=BRIEF_LEARNING)
    inline, processes = (
        train(brief, agent, tmp_path / name, runtime=name) for name in ("inline", "processes")
    )
    assert inline["digest"] == processes["digest"]
    assert inline["bytes_sent"] == processes["bytes_sent"]
    assert simulate(brief, str(tmp_path / "processes"))["reward"] == processes["reward"]


def test_the_digest_tells_seeds_and_policies_apart():
    runs = [(0, "local"), (1, "local"), (0, "overflow")]
    digests = {simulate(scenario("thesis", seed=seed), policy)["digest"] for seed, policy in runs}
    assert len(digests) == 3


def test_a_site_loads_only_its_own_machines(monkeypatch):
    thesis, loaded, load = scenario("thesis"), [], Series.load
    monkeypatch.setattr(Series, "load", lambda self, ids: loaded.extend(ids) or load(self, ids))
    spare = Simulator(thesis, site=1).background(Purpose.TEST).spare
    assert tuple(loaded) == thesis.machine_ids[1]
    assert np.array_equal(spare, Simulator(thesis).background(Purpose.TEST).spare[:, 5:])


@pytest.mark.parametrize("sites", [4, 16])
def test_regions_gives_one_result_and_one_record_in_both_runtimes(sites, tmp_path):
    regions = scenario("regions", sites__count=sites, episode="3h")
    inline, processes = (
        simulate(regions, "reserve", runtime=name, out=tmp_path / name, decisions=True)
        for name in ("inline", "processes")
    )
    assert inline["digest"] == processes["digest"]
    tables = {}
    for name in ("ticks", "decisions"):
        tables[name] = pd.read_parquet(tmp_path / "inline" / f"{name}.parquet")
        assert tables[name].equals(pd.read_parquet(tmp_path / "processes" / f"{name}.parquet"))
    ticks, decisions = tables.values()
    assert ticks[list(inline["jobs"])].sum().to_dict() == inline["jobs"]
    assert (decisions["outcome"] == "offloaded").sum() == inline["jobs"]["offloaded"]
    penalty = 3 * ticks["overload_cores"].sum() / 60
    assert (ticks["job_reward"].sum() - penalty) / inline["episodes"] == pytest.approx(
        inline["reward"]
    )
