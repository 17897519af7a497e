import pytest

from dcsim.errors import UserError
from dcsim.scenario.config_file import parse_overrides, preset_names, preset_text, read_any
from dcsim.scenario.defaults import configure
from dcsim.scenario.grid import Grid


def load_config(source, overrides=None):
    typed = read_any(source, overrides)
    return typed if isinstance(typed, Grid) else configure(typed, {})


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("sites.machnes=3", "Did you mean sites.machines?"),
        ("lerning.rate=0.1", "Did you mean learning?"),
        ("discount=0.5", "Did you mean learning.discount?"),
        ("arrivals.switch_prob=0.5", "Did you mean arrivals.switch_probability?"),
        ("arrivals.load=0.5", "does not apply when arrivals.kind is 'switching'"),
        ("arrivals.kind=bursty", "arrivals.kind: must be one of"),
        (
            "arrivals.switch_probability=2",
            "arrivals.switch_probability: must be less than or equal",
        ),
        ("arrivals.cores=[9,1]", "smallest, largest"),
        ("tick=10", "tick: '10' is not a duration"),
        ("tick=7s", "whole number of ticks"),
        ("episode=9999d", "the limit is"),
        ("sites=4", "this is a table"),
        ("sites.count=65", "less than or equal to 64"),
        ("base=regions", "only in a file"),
        ("sites.machines=[m_1,m_2]", "neither a count"),
        ("sites.cores=[1,2,3]", "3 entries for 2 sites"),
        ("links.cost=1", "has no links"),
        ("learning.rate=nan", "finite"),
        ("learning.episodes=5", "stage1_episodes"),
        ("seed", "has no value"),
    ],
)
def test_a_mistake_is_named(assignment, message):
    with pytest.raises(UserError) as caught:
        load_config("thesis", parse_overrides([assignment]))
    assert message in str(caught.value)


def test_overrides_need_no_quotes():
    mixed = parse_overrides(["""outages=[{site="a, b]",start=2026-03-06 17:00,duration=4h}]"""])
    assert mixed["outages"] == [{"site": "a, b]", "start": "2026-03-06 17:00", "duration": "4h"}]
    changes = parse_overrides(["sites.shift=[0s, 10m]", "sites.machines=[2,[a,b]]", "tick=1m"])
    config = load_config("thesis", changes)
    assert (config.shift_ticks, config.sites.machines) == ([0, 10], (2, ("a", "b")))


@pytest.mark.parametrize("preset", preset_names())
def test_a_preset_saved_on_windows_reads_the_same(preset, tmp_path):
    text = preset_text(preset).replace("[learning]", "[Learning]")
    (tmp_path / "mine.toml").write_text(text, "utf-8-sig", newline="\r\n")
    assert load_config(tmp_path / "mine.toml") == load_config(preset)


def test_a_file_can_build_on_a_preset(tmp_path):
    (tmp_path / "mine.toml").write_text('base = "thesis"\n[sites]\ncount = 3')
    assert load_config(tmp_path / "mine.toml") == load_config("thesis", {"sites.count": 3})


@pytest.mark.parametrize(
    ("content", "message"), [(b"tick = 10s", "need quotes"), ("seed=1".encode("utf-16"), "UTF-8")]
)
def test_an_unreadable_file_says_why(content, message, tmp_path):
    (tmp_path / "mine.toml").write_bytes(content)
    with pytest.raises(UserError, match=message):
        load_config(tmp_path / "mine.toml")
