"""Fitting policies on the training span and playing them all on the same held-out episodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dcsim.errors import UserError
from dcsim.model.scenario import Scenario
from dcsim.policies.catalogue import AGENTS, free_parameters, is_trained_run
from dcsim.policies.trained import WEIGHTS_FILE
from dcsim.runtime.messages import Message
from dcsim.study.parts import Part
from dcsim.study.workshop import Workshop


@dataclass(frozen=True)
class Entry:
    """One policy in one scenario, with a fit and an evaluation for each seed if it was fitted."""

    name: str
    fits: list[Message]
    evaluations: list[Message]

    @property
    def tallies(self) -> np.ndarray:
        """[seeds, episodes, sites] TALLY"""
        return np.stack([evaluation.arrays["tallies"] for evaluation in self.evaluations])

    @property
    def samples(self) -> np.ndarray:
        """[seeds, samples, sites] TALLY"""
        return np.stack([evaluation.arrays["samples"] for evaluation in self.evaluations])

    @property
    def rewards(self) -> np.ndarray:
        """[seeds, episodes]"""
        return self.tallies["reward"].sum(axis=2)


def judged(scenario: Scenario, names: Sequence[str]) -> Scenario:
    """Refuse a bad policy, and return the scenario with the days on which these can be compared."""
    tuned = [free_parameters(name, scenario) for name in names if name not in AGENTS]
    to_fit = any(tuned) or any(name in AGENTS for name in names)
    if to_fit:
        scenario.check_training()
    return scenario.judged(fitted=to_fit or any(map(is_trained_run, names)))


def _fits(scenario: Scenario, name: str, seeds: int) -> list[Part]:
    """Seed i of a study is the run of `train` or `tune` with `--seed` raised by i."""
    if name not in AGENTS and not free_parameters(name, scenario):
        return []
    first = scenario.config.seed
    return [
        Part(
            task="train" if name in AGENTS else "tune",
            scenario=scenario.with_config(seed=seed),
            policy=name,
        )
        for seed in range(first, first + seeds)
    ]


def _evaluation(scenario: Scenario, name: str, fit: Message | None, episodes: int) -> Part:
    policy, weights = name, b""
    if fit and fit.subject == "tune":
        policy = fit.values["policy"]
    elif fit:
        policy, weights = "", fit.arrays[WEIGHTS_FILE].tobytes()
    elif is_trained_run(name):
        policy, weights = "", (Path(name) / WEIGHTS_FILE).read_bytes()
    return Part(
        task="evaluate", scenario=scenario, policy=policy, weights=weights, episodes=episodes
    )


def entrants(kind: str, policies: Sequence[str], seeds: int) -> list[str]:
    """Return one policy or several as a list, or refuse a study that could not be held."""
    names = [policies] if isinstance(policies, str) else list(policies or ())
    if seeds < 1:
        raise UserError(f"a {kind} needs at least 1 seed")
    return names


def hold_contests(
    workshop: Workshop,
    scenarios: Sequence[Scenario],
    names: Sequence[str],
    seeds: int,
    episodes: Sequence[int],
) -> list[dict[str, Entry]]:
    """Return each scenario's entries by name. Each has its number of `episodes`."""
    pairs = [(each, name) for each in zip(scenarios, episodes, strict=True) for name in names]
    to_fit = [_fits(scenario, name, seeds) for (scenario, _), name in pairs]
    fits = _run_groups(workshop, to_fit, sum(max(1, len(group)) for group in to_fit))
    to_play = [
        [_evaluation(scenario, name, fit, count) for fit in group]
        or [_evaluation(scenario, name, None, count)]
        for ((scenario, count), name), group in zip(pairs, fits, strict=True)
    ]
    entries = map(Entry, [name for _, name in pairs], fits, _run_groups(workshop, to_play, 0))
    return [{name: next(entries) for name in names} for _ in scenarios]


def _run_groups(
    workshop: Workshop, groups: list[list[Part]], effort_to_follow: int
) -> list[list[Message]]:
    results = iter(workshop.run([part for group in groups for part in group], effort_to_follow))
    return [[next(results) for _ in group] for group in groups]
