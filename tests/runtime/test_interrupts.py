"""A long run comes back to Python often, which is where a signal is handled."""

import signal

import pytest

import dcsim
from dcsim.model.simulator import Simulator
from tests.worlds import Actions, held_out, scenario


@pytest.mark.parametrize("load", [0.6, 0], ids=["a compiled policy", "a user's, and no jobs"])
def test_a_signal_stops_a_batch_before_its_end(load):
    large = scenario(
        "regions", sites__machines=500, arrivals__load=load, episode="6h" if load else "700d"
    )
    policy = dcsim.load_policy("local", large) if load else Actions()
    batch = Simulator(large).start(held_out(2))
    batch.run(policy, batch.first_tick + 1)  # which compiles

    def stop(number, frame):
        if batch.world.clocks["tick"][0] > batch.first_tick + 1:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.001, 0.001)
    try:
        with pytest.raises(KeyboardInterrupt):
            batch.run(policy)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert batch.world.clocks["tick"][0] < batch.end_tick


@pytest.mark.parametrize("preset", ["thesis", "regions"])
@pytest.mark.parametrize("work", [1, 2000])
def test_the_pauses_change_no_result(preset, work, monkeypatch, tmp_path):
    (tmp_path / "mine.py").write_text(
        "class Mine:\n    def act(self, obs): return (obs.index + len(obs)) % 2\n"
    )
    brief = scenario(preset, episode="1h")

    def digests():
        policies = "random", f"{tmp_path}/mine.py:Mine"
        return [dcsim.simulate(brief, policy, episodes=3)["digest"] for policy in policies]

    unbroken = digests()
    monkeypatch.setattr("dcsim.model.batch.CALL_WORK", work)
    assert digests() == unbroken
