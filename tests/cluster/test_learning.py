"""What routes of queued jobs see, and what SSD-RL learns of them."""

import numpy as np
import pandas as pd
import pytest

import dcsim
from agents.heads import RISK
from agents.learner import QLearner
from agents.network import QNetwork
from agents.schedule import plan_rounds
from agents.settings import Settings
from agents.transitions import Transitions
from dcsim.learners.costing import PRICE, SITE_INPUTS, SLACK, appraise, slack_input
from dcsim.learners.hindsight import lateness, mean_between
from dcsim.model.features import feature_ranges
from dcsim.policies.weights import WEIGHTS_FILE, StoredWeights
from tests.cluster.pools import play, pool
from tests.worlds import scenario

MACHINE = {"cores": 64, "gpus": 8, "idle_w": 0, "peak_w": 0, "gpu_w": 1000}
SHARED = 'ssd:averaged=["site","forecast","hold"]'


class Watching:
    """Keeps every job at home, and what it saw."""

    def __init__(self):
        self.seen = []

    def act(self, obs):
        self.seen.append(obs)
        return np.zeros(len(obs), int)


def test_a_machine_that_comes_free_is_the_queues_and_not_a_new_jobs(tmp_path):
    """At minute 10 one of two machines comes free. A job waits for it, and another arrives."""
    any_job = {"service.order": "fcfs:backfill=any"}
    jobs = {"at": [0, 0, 0, 1, 10], "run": [10, 60, 60, 60, 60], "gpus": [8, 4, 4, 8, 8]}
    played = pool(tmp_path, [MACHINE | {"count": 2}], cores=1, changes=any_job, **jobs)
    batch = play(played, watching := Watching())
    assert [obs.fits.item() for obs in watching.seen] == [True, True, True, False, False]
    assert [obs.copies.item() for obs in watching.seen] == [2, 2, 1, 0, 0]
    assert batch.own_jobs["start"].tolist() == [0, 0, 0, 10, 60]


def test_the_rates_that_a_route_sees(tmp_path):
    """A job of two hours comes at 1:00. Yesterday began with 0, 10, 20 … grams."""
    hours = pd.date_range("2023-06-01", periods=48, freq="h", name="time")
    pd.Series(10.0 * np.arange(48), hours, name="carbon").to_csv(file := tmp_path / "carbon.csv")
    energy = {"carbon": str(file), "carbon_weight": 2}
    play(pool(tmp_path, [MACHINE], [60], 120, 1, {"energy": energy}), watching := Watching())
    (obs,) = watching.seen
    rates = [rate.item() for rate in (obs.rate, obs.past_rate, obs.run_rate, obs.day_rate)]
    assert rates == pytest.approx(2 * np.array([250, 10, 15, 125]) / 1000)


def two_grids(sites=2, **changes):
    """Every other site is clean. Together those have room for most of the jobs."""
    return scenario(
        "fleet",
        tick="1h",
        warmup="1d",
        sites={
            "inventory": [MACHINE | {"site": n, "count": 2} for n in range(sites)],
            "shift": "0h",
        },
        background={"source": "none"},
        arrivals={
            "load": 0.6,
            "classes": [{"cores": 1, "gpus": 1, "duration": "4h"}],
            "slack": "2h",
        },
        links={"delay": "1h"},
        energy={"price": 0, "carbon": [500, 50]},
        learning={"episodes": 6, "stage1_episodes": 6, "round_episodes": 3, "buffer": 2000},
        **changes,
    )


def test_a_margin_keeps_threshold_from_herding():
    def late(caution):
        policy = f"threshold:level=1,spare_hours=24,{caution}"
        return dcsim.simulate(two_grids(4), policy, episodes=4)["late_share"]

    assert late("margin=8,rivals=2") < late("margin=0,rivals=0") / 2


def test_only_a_site_that_turns_jobs_away_learns_a_price(tmp_path):
    played = two_grids(arrivals__load=[0.4, 1.1])
    dcsim.train(played, "ssd", tmp_path / "run", report=False)
    weights = StoredWeights.read((tmp_path / "run" / WEIGHTS_FILE).read_bytes(), tmp_path).weights
    assert {*weights} == {"site0", "site1", "forecast0", "forecast1", "hold", "combiner"}
    play(played, watching := Watching())
    rule, prices = dcsim.load_policy(str(tmp_path / "run"), played), [[], []]
    for obs in watching.seen:
        state = appraise(rule, obs, np.zeros(1, int))[0][:, :SITE_INPUTS]
        site = obs.site.item()
        prices[site].append(QNetwork.of(weights[f"site{site}"]).values(state)[0, PRICE])
    dirty, clean = map(np.mean, prices)
    assert abs(dirty) < 0.1 < clean < 450 / 275  # the gap, over the usual rate


def test_shared_networks_play_on_another_fleet_and_a_sites_own_do_not(tmp_path):
    dcsim.train(two_grids(), SHARED, shared := tmp_path / "shared", report=False)
    moved, local = (dcsim.simulate(two_grids(4), p, episodes=2) for p in (shared, "local"))
    assert moved["co2_kg"] < 0.8 * local["co2_kg"]

    dcsim.train(
        two_grids(), 'ssd:untrained=["hold","combiner"]', own := tmp_path / "own", report=False
    )
    weights = StoredWeights.read((own / WEIGHTS_FILE).read_bytes(), own).weights
    assert {*weights} == {"site0", "site1", "forecast0", "forecast1"}
    with pytest.raises(dcsim.UserError, match=r"sites\.count was 2 and is now 4"):
        dcsim.simulate(two_grids(4), own)


def test_switching_every_network_off_is_refused(tmp_path):
    with pytest.raises(dcsim.UserError, match="no network to train"):
        dcsim.train(two_grids(), 'independent:untrained=["site","forecast","hold"]', tmp_path / "a")


def test_a_mean_between_two_times_is_weighted_and_leaves_out_the_end():
    times, values, weights = np.array([[1, 2, 5], [10, 40, 99], [2, 1, 1]])
    means = mean_between(times, values, weights, np.array([1, 3]), np.array([5, 5]))
    assert means == pytest.approx([20, np.nan], nan_ok=True)


def test_a_wait_is_judged_against_its_own_slack_and_another():
    state = np.zeros((200, SITE_INPUTS), np.float32)
    state[:, SLACK] = slack_input(2)
    seen, late, _ = lateness(state, np.tile([2.0, 2.1], 100), np.random.default_rng(0))
    assert late[:200].tolist() == [0, 1] * 100
    assert late[200:].all()
    assert np.ptp(seen[200:, SLACK]) > 1


def test_the_last_output_of_a_risk_learns_a_logit_and_the_others_a_mean():
    settings = Settings(episodes=1, stage1_episodes=1, updates_per_episode=2000, rate=0.005)
    rng, outcomes = np.random.default_rng(0), np.tile(np.arange(10) == 0, 2)
    network = QNetwork((1, 4, 2), rng, RISK)
    learner = QLearner(network, [256], settings.model_copy(update={"standardise": False}))
    state, zeros = np.zeros((20, 1)), np.zeros((20, 2))
    learner.replay.add(Transitions(state, np.arange(20) // 10, outcomes, zeros[:, 0], state, zeros))
    learner.learn(plan_rounds(settings, False)[0], rng)
    mean, logit = network.values(state)[0]
    assert (mean, 1 / (1 + np.exp(-logit))) == pytest.approx((0.1, 0.1), abs=0.03)


def test_search_on_a_record_shares_the_learners_curve_and_counts_the_days_that_it_plays(log):
    table = log(np.arange(0, 6 * 86_400, 1800), 3600, cores=8)
    budget = {"generations": 1, "population": 4}
    made = scenario("fleet", arrivals__table=table, arrivals__record=True, search=budget)
    result = dcsim.compare(made, ["local", "threshold", "search"], seeds=1)
    learning = result["policies"][2]["learning"]
    assert learning["episodes"] == 4 * 4  # candidates, and training days
    assert 0 < learning["untrained_quality"] < 2


def test_the_features_scale_knows_no_carbon_of_the_test_days(tmp_path):
    def scale(last):
        days = pd.date_range("1970-01-01", periods=24 * 20, freq="h")
        carbon = np.where(np.arange(len(days)) < 24 * 6, 300, last)
        pd.DataFrame({"time": days, "carbon": carbon}).to_csv(tmp_path / f"{last}.csv", index=False)
        made = scenario("fleet", energy__carbon=str(tmp_path / f"{last}.csv"))
        return feature_ranges(made)[0]

    assert np.array_equal(scale(300), scale(900))
