"""A setting or a policy means the same everywhere, and takes effect as typed or is refused."""

import os
import subprocess
from pathlib import Path

import gymnasium
import pytest

import dcsim as api
from agents.schedule import plan_rounds
from agents.settings import Settings
from tests.launching import DCSIM

LOYAL = """
class Loyal:
    ranges = {"share": (0, 1)}

    def __init__(self, share=0.5):
        self.sites = set()

    def act(self, obs):
        self.sites.update(obs.site.tolist())
        assert len(self.sites) == 1, "it has seen two sites"
        return 0
"""


def test_every_site_has_its_own_instance_of_a_users_policy(dcsim, tiny):
    Path("mine.py").write_text(LOYAL)
    assert dcsim.json("tune", tiny, "-pmine.py:Loyal")["episodes"] == 8
    env = gymnasium.make("dcsim:Regions-v0", config=tiny).unwrapped
    policy, sites = api.load_policy("mine.py:Loyal", env.scenario), set()
    env.reset(seed=0)
    for _ in range(20):
        sites.add(env.observation.site[0])
        env.step(policy.act(env.observation)[0])
    assert sites == {0, 1}


def test_a_sweep_lays_out_sites_as_set_does(dcsim, company):
    command = "regions", "--trace", company.trace, "--set=tick=15m", "-poverflow", "--episodes=2"
    (point,) = dcsim.json("sweep", *command, "--vary=sites.count=3")["points"]
    alone = dcsim.json("simulate", *command, "--set=sites.count=3", "--runtime=inline")
    assert point["reward"] == pytest.approx(alone["reward"])


@pytest.mark.parametrize("handover", [0, 1, 10, 15, 16, 40, 100])
def test_the_stages_and_the_handover_fall_on_the_very_episode(handover):
    settings = Settings(
        episodes=90, stage1_episodes=37, round_episodes=16, handover_episodes=handover
    )
    rounds = plan_rounds(settings, two_stages=True)
    each = [(episode, one.stage, one.combined) for one in rounds for episode in one.episodes]
    assert each == [(n, 1 + (n >= 37), n >= 37 + handover) for n in range(90)]


def test_handovers_within_a_round_give_different_runs(tiny):
    def digest(handover):
        learning = {"episodes": 12, "round_episodes": 4, "handover_episodes": handover}
        made = api.load_scenario(tiny, None, {"learning": learning})
        return api.train(made, "ssd", f"run{handover}", report=False)["digest"]

    assert len({digest(handover) for handover in (0, 2, 3)}) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set=trace.span=busiest"], "too short to turn by 12h"),
        (["-preserve:margin=1,margin=2"], "gives margin twice"),
        (["--set=energy={idle_w=1,peak_w=2,price=1e308}", "--json"], "beyond the limit"),
        (["--set=outages=[" + "{site=0,start=0s,duration=1m}," * 1001 + "]"], "limit of 1,000"),
        (
            ["--set=outages=[" + ",".join(f"{{site=0,start=x{n}}}" for n in range(500)) + "]"],
            "and more",
        ),
    ],
)
def test_what_could_not_take_effect_is_refused_in_a_few_lines(dcsim, tiny, options, message):
    error = dcsim.error("simulate", tiny, "-plocal", *options)
    assert message in error
    assert len(error) < 2500


def test_a_setting_between_two_ticks_is_said_to_be_rounded(tiny):
    changes = {"links.delay": "90s", "sites.shift": ["0s", "10s"]}
    notes = api.simulate(api.load_scenario(tiny, None, changes), "local", episodes=1)["notes"]
    assert "Rounded to whole ticks of 1m: links.delay, sites.shift." in notes


def test_each_row_says_what_its_interval_covers(dcsim, tiny):
    Path("mine.py").write_text("class Home:\n    def act(self, obs):\n        return 0\n")
    policies = "-pmine.py:Home", "-preserve", "--episodes=4"
    rows = dcsim.json("compare", tiny, *policies, "--seeds=2")["policies"]
    assert [row["interval_covers"] for row in rows] == ["arrivals", "arrivals, 2 seeds"]
    assert "arrivals, not its seed" in dcsim("sweep", tiny, *policies, "--vary=links.cost=0").stdout


def test_escape_codes_in_a_name_reach_no_terminal_table_or_page(dcsim, tiny):
    names = '--set=sites.names=["a\\u001b]0;x\\u0007\\u001b[2J", "=b\\nc"]'
    shown = dcsim("simulate", tiny, "-plocal", names, "--runtime=inline", "-o", "run").output
    shown += dcsim.error("simulate", tiny, "-plocal", names, "--set=sites.add={c=1}")
    files = [
        Path("run/report.html"),
        *Path("run/report").glob("results.*"),
        Path("run/report/load.svg"),
    ]
    for text in (shown, *(file.read_text() for file in files)):
        assert "0;x" in text
        assert not {"\x1b", "\x07"} & set(text)
    assert "\n'=b c," in Path("run/report/results.csv").read_text()


@pytest.mark.parametrize(
    "command",
    [["simulate"], ["compare", "--episodes=2"], ["sweep", "--vary=seed=0", "--episodes=2"]],
)
def test_a_name_beyond_ascii_works_in_an_ascii_locale(tiny, command):
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    Path("größe.py").write_text("class Home:\n    def act(self, obs):\n        return 0\n")
    options = "-pgröße.py:Home", "--set=sites.names=[zürich,東京]", "-o", "läufe"
    ran = subprocess.run([DCSIM, *command, tiny, *options], env=ascii_only, capture_output=True)
    assert ran.returncode == 0, ran.stderr.decode()
    assert "zürich" in Path("läufe/report.html").read_text("utf-8")
