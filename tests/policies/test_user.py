import pytest

from dcsim.api import compare, simulate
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
    with pytest.raises(UserError, match="Did you mean Overflow"):
        simulate(regions, f"{mine}:overflow")


def with_helper(folder, action, lazily=False):
    """Write a policy that plays the action of the module beside it."""
    folder.mkdir(exist_ok=True)
    (folder / "chosen.py").write_text(f"ACTION = {action}")
    act = "class P:\n    def act(self, obs):\n        {}\n        return chosen.ACTION"
    code = act.format("import chosen") if lazily else "import chosen\n" + act.format("pass")
    (folder / "p.py").write_text(code)
    return f"{folder / 'p.py'}:P"


@pytest.mark.parametrize("lazily", [False, True])
def test_each_file_gets_the_module_that_is_beside_it_now(regions, tmp_path, lazily):
    home, nowhere = (with_helper(tmp_path / str(n), n, lazily) for n in (0, 4))
    rows = compare(regions, [home, nowhere, "local"], episodes=2)["policies"]
    assert rows[0]["reward"] == rows[2]["reward"]
    assert (rows[0]["work_served"] > 0, rows[1]["work_served"]) == (True, 0)
    assert simulate(regions, home)["jobs"]["local"] > 0
    assert simulate(regions, with_helper(tmp_path / "0", "2 + 2", lazily))["jobs"]["local"] == 0


def test_a_module_that_another_would_stand_in_for_is_refused(regions, tmp_path, monkeypatch):
    with_helper(tmp_path, 0)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UserError, match="rename one of them"):
        simulate(regions, with_helper(tmp_path / "older", 4))


class Giving:
    def __init__(self, actions):
        self.actions = actions

    def act(self, obs):
        return self.actions


@pytest.mark.parametrize(
    ("actions", "why"), [([0], "shape"), ([[0, 1]], "shape"), ((n for n in [0]), "deep copy")]
)
def test_an_objects_mistake_is_reported(regions, actions, why):
    with pytest.raises(UserError, match=why):
        simulate(regions, Giving(actions), episodes=4)
