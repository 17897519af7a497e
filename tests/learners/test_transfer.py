"""A policy whose form does not depend on the fleet plays on other fleets."""

import numpy as np
import pytest

import dcsim
from agents.network import QNetwork
from dcsim.learners.transfer import lend_networks
from dcsim.policies.weights import WEIGHTS_FILE, SiteSize, weights_file
from tests.worlds import networks, scenario


def run_of(folder, agent):
    trained_on = scenario("regions")
    content = weights_file(networks(trained_on.config, agent), {"name": agent}, trained_on)
    (folder / WEIGHTS_FILE).write_bytes(content)
    return str(folder)


@pytest.mark.parametrize("agent", ["ssd", "search"])
def test_a_run_plays_on_more_sites_and_machines_and_says_so(tmp_path, agent):
    larger = scenario("regions", episode="1h", sites__count=6, sites__machines=5)
    played = dcsim.simulate(larger, run_of(tmp_path, agent), episodes=1)
    assert len(played["sites"]) == 6
    assert "trained on 4 sites with 12 machines" in played["notes"][-1]
    assert "plays on 6 sites with 30 machines" in played["notes"][-1]


@pytest.mark.parametrize(
    ("agent", "change"), [("dqn", {"sites__count": 6}), ("ssd", {"sites__cores": 48})]
)
def test_a_run_that_can_not_is_refused(tmp_path, agent, change):
    with pytest.raises(dcsim.UserError, match="trained for another scenario: sites"):
        dcsim.simulate(scenario("regions", **change), run_of(tmp_path, agent))


def test_a_site_borrows_from_the_nearest_in_size_and_is_scaled_to_it():
    weights = networks(scenario("regions").config)
    for site in range(4):
        weights[f"site{site}"]["unit"] = np.array([site + 1])
    trained, fleet = ([SiteSize(n, 96) for n in own] for own in ([2, 3, 3, 4], [16, 3, 3, 1]))
    lent = lend_networks(weights, trained, fleet)
    assert [lent[f"site{site}"]["unit"].item() - 1 for site in range(4)] == [3, 1, 2, 0]
    known = np.array([[2, 12, 2.3, 40, 90, 100, 17, 150]])
    fourfold = known * [1, 1, 1, 1, 2, 4, 4, 4]
    assert QNetwork.of(lent["site0"]).values(fourfold) == pytest.approx(
        QNetwork.of(weights["site3"]).values(known)
    )
