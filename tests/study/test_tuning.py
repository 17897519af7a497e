import pytest

import dcsim
from tests.worlds import scenario

BUDGET = {"generations": 12, "population": 8, "episodes": 2}
SOURCE = """
import numpy as np

class Picky:
    ranges = {"least_work": (0, 20)}

    def __init__(self, least_work=10):
        self.least_work = least_work

    def act(self, obs):
        return np.where(obs.work >= self.least_work, 0, obs.reject)
"""


def test_tuning_improves_what_is_left_open_and_keeps_what_is_given():
    regions = scenario("regions", search=BUDGET)
    result = dcsim.tune(regions, "reserve:margin=90")
    assert set(result["parameters"]) == {"remote_margin", "high_remote_margin"}
    assert result["policy"].startswith("reserve:margin=90,")
    result = dcsim.tune(regions, "reserve")
    assert result["validation_reward"] > result["untuned_validation_reward"]


def test_a_users_class_is_tuned_within_its_ranges(tmp_path):
    (tmp_path / "mine.py").write_text(SOURCE)
    regions = scenario("regions", episode="1h", search=BUDGET, arrivals__load=0.3)
    result = dcsim.tune(regions, f"{tmp_path}/mine.py:Picky")
    assert 0 <= result["parameters"]["least_work"] < 2
    assert dcsim.load_policy(result["policy"], regions).first.instance.least_work < 2


def test_a_policy_without_parameters_says_so():
    with pytest.raises(dcsim.UserError, match="no parameter left"):
        dcsim.tune(scenario("regions"), "overflow")
