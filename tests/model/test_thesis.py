import numpy as np
import pytest

from dcsim.api import load_policy
from dcsim.model.features import features
from dcsim.model.simulator import Simulator
from tests.worlds import Actions, by_hand, held_out, scenario, totals_of

SPARE = [[10, 20, 60, 5]] * 4  # two machines at each site


def thesis():
    return scenario("thesis", episode="40s", sites__machines=[2, 2])


@pytest.mark.parametrize(
    ("origin", "cores", "action", "reward", "served"),
    [
        (0, 20, 0, 1, 1),
        (0, 60, 1, 0.75, 1),
        (0, 25, 0, 0.5 * 20 / 25, 20 / 25),  # one machine serves it, not the site's 30 cores
        (0, 80, 1, 0.25 * 60 / 80, 60 / 80),
        (1, 50, 0, 1, 1),
        (1, 50, 1, 0.25 * 20 / 50, 20 / 50),
    ],
)
def test_rewards_by_hand(origin, cores, action, reward, served):
    batch = by_hand(thesis(), SPARE, [(origin, 1, cores, 1, 1)])
    batch.run(Actions(action))
    totals = totals_of(batch.tally()[0])
    assert (totals["reward"], totals["served_share"]) == pytest.approx((reward, served))
    assert totals["jobs"]["offloaded"] == action


def test_a_job_holds_nothing_and_a_full_site_loses_it():
    spare = [[20, 0, 0, 0]] * 2 + [[0, 0, 0, 0]] * 2
    batch = by_hand(thesis(), spare, [(0, tick, 20, 1, 1) for tick in range(3)])
    batch.run(Actions(0, 0, 0))
    assert batch.own_jobs["reward"].tolist() == [1, 1, 0]
    assert totals_of(batch.tally()[0])["jobs"]["lost"] == 1


def test_the_state_is_every_cpu_then_the_size_then_the_site():
    policy = Actions(0)
    by_hand(thesis(), SPARE, [(1, 2, 33, 1, 1)]).run(policy)
    assert features(policy.seen[0], thesis().config)[0] == pytest.approx([90, 80, 40, 95, 33, 1])


def test_optimal_is_the_best_of_all_actions_on_every_job():
    three = scenario("thesis", sites__machines=[1, 1, 1], sites__shift=["0s", "10m", "30m"])
    batch = Simulator(three).start(held_out(2))

    class Always:
        def __init__(self, action):
            self.act = lambda obs: np.full(len(obs), action)

    def rewards(policy):
        batch.restart()
        batch.run(policy)
        return batch.own_jobs["reward"].copy()

    each = np.array([rewards(Always(action)) for action in range(3)])
    assert set(each.argmax(axis=0)) == {0, 1, 2}
    assert np.array_equal(rewards(load_policy("optimal", three)), each.max(axis=0))


def test_one_job_a_tick_switches_site_a_fifth_of_the_time():
    jobs = Simulator(scenario("thesis")).start(held_out(50)).own_jobs
    jobs = np.sort(jobs, order=["episode", "tick"]).reshape(50, 360)
    assert (jobs["tick"] == np.arange(360)).all()
    assert np.diff(jobs["origin"]).astype(bool).mean() == pytest.approx(0.2, abs=0.01)
    assert np.quantile(jobs["cores"], [0.1, 0.5, 0.9]) == pytest.approx([10, 50, 90], abs=1.5)
