import pytest

from dcsim.api import simulate
from dcsim.errors import RunError, UserError
from tests.worlds import scenario

SOURCE = """\
import numpy as np

class Overflow:
    def act(self, obs):
        print("noise")
        best = 1 + obs.room[:, 1:].argmax(axis=1)
        return np.where(~obs.fits[:, 0] & obs.fits.any(axis=1), best, 0)

class Counting:
    calls = 0
    def act(self, obs):
        Counting.calls += 1
        return np.full(len(obs), Counting.calls % 3)

class Raises:
    def act(self, obs):
        return obs.room[:, 7] if obs.site[0] == 2 else 0

class Returns:
    def __init__(self, case):
        self.case = int(case)
    def act(self, obs):
        return [5, -1, obs.draw, obs.fits, None][self.case]
"""


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "mine.py").write_text(SOURCE)
    return tmp_path / "mine.py"


@pytest.fixture(scope="module")
def regions():
    return scenario("regions", episode="1h")


def test_a_users_overflow_is_the_built_in_one(dcsim, mine):
    command = ["simulate", "regions", "--set", "episode=1h", "--runtime", "inline", "-p"]
    results = [dcsim.json(*command, policy) for policy in (f"{mine}:Overflow", "overflow")]
    assert results[0]["digest"] == results[1]["digest"]


def test_a_policy_with_state_gives_one_result_in_both_runtimes(regions, mine):
    inline, processes = (
        simulate(regions, f"{mine}:Counting", runtime=name) for name in ("inline", "processes")
    )
    assert inline["digest"] == processes["digest"]


@pytest.mark.parametrize("runtime", ["inline", "processes"])
def test_an_exception_is_reported_with_the_site_and_the_line(regions, mine, runtime):
    with pytest.raises((UserError, RunError), match=r"line 17\) at site 2.*IndexError") as caught:
        simulate(regions, f"{mine}:Raises", runtime=runtime)
    assert "return obs.room[:, 7]" in str(caught.value)
    assert "Traceback" not in str(caught.value)


@pytest.mark.parametrize(
    ("case", "what"), list(enumerate(["5", "-1", "not an integer", "shape", "None"]))
)
def test_an_illegal_action_is_reported(regions, mine, case, what):
    with pytest.raises(UserError, match=rf"line 22\) at site \d.*returned .*{what}.*to 4"):
        simulate(regions, f"{mine}:Returns:case={case}")


def test_a_missing_class_is_reported_with_those_there_are(regions, mine):
    with pytest.raises(UserError, match="It has: Overflow, Counting"):
        simulate(regions, f"{mine}:Mine")
