"""Each learner has its own settings, and a study says all that it used."""

import pytest

import dcsim
from dcsim.learners.table import parse_policy
from scripts import tune_learners
from tests.worlds import BRIEF_LEARNING, BRIEF_SEARCH, scenario

OWN = {"dqn": {"rate": 0.02, "batch": 7}}


def learning(policy, **changes):
    return parse_policy(policy).configured(scenario("thesis", **changes).config).learning


def test_a_learner_takes_its_own_table_and_then_what_follows_its_name():
    assert [learning(name, learners=OWN).batch for name in ("dqn", "ssd")] == [7, 256]
    typed = learning("dqn:rate=0.5", learners=OWN)
    assert (typed.rate, typed.batch) == (0.5, 7)


def test_a_key_of_learning_that_a_user_sets_holds_for_every_learner(tmp_path):
    assert learning("ssd").rate != learning("dqn").rate
    later = learning("dqn", learners=OWN, learning__rate=0.3)
    assert (later.rate, later.batch) == (0.3, 7)
    file = tmp_path / "mine.toml"
    file.write_text('base = "thesis"\n[learning]\nrate = 0.3\n[learners.dqn]\nrate = 0.4\n')
    config = dcsim.load_scenario(file).config
    rates = [parse_policy(name).configured(config).learning.rate for name in ("ssd", "dqn")]
    assert rates == [0.3, 0.4]


@pytest.mark.parametrize(
    ("table", "why"),
    [
        ({"dnq": {"rate": 0.1}}, "learners.dnq is no table"),
        ({"dqn": {"rat": 0.1}}, "dqn.rat is not a key"),
        ({"dqn": {"rate": 7}}, r"(?s)learners.dqn.*rate: must be less"),
        ({"dqn": 1}, "learners.dqn: must be a valid dictionary"),
    ],
)
def test_a_mistake_in_a_learners_table_is_named(table, why, tmp_path):
    with pytest.raises(dcsim.UserError, match=why):
        dcsim.train(scenario("thesis", learners=table), "dqn", tmp_path / "run")


@pytest.mark.parametrize(
    ("preset", "policy", "changes"),
    [
        ("regions", 'ssd:untrained=["site"]', {}),
        ("regions", "ssd", {"learning__untrained": ["combiner"]}),
        ("thesis", "ssd", {"learners": {"ssd": {"averaged": ["site"]}}}),
        ("fleet", 'independent:averaged=["site"]', {}),
        ("fleet", 'dqn:untrained=["hold"]', {}),
    ],
)
def test_an_ablation_that_would_be_ignored_is_refused(preset, policy, changes, tmp_path):
    with pytest.raises(dcsim.UserError, match="would change nothing"):
        dcsim.train(scenario(preset, **changes), policy, tmp_path / "run")


def test_an_ablation_for_all_learners_leaves_the_others_usable():
    config = scenario("fleet", learning__untrained=["hold"]).config
    for name in ("ssd", "independent", "dqn"):
        settings = parse_policy(name).configured(config).learning
        assert (settings.untrained, settings.averaged) == (("hold",), ("hold",))


def test_a_name_in_place_of_a_list_is_told_its_brackets():
    with pytest.raises(dcsim.UserError, match="untrained: must be a list in square brackets"):
        learning("ssd:untrained=hold")


def test_a_study_gives_each_learners_untrained_score_and_whole_cost():
    brief = {"learning": BRIEF_LEARNING, "search": BRIEF_SEARCH | {"episodes": 3}}
    made = scenario("regions", episode="1h", sites__count=2, **brief)
    rows = dcsim.compare(made, ["dqn", "independent", "search"], episodes=2, seeds=1)["policies"]
    dqn, independent, search = (row["learning"] for row in rows)
    assert (dqn["episodes"], search["episodes"]) == (8, 2 * 4 * 3)
    assert search["seconds"] > 0
    assert dqn["untrained_reward"] == independent["untrained_reward"] != dqn["trained_reward"]
    sent = dqn["bytes_sent"]
    assert dqn["learning_bytes"] == sent["transitions"] + sent["weights"]
    assert dqn["simulating_bytes"] == sum(sent.values()) - dqn["learning_bytes"] > sent["reports"]


def test_tuning_keeps_a_clear_winner_and_gives_no_try_twice(capsys):
    made = scenario("thesis", learning__episodes=60, learning__stage1_episodes=60)
    tuner = tune_learners.Tuner(tune_learners.DataCenters(made), workers=1)
    winner = tuner.winner("dqn", {"rate": [1e-9, 0.01], "discount": [0, 1e-9]})
    assert winner == {"rate": 0.01, "discount": 0}
    assert len(capsys.readouterr().out.splitlines()) == 3
