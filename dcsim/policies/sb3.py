"""A model of Stable-Baselines3 as a policy."""

import inspect
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dcsim.errors import UserError
from dcsim.model.features import Features
from dcsim.model.observation import Observation
from dcsim.model.own_features import SHOWN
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
            hint = f". Did you mean {file}.zip?" if Path(f"{file}.zip").is_file() else ""
            raise UserError(f"{file} is no file from a model's `save`{hint}")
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
        self._check(file, saved, context.actions)
        if shown := getattr(saved["observation_space"], SHOWN, None):
            (digest, scale), own = shown, self.features.raw.own
            if digest != (own and own.digest):
                raise UserError(
                    f"{file} was trained on other features than this scenario's: set "
                    "problem.features as it was, with the file that it had then"
                )
            self.features = Features(context.scenario, scale)

    def _check(self, file: Path, saved: Mapping[str, Any], actions: int) -> None:
        """Refuse a model that would not act here as it did in training."""
        space = saved["observation_space"]
        trained_actions = getattr(saved["action_space"], "n", None)
        shape, count = space.shape, self.features.count
        if (shape, trained_actions) != ((count,), actions):
            raise UserError(
                f"{file} was trained on observations of shape {shape} with {trained_actions} "
                f"actions, and this scenario has {count} features and {actions} actions"
            )
        if hasattr(self.network, "lstm_actor"):
            raise UserError(f"{file} is recurrent, and `sb3:` keeps no state between jobs")
        # Only VecNormalize leaves an original, and centred features fall below the least raw ones.
        if saved.get("_last_original_obs") is None:
            return
        if self.features.raw.own:  # which have no least
            raise UserError(
                f"{file} was trained through VecNormalize, which may have altered your features: "
                "train without it, or give the model as an object with act(obs)"
            )
        if (saved["_last_obs"] < space.low).any():
            raise UserError(
                f"{file} was trained on features that VecNormalize altered, and does not hold its "
                "statistics: train with norm_obs=False, since the features are scaled already"
            )

    def act(self, obs: Observation) -> np.ndarray:
        masks = {"action_masks": obs.legal} if self.masked else {}
        return self.network.predict(self.features(obs), deterministic=True, **masks)[0]
