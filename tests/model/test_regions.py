import numpy as np
import pytest

from dcsim.api import load_policy
from dcsim.errors import UserError
from dcsim.model.simulator import Simulator
from dcsim.scenario.arrivals import Episode
from dcsim.scenario.streams import Purpose
from tests.worlds import Actions, by_hand, held_out, leaving, scenario, totals_of


def small(**changes):
    """Two sites of one machine, on hourly ticks so that a core-tick is a core-hour."""
    base = {"tick": "1h", "episode": "4h", "sites__machines": [1, 1], "sites__cores": 100}
    return scenario("regions", **base | {"links__delay": "1h", "links__cost": 0.25} | changes)


def test_a_worked_example():
    spare = [[50, 40], [50, 40], [20, 40], [20, 40]]
    jobs = [
        (0, 0, 30, 3, 1),  # stays: 90, and is 10 cores over at tick 2
        (0, 1, 25, 2, 3),  # lands at tick 2: 150 less 12.5
        (0, 1, 20, 1, 1),  # finds that room gone: loses 5
        (0, 2, 1, 1, 3),  # no room at home
        (1, 3, 10, 9, 1),  # outlasts the episode, and is credited in full: 90
        (1, 3, 5, 1, 1),  # rejected
    ]
    batch = by_hand(small(), spare, jobs)
    batch.run(Actions(0, 1, 1, 0, 0, 2))
    tallies, flows = batch.tally()
    totals = totals_of(tallies)
    assert tallies["reward"].tolist() == [[90 + 137.5 - 5 - 3 * 10, 90]]
    assert (totals["work_served"], totals["link_cost"], totals["overload"]) == (230, 17.5, 10)
    assert totals["jobs"] == {"arrived": 6, "local": 2, "offloaded": 1, "lost": 3}
    assert totals["lost"] == {
        "rejected": {"low": 1, "high": 0},
        "no_room": {"low": 0, "high": 1},
        "no_room_on_landing": {"low": 1, "high": 0},
        "outage": {"low": 0, "high": 0},
    }
    assert totals["utilisation"] == (80 + 80 + 100 + 80 + 60 + 60 + 85 + 95) / 800
    assert flows.tolist() == [[2, 2], [0, 1]]


def test_a_peer_is_seen_as_it_last_reported():
    links = {"links__delay": [["0s", "1h"], ["2h", "0s"]], "links__report_every": "2h"}
    spare = [[90, 10 + tick] for tick in range(6)]
    policy = Actions(*[2] * 6)
    by_hand(small(episode="6h", **links), spare, [(0, t, 1, 1, 1) for t in range(6)]).run(policy)
    assert [obs.room[0, 1] for obs in policy.seen] == [0, 0, 10, 10, 12, 12]
    assert [obs.age[0, 1] for obs in policy.seen[2:]] == [2, 3, 2, 3]
    assert policy.seen[0].delay.tolist() == [[0, 1]]


@pytest.mark.parametrize(("rule", "machine"), [("first-fit", 1), ("best-fit", 3), ("worst-fit", 2)])
def test_placement(rule, machine):
    four = small(sites__machines=[4, 1], service__placement=rule)
    batch = by_hand(four, [[5, 30, 90, 20, 0]], [(0, 0, 10, 1, 1)])
    batch.run(Actions(0))
    assert batch.own_jobs["machine"].tolist() == [machine]


@pytest.mark.parametrize(
    ("policy", "job", "destination"),
    [
        ("least-loaded", (5, 1), 3),
        ("nearest", (25, 1), 2),
        ("nearest", (5, 1), 0),
        ("overflow", (25, 1), 3),
        ("overflow", (20, 1), 0),
        ("overflow", (99, 1), 0),
        ("reserve:margin=10,remote_margin=50", (10, 1), 0),
        ("reserve:margin=10,remote_margin=50", (11, 1), 3),
        ("reserve:margin=10,remote_margin=70", (11, 1), -1),
        ("reserve:margin=10,remote_margin=70", (20, 3), 0),
        ("reserve:margin=10,remote_margin=70", (25, 3), 3),
        ("reserve:high_remote_margin=70", (25, 3), 0),
    ],
)
def test_where_each_heuristic_sends_a_job(policy, job, destination):
    four = small(sites__count=4, links__delay=[["0s", "1h", "2h", "3h"], *[["1h"] * 4] * 3])
    batch = by_hand(four, [[20, 10, 40, 80]], [(0, 2, job[0], 1, job[1])])
    batch.run(load_policy(policy, four))
    assert batch.own_jobs["destination"].tolist() == [destination]


@pytest.mark.parametrize(
    ("policy", "shares"),
    [("random", [1 / 3] * 3), ("round-robin", [1 / 3] * 3), ("power-of-two", [0, 2 / 3, 1 / 3])],
)
def test_how_the_spreading_heuristics_share_out_jobs(policy, shares):
    three = small(sites__count=3, episode="300d", arrivals__cores=0.5, arrivals__load=0.005)
    batch = Simulator(three).start(held_out(1), leaving(three, [[10, 90, 50]]))
    batch.run(load_policy(policy, three))
    assert np.bincount(batch.own_jobs["destination"]) / batch.own_count == pytest.approx(
        shares, abs=0.01
    )


def test_poisson_offers_its_load_and_peaks_in_each_sites_own_time():
    regions = scenario("regions", arrivals__daily_swing=0.5, arrivals__load=[0.6, 0.3])
    batch = Simulator(regions).start(held_out(100))
    jobs = batch.own_jobs
    work = np.bincount(jobs["origin"], jobs["cores"] * jobs["duration"]) / (100 * 1440)
    assert work / batch.world.sites["cores"] == pytest.approx([0.6, 0.3, 0.6, 0.3], rel=0.02)
    assert (jobs["priority"] == 3).mean() == pytest.approx(0.3, abs=0.01)
    for site, peak_h in enumerate([14, 20, 2, 8]):
        phase = np.exp(2j * np.pi * jobs["tick"][jobs["origin"] == site] / 1440).mean()
        assert np.angle(phase) / (2 * np.pi) % 1 * 24 == pytest.approx(peak_h, abs=0.2)
        assert 2 * abs(phase) == pytest.approx(0.5, abs=0.03)


def test_a_shift_rotates_a_series_within_each_span():
    same = scenario("regions", sites__machines=[["m_1"], ["m_1"]], sites__shift=["0h", "6h"])
    assert same.train_s[1] <= same.test_s[0]
    for purpose in (Purpose.TRAIN, Purpose.TEST):
        spare = Simulator(same).background(purpose).spare
        assert np.array_equal(np.roll(spare[:, 0], 360), spare[:, 1])


def test_training_validation_and_test_jobs_differ():
    simulator = Simulator(scenario("regions"))
    purposes = Purpose.TRAIN, Purpose.VALIDATE, Purpose.TEST
    assert len({simulator.start([Episode(0, p, 0)]).own_jobs.tobytes() for p in purposes}) == 3


def test_too_many_jobs_are_refused():
    with pytest.raises(UserError, match="the limit is"):
        scenario("regions", sites__machines=[40_000] * 2, episode="30d")


def test_the_preset_fits_the_real_excerpt_and_its_capacity_binds_at_the_peak(alibaba):
    regions = scenario("regions", alibaba)
    assert (regions.train_s, regions.test_s) == ((172_800, 518_400), (518_400, 691_200))
    assert len({machine for site in regions.machine_ids for machine in site}) == 12
    batch = Simulator(regions).start(held_out(1))
    spare = np.add.reduceat(batch.world.spare, batch.world.sites["first_machine"], axis=1)
    by_hour = spare.reshape(2, 24, 60, 4).mean(axis=(0, 2)) / batch.world.sites["cores"]
    assert (by_hour.min(axis=0) < 0.6).all()
    assert (by_hour.max(axis=0) > 0.6).all()


def test_a_few_episodes_are_spread_over_a_long_span_and_a_default_covers_it_evenly():
    hourly = scenario("regions", episode="1h")
    parts = [
        (start_s - hourly.test_s[0]) // 3600
        for start_s in hourly.starts_s(Purpose.TEST, range(hourly.episodes(None, 20)))
    ]
    assert sorted(parts) == list(range(48))
    assert {part // 12 for part in parts[:6]} == {0, 1, 2, 3}
