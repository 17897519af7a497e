import subprocess
import sys

import pandas as pd
import pytest

from tests.launching import DCSIM

BRIEF = ["--episodes", "40", "--runtime", "inline"]


@pytest.mark.parametrize("agent", ["ssd", "dqn"])
def test_learners_close_most_of_the_gap_on_the_real_trace(dcsim, alibaba, agent, tmp_path):
    dcsim("train", "thesis", "--trace", alibaba, "--agent", agent, "-o", tmp_path)
    result = dcsim.json("compare", "thesis", "--trace", alibaba, "-p", tmp_path)
    assert 0.8 < result["policies"][0]["gap_closed"] < 1


def test_compare_places_the_heuristics_between_local_and_optimal(dcsim):
    policies = ["remote", "random", "local", "overflow", "optimal"]
    result = dcsim.json("compare", "thesis", *(f"-p{name}" for name in policies))
    rows = {row["name"]: row for row in result["policies"]}
    assert [row["reward"] for row in rows.values()] == sorted(r["reward"] for r in rows.values())
    assert (rows["local"]["gap_closed"], rows["optimal"]["gap_closed"]) == (0, 1)
    assert (rows["local"]["offloaded_share"], rows["remote"]["offloaded_share"]) == (0, 1)
    assert rows["optimal"]["reward"] == result["bound"]


def test_a_stored_config_repeats_the_run(dcsim, tmp_path):
    first = dcsim.json("train", "thesis", "--seed", 7, "-o", tmp_path / "a", *BRIEF)
    again = dcsim.json("train", tmp_path / "a" / "config.toml", "-o", tmp_path / "b", *BRIEF[2:])
    assert first["digest"] == again["digest"]
    curve = pd.read_parquet(tmp_path / "a" / "learning.parquet")
    assert curve.groupby("stage")["episodes"].sum().to_dict() == {1: 30, 2: 10}


def test_init_prints_the_preset(dcsim, tmp_path):
    (tmp_path / "mine.toml").write_bytes(dcsim("init", "thesis").stdout_bytes)
    mine, preset = (
        dcsim.json("simulate", config, "-p", "random", *BRIEF)
        for config in (tmp_path / "mine.toml", "thesis")
    )
    assert mine["digest"] == preset["digest"]


def test_results_are_replaced_only_by_force_and_other_files_stay(dcsim, tmp_path):
    dcsim("train", "thesis", "-o", tmp_path, *BRIEF)
    (tmp_path / "notes.txt").write_text("mine")
    simulate = ["simulate", "thesis", "-p", "local", "-o", tmp_path, *BRIEF]
    assert "--force" in dcsim.error(*simulate)
    assert (tmp_path / "weights.safetensors").exists()
    result = dcsim.json(*simulate, "--force")
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert not (tmp_path / "weights.safetensors").exists()
    episodes = pd.read_parquet(tmp_path / "episodes.parquet")
    assert episodes["reward"].sum() / 40 == pytest.approx(result["reward"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["simulate", "thesis", "-p", "overflwo"], "Did you mean overflow?"),
        (["simulate", "thesis", "-p", "local:margin=2"], "no parameter 'margin'"),
        (["simulate", "thesis", "-p", "ssd"], "has to learn first"),
        (["simulate", "thessis", "-p", "local"], "no file and no preset"),
        (["simulate", "thesis", "-p", "local", "--trace", __file__], "trace import"),
        (["train", "thesis", "--agent", "ppo", "-o", "unused"], "is no agent"),
    ],
)
def test_a_mistake_gets_a_message(dcsim, arguments, message):
    assert message in dcsim.error(*arguments)


def test_the_built_in_trace_is_announced(dcsim):
    assert "synthetic" in dcsim("simulate", "thesis", "-p", "local", *BRIEF).stderr


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numpy", "pydantic"}),
        (["simulate", "thesis", "-p", "local", "--runtime", "inline"], {"torch", "pandas"}),
    ],
)
def test_commands_import_only_what_they_need(arguments, unwanted):
    command = [sys.executable, "-X", "importtime", DCSIM, *arguments]
    imports = subprocess.run(command, capture_output=True, check=True, text=True).stderr
    modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "click" in modules
    assert not unwanted & modules


def test_force_spares_a_users_own_config_and_the_run_being_played(dcsim, tmp_path):
    (tmp_path / "config.toml").write_text('base = "thesis"  # mine')
    command = ["simulate", tmp_path / "config.toml", *BRIEF, "--force", "-o"]
    assert "is not replaced" in dcsim.error(*command, tmp_path, "-p", "local")
    assert "mine" in (tmp_path / "config.toml").read_text()
    dcsim("train", "thesis", "--episodes=2", "--runtime=inline", "-o", run := tmp_path / "run")
    assert "both a policy and the output" in dcsim.error(*command, run, "-p", run)
