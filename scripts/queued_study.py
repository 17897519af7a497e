"""Print the tables of docs/results.md that take apart the learners of queued jobs.

python -m scripts.queued_study parts FOLDER   # of a `compare -p ssd -o FOLDER`
python -m scripts.queued_study sizes FOLDER --sites 4 16 --seeds 3
python -m scripts.queued_study ppo FOLDER     # needs sb3-contrib
"""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

import dcsim
from dcsim.learners.costing import CROSSING, FORECAST, HOLD, SITE, cost_rule
from dcsim.learners.search import mean_reward, validation_batch
from dcsim.model.simulator import Simulator
from dcsim.policies.spec import Context
from dcsim.policies.weights import WEIGHTS_FILE, StoredWeights
from dcsim.report.numbers import relative
from dcsim.resources import usable_cores
from dcsim.scenario.scenario import Scenario
from scripts.tune_learners import JUDGING_SEED, SEED

ALL_SHARED = 'averaged=["site","forecast","hold"]'
POLICIES = {
    "threshold": "threshold",
    "search": "search",
    "ssd": "ssd",
    "ssd-shared": f"ssd:{ALL_SHARED}",
    "sites-off": 'ssd:untrained=["site","forecast","hold"]',
    "independent": "independent",
    "federated": f'ssd:{ALL_SHARED},untrained=["combiner"]',
    "dqn": "dqn",
}
MOVED = ("search", "ssd-shared")  # whose runs on the smallest fleet play on the others
LEFT_OUT = {
    "nothing": (),
    "the combiner's network": (CROSSING,),
    "`hold`": (HOLD,),
    "`forecast`": (FORECAST,),
    "`site`": (SITE,),
    "all of the sites'": (SITE, FORECAST, HOLD),
    "all": (SITE, FORECAST, HOLD, CROSSING),
}
GRIDS = ("germany", "texas", "ontario", "germany")
SMALLEST, SITE_DAYS, PPO_STEPS = 4, 640, 200_000
PPO_TRIES = [
    {"gamma": gamma, "gae_lambda": gamma, "learning_rate": rate, "n_steps": steps}
    for gamma in (0.9, 0.99, 0.999)
    for rate in (3e-4, 2e-3)
    for steps in (128, 1024)
]


def small_sites(count: int, folder: Path) -> Path:
    """Write a config of like sites with 32 GPUs each, and only the long jobs of `fleet`."""
    machines = {"count": 4, "cores": 128, "gpus": 8, "idle_w": 0, "peak_w": 450, "gpu_w": 350}
    lasting = {"spread": 1.2, "longest": "1d"}
    classes = [
        {"share": 6, "cores": 4, "gpus": 1, "duration": "2h", "slack": "12h"} | lasting,
        {"share": 1, "cores": 32, "gpus": 8, "duration": "5h", "slack": "24h"} | lasting,
    ]
    grids = [GRIDS[site % len(GRIDS)] for site in range(count)]
    config = {
        "base": "fleet",
        "tick": "30m",
        "warmup": "1d",
        "sites": {
            "inventory": [{"site": f"site{site}"} | machines for site in range(count)],
            "shift": "0h",
        },
        "background": {"source": "none"},
        "arrivals": {"load": 0.6, "classes": classes},
        "service": {"headroom": 0, "retry": "2h"},
        "links": {"delay": "30m"},
        "energy": {key: [f"made-up:{g}-{key}" for g in grids] for key in ("price", "carbon")},
        "learning": {"episodes": 24, "stage1_episodes": 24, "round_episodes": 3},
        "search": {"episodes": 2},
    }
    folder.mkdir(parents=True, exist_ok=True)
    (path := folder / f"sites-{count}.toml").write_text(tomli_w.dumps(config))
    return path


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_rows(result: Mapping[str, Any], *keys: object) -> None:
    base = next(row for row in result["policies"] if row["name"] == result["baseline"])
    for row in result["policies"]:
        gains = relative([row["vs_baseline"], *row["vs_baseline_ci"]], abs(base["reward"]))
        cost = row.get("learning") or {"episodes": "", "learning_bytes": 0}
        sent = cost["learning_bytes"]
        shown = f"{row['co2_kg']:,.0f}", f"{row['late_share']:.2%}", cost["episodes"]
        print_row(*keys, row["name"], "{} ({} to {})".format(*gains), *shown, f"{sent / 1e6:.1f}")


def parts(folder: Path, arguments: argparse.Namespace) -> None:
    """Play the study's runs of `ssd` with some of their networks left out."""
    scenario = dcsim.load_scenario(folder / "config.toml", overrides={"trace.evaluate": "test"})
    files = sorted(folder.glob(f"runs/ssd-[0-9]*/{WEIGHTS_FILE}"))
    runs = [StoredWeights.read(file.read_bytes(), file.parent).weights for file in files]
    episodes = None if scenario.record else 20
    print_row("Left out", "kg CO2", "Late", "Reward")
    for label, kinds in LEFT_OUT.items():
        kept = [{name: run[name] for name in run if not name.startswith(kinds)} for run in runs]
        rules = (cost_rule(each, Context(scenario)) for each in kept)
        played = [dcsim.simulate(scenario, rule, episodes=episodes) for rule in rules]
        co2, late, reward = (
            np.mean([each[key] for each in played]) for key in ("co2_kg", "late_share", "reward")
        )
        print_row(label, f"{co2:,.0f}", f"{late:.2%}", f"{reward:,.0f}")


def compared(
    scenario: Scenario, policies: Mapping[str, object], out: Path, seeds: int
) -> dict[str, Any]:
    episodes, workers = SITE_DAYS // scenario.config.site_count, usable_cores()
    return dcsim.compare(
        scenario, policies, episodes=episodes, seeds=seeds, workers=workers, out=out, force=True
    )


def sizes(folder: Path, arguments: argparse.Namespace) -> None:
    print_row("Sites", "Policy", "Reward against `threshold`", "kg CO2", "Late", "Episodes", "MB")
    for count in arguments.sites:
        policies: dict[str, object] = {name: POLICIES[name] for name in arguments.policies}
        for name in MOVED if count > SMALLEST else ():
            runs = folder.glob(f"{SMALLEST}/runs/{name}-[0-9]*")
            policies[f"{name} from {SMALLEST}"] = sorted(map(str, runs))[: arguments.seeds]
        scenario = dcsim.load_scenario(small_sites(count, folder))
        print_rows(compared(scenario, policies, folder / str(count), arguments.seeds), count)


def trained_ppo(config: Path, seed: int, settings: Mapping[str, Any]) -> str:
    """Its reward comes when a job ends, as `Fleet-v0` gives it."""
    import torch
    from sb3_contrib import MaskablePPO
    from stable_baselines3.common.vec_env import VecNormalize

    from dcsim.envs.sb3 import DataCenterVecEnv

    torch.set_num_threads(1)
    env = VecNormalize(DataCenterVecEnv(16, config), norm_obs=False)
    model = MaskablePPO("MlpPolicy", env, batch_size=512, n_epochs=4, seed=seed, **settings)
    model.learn(PPO_STEPS).save(file := config.with_name(f"ppo-{seed}.zip"))
    return f"sb3:{file}"


def ppo(folder: Path, arguments: argparse.Namespace) -> None:
    """Tune it on the training days, with a seed that is not among the study's."""
    scenario = dcsim.load_scenario(config := small_sites(SMALLEST, folder))
    judging = validation_batch(Simulator(scenario.with_config(seed=JUDGING_SEED)), 20)

    def score(settings: Mapping[str, Any]) -> float:
        policy = dcsim.load_policy(trained_ppo(config, SEED, settings), scenario)
        print_row(settings, f"{(reward := mean_reward(judging, policy)):,.0f}")
        return reward

    best = max(PPO_TRIES, key=score)
    models = [trained_ppo(config, seed, best) for seed in range(arguments.seeds)]
    policies = {"threshold": "threshold", "ppo": models}
    print_rows(compared(scenario, policies, folder / "ppo", arguments.seeds), SMALLEST)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (parts, sizes, ppo)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sites", type=int, nargs="+", default=[SMALLEST, 16, 64])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--policies", nargs="+", choices=POLICIES, default=list(POLICIES))
    given = parser.parse_args()
    studies[given.study](given.folder, given)
