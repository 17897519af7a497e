import pytest

import dcsim
from tests.worlds import BRIEF_SEARCH, scenario

BRIEF = {"episodes": 4, "stage1_episodes": 2, "round_episodes": 1, "updates_per_episode": 20}


@pytest.fixture(scope="module")
def small_fleet():
    return scenario(
        "fleet", sites__machines=[12, 10, 8], warmup="6h", learning=BRIEF, search=BRIEF_SEARCH
    )


def test_a_fleet_meets_all_its_targets_and_fails_one_with_a_machine_fewer():
    def pool(**changes):
        return scenario("batch", sites={"machines": 8, "cores": 16}, episode="2d", **changes)

    def meets(add):
        run = dcsim.simulate(pool(sites__add=add, trace__evaluate="whole"), "local", episodes=8)
        return run["wait_p95_s"] <= 1800 and run["late_share"] <= 0.1

    targets = ["wait_p95=30m", "late=10%"]
    result = dcsim.capacity(pool(), targets, episodes=8)
    (row,) = result["policies"]
    assert result["target"] == "wait_p95 ≤ 30m and late ≤ 10%"
    assert (meets(row["add"][0]), meets(row["add"][0] - 1)) == (True, False)


def test_a_sized_inventory_has_its_types_and_cost(small_fleet):
    costs = {"standard": 3500, "gpu2": 9000, "gpu8": 30000}
    for row in dcsim.capacity(small_fleet, "late=5%", "overflow", episodes=2)["policies"]:
        assert [sum(site.values()) for site in row["by_type"]] == row["by_site"]
        assert row["cost"] == sum(costs[k] * n for site in row["by_type"] for k, n in site.items())


@pytest.mark.parametrize(
    ("preset", "target", "message"),
    [
        ("regions", "wait_p95=1h", "needs service.kind"),
        ("batch", "wait_p95=1%", "no target"),
        ("batch", "wait_p95>=1h", "no target"),
        ("batch", ["late=1%", "late=2%"], "keep one"),
        ("batch", "late=1", "as in late=1%"),
        ("batch", "served=99", "as in served=99%"),
        ("batch", "wait_p95=60", "as in wait_p95=60m"),
        ("batch", "wasted=1,500", "write 1500 or 1.500"),
        ("batch", "wait_p95=500ms", "no target"),
    ],
)
def test_a_bad_target_is_refused(preset, target, message):
    with pytest.raises(dcsim.UserError, match=message):
        dcsim.capacity(scenario(preset), target)


@pytest.mark.parametrize("agent", ["ssd", "search"])
def test_a_learner_of_routes_is_stored_and_plays_again(small_fleet, agent, tmp_path):
    trained = dcsim.train(small_fleet, agent, tmp_path / "run", report=False)
    assert dcsim.simulate(small_fleet, tmp_path / "run")["digest"] == trained["test"]["digest"]
    local = dcsim.simulate(small_fleet, "local")
    assert trained["test"]["co2_kg"] < local["co2_kg"]
