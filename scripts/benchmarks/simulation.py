"""Decisions a second on one core, through the Python API and through Gymnasium."""

from time import perf_counter

import gymnasium

import dcsim


def simulated_rate(policy: str, episodes: int, overrides: dict[str, object]) -> float:
    scenario = dcsim.load_scenario("regions", overrides=overrides)
    runs = [dcsim.simulate(scenario, policy, episodes=episodes) for _ in range(4)]
    return max(run["decisions"] / run["seconds"] for run in runs)


def stepped_rate(name: str, steps: int = 200_000) -> float:
    env = gymnasium.make(f"dcsim:{name}")
    env.reset(seed=0)
    started = perf_counter()
    for step in range(steps):
        if env.step(step % 2)[3]:
            env.reset()
    return steps / (perf_counter() - started)


def main() -> None:
    for policy in ("local", "power-of-two", "reserve"):
        print(f"{policy}, 1,000 episodes: {simulated_rate(policy, 1000, {}):,.0f}")
    for length in ("1d", "100d"):
        rate = simulated_rate("reserve", 1, {"episode": length})
        print(f"reserve, one episode of {length}: {rate:,.0f}")
    for name in ("Thesis-v0", "Regions-v0"):
        print(f"{name}: {stepped_rate(name):,.0f}")
