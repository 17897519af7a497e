import errno
import logging
import os

import numpy as np
import pytest

import dcsim
from agents.errors import DivergedError
from dcsim.errors import LostError
from dcsim.runtime.messages import Begin, Outcomes
from dcsim.runtime.plan import Limits
from dcsim.runtime.site import Site
from tests.worlds import BRIEF_LEARNING, BRIEF_SEARCH, scenario, write_series

OFTEN = {"limits": Limits(checkpoint_every_s=0, restarts=0), "report": False}
LEARNING = BRIEF_LEARNING | {"buffer": 100, "target_updates": 7}  # so that the buffers wrap around


def before_each(monkeypatch, kind, action):
    """Call `action` with each site that is about to handle a message of this kind."""
    handle = Site.handle

    def handling(site, message):
        if isinstance(message, kind):
            action(site)
        return handle(site, message)

    monkeypatch.setattr(Site, "handle", handling)


def fail_at(monkeypatch, kind, call, error):
    """Make the site that handles this message for the n-th time raise."""
    calls = iter(range(1, 10**6))

    def failing(site):
        if next(calls) == call:
            raise error

    before_each(monkeypatch, kind, failing)


def interrupted(monkeypatch, scenario, agent, folder, rounds):
    with monkeypatch.context() as patch:
        fail_at(patch, Begin, rounds * scenario.config.site_count + 1, KeyboardInterrupt)
        with pytest.raises(KeyboardInterrupt):
            dcsim.train(scenario, agent, folder, **OFTEN)


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr("dcsim.report.page.write_report", lambda folder: None)


@pytest.mark.parametrize("preset", ["thesis", "regions"])
@pytest.mark.parametrize("agent", ["ssd", "independent", "dqn"])
def test_a_run_resumes_exactly_from_every_round(preset, agent, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    brief = scenario(preset, episode="1h", learning=LEARNING)
    whole = dcsim.train(brief, agent, tmp_path / "whole", **OFTEN)
    for rounds in range(1, 5):
        interrupted(monkeypatch, brief, agent, tmp_path / str(rounds), rounds)
        _, result = dcsim.resume(tmp_path / str(rounds))
        assert f"after {2 * rounds} episodes" in caplog.messages[-1]
        assert (result["digest"], result["updates"]) == (whole["digest"], whole["updates"])


def test_a_damaged_part_sends_everyone_back_one_checkpoint(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    brief = scenario("thesis", learning=LEARNING)
    interrupted(monkeypatch, brief, "ssd", tmp_path / "run", 3)
    (part,) = (tmp_path / "run" / ".checkpoints").glob("site1-3-*")
    part.write_bytes(part.read_bytes()[:-1] + b"!")
    digest = dcsim.resume(tmp_path / "run")[1]["digest"]
    assert "after 4 episodes" in caplog.text
    assert digest == dcsim.train(brief, "ssd", tmp_path / "whole")["digest"]


def test_a_full_disk_keeps_the_checkpoint_before(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    brief, syncs = scenario("thesis", learning=LEARNING), iter(range(100))

    def fsync(descriptor):
        if next(syncs) == 7:  # the second part of the third checkpoint
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(dcsim.RunError, match="No space left"):
            dcsim.train(brief, "ssd", tmp_path, **OFTEN)
    dcsim.resume(tmp_path)
    assert "after 4 episodes" in caplog.text


def test_a_changed_trace_is_refused_and_a_moved_one_is_not(tmp_path, monkeypatch):
    trace = write_series(tmp_path / "trace.parquet", np.full((10, 12), 50.0))
    interrupted(
        monkeypatch, scenario("thesis", trace, learning=LEARNING), "ssd", tmp_path / "run", 1
    )
    moved = trace.rename(tmp_path / "moved.parquet")
    write_series(trace, np.full((10, 12), 51.0))
    with pytest.raises(dcsim.UserError, match="has changed"):
        dcsim.resume(tmp_path / "run")
    assert dcsim.resume(tmp_path / "run", trace=moved)[1]["episodes"] == 8


def test_restarts_are_bounded(tmp_path, monkeypatch, caplog):
    def lost(site):
        raise LostError("site 0 is gone")

    before_each(monkeypatch, Begin, lost)
    with pytest.raises(LostError):
        dcsim.train(scenario("thesis"), "ssd", tmp_path, limits=Limits(restarts=2))
    warnings = [each.message for each in caplog.records if each.levelname == "WARNING"]
    assert [message[-9:] for message in warnings] == ["(1 of 2).", "(2 of 2)."]


def test_an_interrupted_study_carries_on_from_its_finished_parts(tmp_path):
    def stop_after_a_part(done, total):
        raise KeyboardInterrupt

    brief = scenario("regions", episode="2h", search=BRIEF_SEARCH)
    options = {"policies": ["reserve", "local"], "episodes": 4, "seeds": 2}
    with pytest.raises(KeyboardInterrupt):
        dcsim.compare(brief, **options, out=tmp_path, progress=stop_after_a_part)
    kind, result = dcsim.resume(tmp_path)
    assert (kind, result["parts_reused"]) == ("compare", 1)
    assert result["digest"] == dcsim.compare(brief, **options)["digest"]


def test_a_diverged_learner_leaves_no_result(tmp_path, monkeypatch):
    def overflowing(site):
        site.part.learner.network.flat[:] *= 1e20

    before_each(monkeypatch, Outcomes, overflowing)
    with pytest.raises(DivergedError):
        dcsim.train(scenario("thesis", learning=LEARNING), "ssd", tmp_path)
    assert not (tmp_path / "weights.safetensors").exists()


def test_a_run_that_could_not_fit_is_refused_with_the_estimate(tmp_path):
    huge = scenario("regions", sites__count=64, sites__machines=1000, learning__round_episodes=1000)
    with pytest.raises(dcsim.UserError, match=r"needs about [\d,.]+ GB of memory"):
        dcsim.train(huge, "ssd", tmp_path / "run")
    assert not (tmp_path / "run").exists()
