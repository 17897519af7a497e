"""SSD-RL's transitions where jobs hold capacity, on hand-computed cases."""

import numpy as np
import pytest

import dcsim
from agents.heads import ADVANTAGES
from agents.network import QNetwork
from dcsim.learners.protocol import Experience
from dcsim.learners.ssd_held import Landed, Sent, crossings
from dcsim.learners.valuing import SITE_INPUTS
from dcsim.learners.within_site import within_site
from dcsim.model.records import JOB_VIEW, SITE_VIEW
from dcsim.policies.weights import WEIGHTS_FILE, StoredWeights
from dcsim.scenario.config_file import override
from tests.worlds import by_hand, scenario


def test_a_site_learns_what_follows_its_decision():
    hourly = scenario("regions", tick="1h", episode="6h", sites__machines=[1, 1])
    spare = [[50, 0], [50, 0], [20, 0], [50, 0], [50, 0], [50, 0]]
    jobs = [(0, 0, 30, 3, 1), (0, 2, 10, 2, 3), (0, 3, 5, 1, 1)]
    batch = by_hand(hourly, spare, jobs, keep_views=True)
    batch.run(dcsim.load_policy("local", hourly))
    halving = override(hourly.config, {"learning.discount": 0.5})
    one, two = (
        within_site(Experience.of(batch, 1), override(halving, {"learning.return_steps": n}), 0)
        for n in (1, 2)
    )
    assert one.action.tolist() == [1, 0]
    assert one.state[:, 0].tolist() == [30 * (1 + 0.5 + 0.25), 10 * (1 + 0.5)]  # discounted work
    assert one.reward.tolist() == [-3 * 10, 0]  # the overload, and not the job declined just now
    assert one.discount.tolist() == [0.25, 0.5]
    # The full site is charged for the average of the three jobs, of which one would lose 2 * 15.
    assert one.next_bonus.tolist() == [[-10, -np.inf], [0, 5]]
    assert two.reward.tolist() == [-30 - 0.25 * 10, 0]


def test_a_site_with_no_jobs_of_its_own_learns_what_its_room_is_worth(tmp_path):
    hosting = scenario("regions", episode="4h", sites__machines=[4, 2], arrivals__load=[1.2, 0])
    dcsim.train(hosting, "ssd:stage1_episodes=16,episodes=144", tmp_path, report=False)
    weights = StoredWeights.read((tmp_path / WEIGHTS_FILE).read_bytes(), tmp_path).weights
    states = [
        [5, 30, np.log(10), room, free, 120 - free, (120 - free) / 6, 72]
        for room, free in [(35, 40), (60, 110)]
    ]
    declined, accepted = QNetwork.of(weights["site1"]).values(np.array(states)).T
    nearly_full, nearly_empty = (declined - accepted) / 5
    assert 0.1 < nearly_empty < nearly_full < 3  # no job pays more than 3 for a core-hour


def records(dtype, **columns):
    table = np.zeros(len(next(iter(columns.values()))), dtype)
    for name, values in columns.items():
        table[name] = values
    return table


def test_an_offload_is_worth_its_advantage_less_its_link_and_what_it_crowded_out():
    network = QNetwork((SITE_INPUTS, 2), np.random.default_rng(0), ADVANTAGES)
    network.flat[-1] = -0.5  # a core-hour costs the site's future 0.5
    landed = Landed(
        job=np.array([30, 10, 20, 40]),
        episode=np.zeros(4, np.int32),
        job_view=records(
            JOB_VIEW,
            tick=[5, 6, 8, 10],
            cores=10,
            duration=9,
            work=[2, 4, 2, 2],
            priority=[1, 3, 1, 1],
        ),
        site_view=records(SITE_VIEW, room=[15, 5, 15, 5]),
        served=np.array([1, 0, 1, 0], np.float32),  # the last was sent on a report that showed all
    )
    sent = Sent(
        np.array([10, 20, 30, 40]), records(SITE_VIEW, cost=[0.25, 0, 0.125, 0], age=1, delay=1)
    )
    batch = crossings(sent, landed, [network])
    assert batch.state[:, 0].tolist() == [0.5 - 0.125, 2.5 - 0.25, 0.5, 0.5]
    assert batch.reward.tolist() == [0.5 - 0.125 - 4 * 2.5 / 2, -0.25, 0.5, 0]


def test_the_combiner_earns_its_place(tmp_path):
    regions = scenario("regions")
    rewards = {"overflow": dcsim.simulate(regions, "overflow")["reward"]}
    for agent in ("ssd", "independent"):
        rewards[agent] = dcsim.train(regions, agent, tmp_path / agent, episodes=96)["reward"]
    assert rewards["ssd"] > 1.03 * max(rewards["overflow"], rewards["independent"])
    assert dcsim.simulate(regions, str(tmp_path / "ssd"))["reward"] == pytest.approx(rewards["ssd"])
