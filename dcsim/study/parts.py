"""The independent pieces of a study. Each carries what it needs and returns what it made."""

import hashlib
import tempfile
from functools import cache
from importlib import resources
from importlib.metadata import version
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from dcsim.model.arrivals import Episode
from dcsim.model.grid import Grid
from dcsim.model.scenario import Scenario
from dcsim.model.simulator import Simulator
from dcsim.model.streams import Purpose
from dcsim.policies.catalogue import user_file, with_parameters
from dcsim.policies.trained import WEIGHTS_FILE
from dcsim.runtime.messages import Message
from dcsim.runtime.plan import Care, Plan
from dcsim.study.bound import hindsight_bound
from dcsim.study.evaluation import evaluate
from dcsim.study.folder import PACKAGES, RESULT_FILES, restate_record
from dcsim.study.ownership import sha256
from dcsim.study.training import train
from dcsim.study.tuning import tune

LOAD_EPISODES = 8  # that the load curve is drawn from, or one for each part of the span


@cache
def _code_digest() -> str:
    """Hash dcsim's own source, and the versions of the libraries that compute for it."""
    roots = (Path(str(resources.files(name))) for name in ("agents", "dcsim", "trace_tools"))
    sources = [sha256(file) for root in roots for file in sorted(root.rglob("*.py"))]
    return hashlib.sha256(" ".join([*sources, *map(version, PACKAGES)]).encode()).hexdigest()


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")

    task: Literal["train", "tune", "evaluate", "bound"]
    scenario: Scenario | Grid
    policy: str = ""
    weights: bytes = b""  # the file of a trained policy, in place of `policy`
    episodes: int = 0  # to evaluate
    number: int = 0  # of the episode to bound

    @property
    def centers(self) -> Scenario:
        """The scenario of a task that gridworlds don't have."""
        assert isinstance(self.scenario, Scenario)
        return self.scenario

    @property
    def key(self) -> str:
        """Name the result: equal keys mean equal work."""
        content = (
            self.model_dump_json(exclude={"scenario"}) + self.scenario.fingerprint + _code_digest()
        )
        return f"{self.task}-{hashlib.sha256(content.encode()).hexdigest()[:24]}"

    @property
    def reusable(self) -> bool:
        """There is no telling whether a user's code, and all that it reads, is still the same."""
        return not user_file(self.policy)[0]


def run_part(part: Part, as_typed: Part | None = None) -> Message:
    """`as_typed` is the part before its files were moved to a worker: the result names those."""
    typed = as_typed or part
    with tempfile.TemporaryDirectory(prefix="dcsim-") as folder:
        result = TASKS[part.task](part, Path(folder))
        if part.task == "tune":
            result.values["policy"] = with_parameters(typed.policy, result.values["parameters"])
        elif part.task == "train":
            restate_record(Path(folder), typed.scenario)
            for file in (f for f in Path(folder).iterdir() if f.name in RESULT_FILES):
                result.arrays[file.name] = np.frombuffer(file.read_bytes(), np.uint8)
    return result


def _train(part: Part, folder: Path) -> Message:
    care = Care(checkpoint_every_s=1e9)  # the folder would not outlive an interruption
    return Message(part.task, train(part.scenario, part.policy, folder, care=care, report=False))


def _tune(part: Part, folder: Path) -> Message:
    return Message(part.task, tune(part.centers, part.policy))


def _evaluate(part: Part, folder: Path) -> Message:
    (folder / WEIGHTS_FILE).write_bytes(part.weights)
    plan = Plan(scenario=part.centers, policy=part.policy or str(folder), episodes=part.episodes)
    shown = min(part.episodes, max(LOAD_EPISODES, part.centers.parts(Purpose.TEST)))
    logged = evaluate(plan.model_copy(update={"episodes": shown, "keeps_log": True}))
    evaluation, load = logged if shown == part.episodes else evaluate(plan), logged.load.columns()
    arrays = {
        "tallies": evaluation.tallies,
        "samples": evaluation.samples,
        "flows": evaluation.flows,
    }
    arrays |= {f"load/{name}": column for name, column in load.items()}
    return Message(part.task, {"filled_share": evaluation.filled_share}, arrays)


def _bound(part: Part, folder: Path) -> Message:
    episode = Episode(part.centers.config.seed, Purpose.TEST, part.number)
    return Message(part.task, {"bound": hindsight_bound(Simulator(part.centers), episode)})


TASKS = {"train": _train, "tune": _tune, "evaluate": _evaluate, "bound": _bound}
