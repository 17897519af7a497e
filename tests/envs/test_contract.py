"""Copies, misuse and partial resets, in each kind of environment."""

import copy
import pickle
import subprocess

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded

import dcsim
from dcsim.envs.aec import DataCenterAECEnv
from tests.launching import DCSIM

SHORT = {"warmup": "0s", "episode": "20m"}
KINDS = ["single", "vector", "aec"]


def make(kind, name="Regions"):
    if kind == "aec":
        return DataCenterAECEnv(name.lower(), overrides=SHORT)
    if kind == "vector":
        return gymnasium.make_vec(f"dcsim:{name}-v0", 3, overrides=SHORT)
    return gymnasium.make(f"dcsim:{name}-v0", overrides=SHORT)


def walk(kind, env, steps, actions=2):
    """Return all that some steps show, over as many episodes as they take."""
    seen = []
    for step in range(steps):
        if kind == "aec":
            features, reward, _, over, _ = env.last()
            env.step(None if over else step % actions)
            over = not env.agents
        else:
            features, reward, _, over, _ = env.step(step % actions)
        seen.append([*features.ravel(), *np.ravel(reward), *np.ravel(over)])
        if kind != "vector" and over:
            env.reset()
    return np.array(seen)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize("name", ["Thesis", "Regions"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_copy_goes_on_as_the_original_would_and_leaves_it_alone(kind, name, clone):
    env, untouched = make(kind, name), make(kind, name)
    unstarted = clone(env)
    for each in (env, untouched, unstarted):
        each.reset(seed=1)
        walk(kind, each, 7)
    twin, astray = clone(env), clone(env)
    expected = walk(kind, untouched, 200)
    assert expected[:, -1].any()
    assert len(np.unique(expected, axis=0)) > 100
    assert not np.array_equal(walk(kind, astray, 200, actions=1), expected)
    for each in (twin, env, unstarted):
        assert np.array_equal(walk(kind, each, 200), expected)


@pytest.mark.parametrize(
    "action", [0.9, np.float32(1.5), np.nan, "1", None, -1, 5, 2**70, [0, 1], np.zeros((3, 1), int)]
)
@pytest.mark.parametrize("kind", KINDS)
def test_a_bad_action_is_refused_and_changes_nothing(kind, action):
    env, untouched = make(kind).unwrapped, make(kind).unwrapped
    env.reset(seed=0)
    untouched.reset(seed=0)
    with pytest.raises(dcsim.UserError, match="action"):
        env.step(action)
    assert np.array_equal(walk(kind, env, 5), walk(kind, untouched, 5))


@pytest.mark.parametrize("action", [np.uint8(4), np.array(4), np.array([4]), 4.0])
def test_a_whole_number_of_any_type_is_an_action(action):
    env = make("single").unwrapped
    env.reset(seed=0)
    assert env.step(action)[1] == 0  # rejected
    env.reset(seed=0)
    assert env.step(0)[1] > 0


@pytest.mark.parametrize("kind", KINDS)
def test_a_step_before_reset_is_refused(kind):
    with pytest.raises(ResetNeeded, match="call reset"):
        make(kind).unwrapped.step(0)


@pytest.mark.parametrize("name", ["Regions", "FourRooms"])
def test_a_step_after_the_end_is_refused(name):
    env = gymnasium.make(f"dcsim:{name}-v0")
    env.reset(seed=0)
    for action in (0.9, -1):
        with pytest.raises(dcsim.UserError, match="action"):
            env.unwrapped.step(action)
    while not env.step(0)[3]:
        pass
    with pytest.raises(ResetNeeded, match="call reset"):
        env.step(0)


def test_a_step_after_the_last_agent_is_done_is_refused():
    env = make("aec")
    env.reset(seed=0)
    for _ in env.agent_iter():
        env.step(None if env.last()[3] else 0)
    with pytest.raises(ResetNeeded, match="call reset"):
        env.step(None)


def flat(info, prefix=""):
    return {
        name: value
        for key, inner in info.items()
        for name, value in (
            flat(inner, f"{prefix}{key}/") if isinstance(inner, dict) else {prefix + key: inner}
        ).items()
    }


def test_with_a_list_of_seeds_it_does_what_gymnasiums_own_vector_does():
    ours = make("vector")
    theirs = gymnasium.make_vec("dcsim:Regions-v0", 3, "sync", overrides=SHORT)
    mask, ends = np.array([True, False, True]), 0
    resets = {0: ([5, 9, 5], {}), 10: (None, {"reset_mask": mask})}
    resets[150] = ([None, 1, 2], {"reset_mask": mask, "episode": 7})
    for step, actions in enumerate(np.random.default_rng(0).integers(5, size=(300, 3))):
        if step in resets:
            seed, options = resets[step]
            pair = (env.reset(seed=seed, options=dict(options))[0] for env in (ours, theirs))
            assert np.array_equal(*pair)
        (*got, info), (*expected, their_info) = ours.step(actions), theirs.step(actions)
        np.testing.assert_equal(got, expected)
        np.testing.assert_equal(flat(info), flat(their_info))
        ends += np.count_nonzero(info.get("_totals", ()))
    assert ends > 6


def test_a_mask_resets_only_its_copies_to_the_shared_seeds_next_episode():
    vector, single = make("vector"), make("single")
    vector.reset(seed=4)
    before = vector.step(0)[0]
    after = vector.reset(options={"reset_mask": np.array([False, True, False])})[0]
    assert np.array_equal(after[::2], before[::2])
    assert np.array_equal(after[1], single.reset(seed=4, options={"episode": 3})[0])


@pytest.mark.parametrize(
    ("seed", "options", "message"),
    [
        ([1, 2], {}, "a list of 3"),
        ([1, 2, -1], {}, "a seed is -1"),
        (0, {"episode": 1.5}, "episode is 1.5"),
        (0, {"reset_mask": np.array([0, 1, 2])}, "3 booleans"),
        (0, {"reset_mask": np.array([True, False, True])}, "for every copy"),
    ],
)
def test_a_bad_reset_is_refused(seed, options, message):
    with pytest.raises(dcsim.UserError, match=message):
        make("vector").reset(seed=seed, options=options)


def test_what_would_not_fit_in_memory_is_refused(monkeypatch):
    with pytest.raises(dcsim.UserError, match="GB of memory"):
        gymnasium.make_vec("dcsim:Regions-v0", 10**9)
    with pytest.raises(dcsim.UserError, match="num_envs is 0"):
        gymnasium.make_vec("dcsim:Regions-v0", 0)
    monkeypatch.setattr("dcsim.envs.episodes.available_bytes", lambda: 50e6)
    gymnasium.make("dcsim:Regions-v0")
    with pytest.raises(dcsim.UserError, match="GB of memory"):
        gymnasium.make("dcsim:Regions-v0", overrides={"sites.machines": 1000})


@pytest.mark.parametrize("runtime", ["inline", "processes"])
def test_a_policy_file_can_make_an_environment_under_the_command(tmp_path, runtime):
    (tmp_path / "mine.py").write_text(
        "import gymnasium\n"
        "LAST = gymnasium.make('dcsim:Thesis-v0').action_space.n - 1\n"
        "class Mine:\n"
        "    def act(self, obs): return LAST\n"
    )
    command = [DCSIM, "simulate", "thesis", "-p", "mine.py:Mine", "--runtime", runtime]
    run = subprocess.run([*command, "--episodes", "1"], cwd=tmp_path, capture_output=True)
    assert run.returncode == 0, run.stderr
    assert b"Warning" not in run.stderr
