"""Train Stable-Baselines3's or SBX's DQN on `thesis`, as a process of its own.

python -m scripts.benchmarks.peer_dqn LIBRARY EPISODES RATE SEED RESULT.json
"""

import json
import sys
from importlib import import_module
from pathlib import Path
from time import perf_counter

import gymnasium
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv

COPIES, TICKS, UPDATES_PER_EPISODE, WIDTH, BATCH = 20, 360, 20, 82, 256  # as in the preset
TEST_EPISODES = 100


class Standardised(gymnasium.ObservationWrapper):
    """The peers get the input scaling that dcsim's learners work out for themselves."""

    def __init__(self, env: gymnasium.Env, mean: np.ndarray, spread: np.ndarray) -> None:
        super().__init__(env)
        self.mean, self.spread = mean, spread
        self.observation_space = gymnasium.spaces.Box(-100, 100, mean.shape)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return (observation - self.mean) / self.spread


def main(library: str, episodes: int, rate: float, seed: int, result: Path) -> None:
    probe = gymnasium.make_vec("dcsim:Thesis-v0", TEST_EPISODES, split="test")
    probe.reset(seed=seed + 1000)
    sample = np.concatenate([probe.step(np.zeros(TEST_EPISODES, int))[0] for _ in range(TICKS - 1)])
    mean, spread = sample.mean(axis=0), sample.std(axis=0)
    envs = DummyVecEnv(
        [lambda: Standardised(gymnasium.make("dcsim:Thesis-v0"), mean, spread)] * COPIES
    )
    model = import_module(library).DQN(
        "MlpPolicy",
        envs,
        learning_rate=lambda left: rate * left,
        gamma=0,
        batch_size=BATCH,
        buffer_size=500_000,
        train_freq=TICKS,  # all of a round's updates in a row, which is both libraries' fastest
        gradient_steps=COPIES * UPDATES_PER_EPISODE,
        exploration_fraction=0.4,
        exploration_final_eps=0.2,
        policy_kwargs={"net_arch": [WIDTH] * 2},
        seed=seed,
    )
    if library == "sbx":  # it reads its rate only once, unless given a schedule of its own
        import optax

        schedule = optax.linear_schedule(rate, 0, episodes * UPDATES_PER_EPISODE)
        state, adam = model.policy.qf_state, optax.adam(schedule)
        model.policy.qf_state = state.replace(tx=adam, opt_state=adam.init(state.params))
    started = perf_counter()
    model.learn(episodes * TICKS)
    seconds, total = perf_counter() - started, 0.0
    features, _ = probe.reset(seed=0)
    for _ in range(TICKS):
        features, rewards, *_ = probe.step(
            model.predict((features - mean) / spread, deterministic=True)[0]
        )
        total += rewards.mean()
    result.write_text(json.dumps({"training_s": seconds, "reward": float(total)}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4]), Path(sys.argv[5]))
