"""The manual's two learners, and what a user's own may do."""

import ast
import logging
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import dcsim
from dcsim.learners.table import LEARNERS
from dcsim.runtime.checkpoints import Checkpoints
from tests.test_docs import BLOCK, ROOT
from tests.worlds import BRIEF_LEARNING, scenario

MANUAL = {
    file: code for file, _, code in BLOCK.findall((ROOT / "docs/learners.md").read_text()) if file
}
FEDAVG, ACTOR_CRITIC = EXAMPLES = "fedavg.py:FedAvg", "actor_critic.py:ActorCritic"
HOARDER = "hoarder.py:Hoarder"
OFTEN = {"limits": dcsim.Limits(checkpoint_every_s=0, restarts=0), "report": False}

# Every kind of attribute and of generator has a bearing on its weights.
HOARDING = """
import random
from collections import defaultdict, deque

import numpy as np
import torch

import dcsim


class Part:
    def __init__(self, context):
        self.config, self.features, self.squash = context.config, context.features, np.tanh
        self.name = "all" if context.site is None else f"site{context.site}"
        self.table, self.recent = defaultdict(float), deque(maxlen=2)
        self.generators = context.rng(), torch.Generator().manual_seed(1), random.Random(1)
        self.level, self.total = torch.zeros((), requires_grad=True), np.zeros(())
        self.optimiser = torch.optim.Adam([self.level], 0.1)
        self.target = torch.nn.Linear(1, 1).requires_grad_(False)
        self.followers, self.same_table = list(self.target.parameters()), self.table

    def learn(self, round_, given, weights):
        for_numpy, for_torch, for_python = self.generators
        own = for_numpy.random() + torch.rand((), generator=for_torch).item() + for_python.random()
        self.recent.append(own + random.random() + np.random.rand() + torch.rand(()).item())
        self.table[np.int64(round_.index), "key"] += sum(self.recent)
        self.followers[1] += own
        self.total[...] += sum(self.same_table.values()) + self.target.bias.item()
        if self.name == "all":
            given[0]["notes/total"] += given[1]["notes/total"]
            self.total += given[0]["notes/total"]
        self.optimiser.zero_grad()
        (self.level - self.total.item()).square().backward()
        self.optimiser.step()
        assert all(each["level"].shape == () for each in weights.values())
        sent = {} if self.name == "all" else {"notes/total": self.total}
        return dcsim.Update({self.name: {"level": self.level, "total": self.total}}, sent)


class Policy:
    def act(self, obs):
        assert (obs.draw < 1).all()
        return (np.random.randint(2, size=len(obs)) + random.randrange(2)) % 2


class Hoarder(dcsim.Learner):
    def site(self, context):
        return Part(context)

    combiner = site

    def policy(self, context, weights, round_):
        return Policy()
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("dcsim.report.page.write_report", lambda folder: None)
    for file, code in (MANUAL | {"hoarder.py": HOARDING}).items():
        Path(file).write_text(code)


@pytest.fixture(scope="module")
def brief():
    return scenario("regions", episode="20m", sites__count=2, learning=BRIEF_LEARNING)


def edit(agent, old, new):
    """Change a learner's file, and return the number of the line."""
    file = Path(agent.partition(":")[0])
    before, found, after = file.read_text().partition(old)
    assert found
    file.write_text(before + new + after)
    return before.count("\n") + 1


def interrupt(monkeypatch, brief, agent):
    """Leave `stopped` with the checkpoint after two rounds of four."""
    save = Checkpoints.save

    def saving(self, rounds, *rest):
        if rounds == 3:
            raise KeyboardInterrupt
        save(self, rounds, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", saving)
        with pytest.raises(KeyboardInterrupt):
            dcsim.train(brief, agent, "stopped", **OFTEN)


@pytest.mark.parametrize("file", ["fedavg.py", "actor_critic.py"])
def test_an_example_is_short_and_imports_only_public_names(file):
    assert MANUAL[file].count("\n") < 80
    for node in ast.walk(ast.parse(MANUAL[file])):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names, module = {alias.name for alias in node.names}, getattr(node, "module", None)
            assert names <= {None: {"numpy", "torch"}, "torch": {"nn"}}.get(module, set()) or (
                module == "dcsim" and names <= set(dcsim.__all__)
            )


@pytest.mark.parametrize("agent", EXAMPLES)
def test_an_example_learns_and_its_folder_plays(agent):
    hour = scenario("regions", episode="1h", sites__count=2)
    untrained = dcsim.train(hour, f"{agent}:rate=1e-12,episodes=1", "untrained", report=False)
    trained = dcsim.train(hour, agent, "trained", report=False)
    played = dcsim.simulate(hour, "trained", episodes=trained["test"]["episodes"])
    assert played["digest"] == trained["test"]["digest"]
    assert trained["reward"] > 1.2 * untrained["reward"]
    assert trained["reward"] > 1.08 * dcsim.simulate(hour, "random")["reward"]


@pytest.mark.parametrize("agent", [*EXAMPLES, HOARDER])
def test_one_digest_inline_across_processes_and_resumed(agent, brief, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    whole = dcsim.train(brief, agent, "inline", **OFTEN)["digest"]
    assert dcsim.train(brief, agent, "apart", runtime="processes", **OFTEN)["digest"] == whole
    interrupt(monkeypatch, brief, agent)
    assert dcsim.resume("stopped")[1]["digest"] == whole
    assert "checkpoint after 4 episodes" in caplog.text
    assert dcsim.train(brief.with_config(seed=1), agent, "other", **OFTEN)["digest"] != whole


def test_what_is_sent_is_counted_by_kind(brief):
    inputs, rounds, sites = 6 + 7 * 2, 4, 2
    parameters = (inputs + 1) * 32 + (32 + 1) * 3
    sent = dcsim.train(brief, f"{FEDAVG}:steps=1", "run")["bytes_sent"]
    assert (sent["models"], sent["counts"]) == (rounds * sites * parameters * 4, rounds * sites * 8)


def test_it_is_compared_with_variants_that_have_their_own_settings(brief):
    agents = [f"{FEDAVG}:steps=3,rate=0.05", "dqn:rate=0.02", "dqn:rate=0.0001,episodes=2"]
    dcsim.compare(brief, agents, seeds=1, episodes=4, out="study")
    runs = [dcsim.resume(folder)[1] for folder in Path("study/runs").iterdir()]
    # Four rounds of 3 steps, and 5 updates for each episode.
    assert {run["agent"]: run["updates"] for run in runs} == dict(
        zip(agents, [12, 40, 10], strict=True)
    )
    rates = [dcsim.load_scenario(file).config.learning.rate for file in Path().rglob("config.toml")]
    assert sorted(rates) == sorted([0.05, 0.02, 0.0001, brief.config.learning.rate])


@pytest.mark.parametrize(
    "statement",
    ["import numpy as np", "self.steps = steps", "optimiser.step()", "jobs = [", "any_action = "],
)
def test_a_mistake_names_its_line(statement, brief):
    line = edit(FEDAVG, statement, f"1 / 0; {statement}")
    with pytest.raises(dcsim.UserError, match=rf"fedavg.py, line {line}\).*ZeroDivisionError"):
        dcsim.train(brief, FEDAVG, "run")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("return Update(weights=own", "Update(weights=own", "line 32.*must return a dcsim.Update"),
        ('f"site{self.context.site}"', '"actor"', "must be named 'site0', not 'actor'"),
        ("weights=own", "weights=self.actor.state_dict()", "given by network"),
        ("weights=own, ", "", "gave no weights"),
        ("weights=own", "sent={'reports/mine': 1}", "are taken"),
        ("loss=loss.item()", "loss=loss / 0", "diverged"),
        ("return Site(context, self.entropy)", "return Site", "site must return an object"),
        ("self.optimiser = ", "self.seen = {1}; self.optimiser = ", "the set in Site.seen"),
    ],
)
def test_a_breach_of_the_protocol_is_explained(old, new, message, brief):
    edit(ACTOR_CRITIC, old, new)
    with pytest.raises(dcsim.UserError, match=message):
        dcsim.train(brief, ACTOR_CRITIC, "run", **OFTEN)


def test_a_changed_file_neither_resumes_nor_plays(brief, monkeypatch):
    dcsim.train(brief, FEDAVG, "finished")
    interrupt(monkeypatch, brief, FEDAVG)
    edit(FEDAVG, "steps=40", "steps=41")
    with pytest.raises(dcsim.UserError, match=r"another trace, config or agent|has changed"):
        dcsim.resume("stopped")
    with pytest.raises(dcsim.UserError, match=r"fedavg\.py, which has changed"):
        dcsim.simulate(brief, "finished")
    edit(FEDAVG, "steps=41", "steps=40")
    assert dcsim.resume("stopped")[1]["digest"] == dcsim.resume("finished")[1]["digest"]


def test_training_leaves_the_callers_generators_alone(brief):
    np.random.seed(3)
    dcsim.train(brief, HOARDER, "run")
    assert np.random.rand() == np.random.RandomState(3).rand()


def test_a_changed_module_beside_the_learner_stops_its_run_from_playing(brief):
    Path("sizes.py").write_text("STEPS = 2")
    edit(FEDAVG, "import torch\n", "import torch\nimport sizes\n")
    dcsim.train(brief, FEDAVG, "run")
    Path("sizes.py").write_text("STEPS = 3")
    with pytest.raises(dcsim.UserError, match="a module beside it"):
        dcsim.simulate(brief, "run")


def test_a_listed_learner_trains_as_it_does_from_its_file(brief, monkeypatch):
    from_file = dcsim.train(brief, f"{FEDAVG}:steps=2", "file")
    monkeypatch.syspath_prepend(".")
    monkeypatch.setitem(LEARNERS, "fedavg", import_module("fedavg").FedAvg)
    assert dcsim.train(brief, "fedavg:steps=2", "listed")["digest"] == from_file["digest"]
    assert dcsim.simulate(brief, "listed")["digest"] == from_file["test"]["digest"]
    with pytest.raises(dcsim.UserError, match=r"no setting 'step'\. It takes steps"):
        dcsim.train(brief, "fedavg:step=2", "other")
