"""A model of Stable-Baselines3 as a policy."""

import inspect
import zipfile
from pathlib import Path

import numpy as np

from agents.threads import one_thread
from dcsim.errors import UserError
from dcsim.model.observation import Observation
from dcsim.policies.spec import Context


class Sb3Policy:
    """Loading a model unpickles parts of it, so only a file that the user has named comes here."""

    def __init__(self, file: Path, context: Context) -> None:
        try:
            from stable_baselines3.common.save_util import load_from_zip_file
        except ImportError:
            raise UserError(
                "Stable-Baselines3 is not installed: pip install 'dcsim[sb3]'"
            ) from None
        if not zipfile.is_zipfile(file):
            raise UserError(f"{file} is no file from a model's `save`")
        try:
            saved, weights, _ = load_from_zip_file(file, device="cpu")
            assert saved
            spaces = saved["observation_space"], saved["action_space"]
            self.network = saved["policy_class"](*spaces, lambda _: 0.0, **saved["policy_kwargs"])
            self.network.load_state_dict(weights["policy"])
        except Exception as error:  # whatever the classes that it names may raise
            raise UserError(f"{file} is no model that can be loaded: {error!r}") from None
        self.features = context.features
        self.masked = "action_masks" in inspect.signature(self.network.predict).parameters
        self._check(file, spaces[0], getattr(spaces[1], "n", None), context.actions)
        with one_thread():
            self.network.set_training_mode(False)

    def _check(self, file: Path, space: object, trained_actions: int | None, actions: int) -> None:
        shape, count = getattr(space, "shape", None), self.features.count
        if (shape, trained_actions) != ((count,), actions):
            raise UserError(
                f"{file} was trained on observations of shape {shape} with {trained_actions} "
                f"actions, and this scenario has {count} features and {actions} actions"
            )

    def act(self, obs: Observation) -> np.ndarray:
        masks = {"action_masks": obs.legal} if self.masked else {}
        return self.network.predict(self.features(obs), deterministic=True, **masks)[0]
