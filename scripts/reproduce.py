"""Rerun the experiments of Wong 2021. Prints the tables of docs/thesis.md, and draws its figures.

python -m scripts.reproduce FOLDER [--trace ali.parquet] [--departures] [--quick]
"""

import argparse
from itertools import product
from pathlib import Path
from typing import Any

from dcsim.report.canvas import drawing, panels
from dcsim.scenario.config_file import load_gridworld
from scripts.reproduction import figures
from scripts.reproduction.figures import Results
from scripts.reproduction.runs import Laboratory, Run

AGENTS = ("ssd", "dqn")
SEEDS, TUNING_SEEDS = range(5), (100, 101)
SINGLE = {"grid.reward": "single-goal"}
ALIBABA = {
    "episodes": 1000,
    "stage1_episodes": 700,
    "round_episodes": 25,
    "validation_episodes": 50,
}
APPENDIX_MAZE = {"episodes": 400, "round_episodes": 1, "updates_per_episode": 280, "batch": 256}
APPENDIX_MAZE |= {"crossing_batch": 5, "rate": 1e-4, "combiner_rate": 2e-4, "dqn_hidden": [80, 80]}
APPENDIX_MAZE |= {"standardise": False, "discount": 0.9, "min_exploration": 0.05}
AS_IN_THE_THESIS = {"exploration_steps": 1, "input_bins": None, "combiner_reads": "values"}
QUICK = {"episodes": 30, "stage1_episodes": 15, "updates_per_episode": 10}


def choices(key: str, values: tuple[Any, ...]) -> list[dict[str, Any]]:
    """Both methods get these four tries."""
    return [{"rate": r, "combiner_rate": r, key: v} for r, v in product((1e-3, 4e-3), values)]


class Experiments:
    def __init__(self, folder: Path, trace: str | None, quick: bool) -> None:
        self.laboratory, self.trace, self.quick = Laboratory(folder / "runs"), trace, quick

    def runs(
        self,
        preset: str,
        agent: str,
        learning: dict[str, Any],
        changes: dict[str, Any],
        seeds: Any,
        whole: bool,
    ) -> list[Run]:
        changes = changes | {"learning": learning | (QUICK if self.quick else {})}
        trace = self.trace if preset.startswith("thesis") else None
        return [
            Run(preset, changes, agent, seed, whole, trace)
            for seed in seeds[: 2 if self.quick else None]
        ]

    def tuned(
        self, preset: str, tries: list[dict[str, Any]], changes: dict[str, Any]
    ) -> dict[str, dict[str, Any]]:
        best = {}
        for agent in AGENTS:
            candidates = [
                self.runs(preset, agent, each, changes, TUNING_SEEDS, False) for each in tries
            ]
            best[agent] = tries[self.laboratory.best(candidates)]
        print(f"<!-- {preset} {changes}: {best} -->")
        return best

    def one(
        self,
        preset: str,
        agent: str,
        learning: dict[str, Any],
        changes: dict[str, Any],
        whole: bool = False,
    ) -> Results:
        return self.laboratory.results(self.runs(preset, agent, learning, changes, SEEDS, whole))

    def pair(
        self,
        label: str,
        preset: str,
        settings: dict[str, dict[str, Any]],
        changes: dict[str, Any],
        whole: bool = False,
    ) -> dict[str, Results]:
        """Run both methods, and print their row."""
        both = {agent: self.one(preset, agent, settings[agent], changes, whole) for agent in AGENTS}
        cells = [cell for results in both.values() for cell in figures.convergence_cells(results)]
        row(label, *cells, figures.difference_cell(*both.values()))
        return both


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def by_agent(pairs: dict[Any, dict[str, Results]]) -> dict[str, dict[Any, Results]]:
    return {agent: {key: both[agent] for key, both in pairs.items()} for agent in AGENTS}


def main(lab: Experiments, folder: Path) -> None:
    on_grids = choices("discount", (0.8, 0.95))
    maze, single = lab.tuned("maze", on_grids, {}), lab.tuned("maze", on_grids, SINGLE)
    goals = lab.tuned("two-goals", on_grids, {})
    alibaba = lab.tuned("thesis", [ALIBABA | each for each in choices("anneal", (True, False))], {})

    sub_goal = lab.pair("Sub-goal maze", "maze", maze, {}, whole=True)
    single_goal = lab.pair("Single-goal maze", "maze", single, SINGLE, whole=True)
    sizes = {
        n: lab.pair(f"Maze of size {n}", "maze", maze, {"grid.size": n})
        for n in (10, 15, 20, 25, 30)
    }
    far = {
        e: lab.pair(f"Two Goals, ε = {e}", "two-goals", goals, {"grid.epsilon": e})
        for e in (0, 0.05, 0.125, 0.2, 0.4)
    }
    strips = {
        k: lab.pair(f"Two Goals, {k} sub-spaces", "two-goals", goals, {"grid.strips": k})
        for k in (2, 4, 8)
    }
    switching = {
        e: lab.pair(
            f"Alibaba, ε = {e}", "thesis", alibaba, {"arrivals.switch_probability": e}, True
        )
        for e in (0.05, 0.2, 0.7)
    }
    lengths = {
        f"ε = {e}": {
            n: lab.one(
                "two-goals", "ssd", goals["ssd"] | {"stage1_episodes": n}, {"grid.epsilon": e}
            )
            for n in (10, 30, 100)
        }
        for e in (0, 0.05, 0.15)
    }
    handovers = {
        f"T = {t}": lab.one(
            "two-goals",
            "ssd",
            goals["ssd"] | {"stage1_episodes": 50, "episodes": 100, "handover_episodes": t},
            {},
            True,
        )
        for t in (0, 15)
    }
    variants = {
        "stratified": sub_goal["ssd"],
        "unified": lab.one("maze", "unified", maze["ssd"], {}, True),
    }
    appendix = {
        "maze": lab.pair(
            "Sub-goal maze, appendix A", "maze", dict.fromkeys(AGENTS, APPENDIX_MAZE), {}
        ),
        "Alibaba": lab.pair(
            "Alibaba, appendix A", "thesis-appendix", {a: {} for a in AGENTS}, {}, True
        ),
    }
    print()
    for epsilon, points in lengths.items():
        row(epsilon, *(figures.convergence_cells(results)[1] for results in points.values()))
    print()
    finals = (
        variants
        | {"dqn": sub_goal["dqn"]}
        | {f"single-goal {a}": r for a, r in single_goal.items()}
    )
    finals |= {f"Alibaba {a}": r for a, r in switching[0.2].items()}
    for name, results in (
        finals | {f"Alibaba appendix {a}": r for a, r in appendix["Alibaba"].items()}
    ).items():
        row(name, *figures.convergence_cells(results), figures.final_cell(results))

    with drawing():
        figure, plots = panels(12, 2.6, most_columns=3)
        figures.draw_curves(plots[0], "5.2 Stratified and unified", variants, "loss")
        figures.draw_curves(plots[1], "5.4 Sub-goal maze", sub_goal)
        figures.draw_curves(plots[2], "5.4 Single-goal maze", single_goal)
        figures.draw_convergence(
            plots[3], "5.5 Maze size", "size", by_agent(sizes | {35: sub_goal})
        )
        figures.draw_convergence(plots[4], "7.2 Two Goals", "ε", by_agent(far))
        figures.draw_curves(plots[5], "8.2 Alibaba, tuned", switching[0.2])
        figures.draw_curves(plots[6], "8.2 Alibaba, appendix A", appendix["Alibaba"])
        figures.draw_curves(
            plots[7], "8.3 Alibaba, ssd", {f"ε = {e}": b["ssd"] for e, b in switching.items()}
        )
        figures.draw_convergence(plots[8], "8.4 Alibaba", "ε", by_agent(switching))
        figures.draw_convergence(plots[9], "9.1 Two Goals, ssd", "N", lengths)
        figures.draw_curves(plots[10], "9.2 Two Goals, ssd, N = 50", handovers)
        figures.draw_convergence(plots[11], "10.3 Two Goals", "sub-spaces", by_agent(strips))
        figure.savefig(folder / "thesis.png", dpi=90)


def departures(lab: Experiments, folder: Path) -> None:
    """Run the presets that depart from the thesis, and then take back one departure at a time."""
    curves = {}
    for preset in ("single-goal", "four-rooms"):
        tuned = lab.tuned(preset, choices("discount", (0.9, 0.95)), {})
        curves[preset] = {a: lab.one(preset, a, tuned[a], {}, True) for a in AGENTS}
        row(
            preset,
            *outcome_cells(curves[preset]),
            figures.difference_cell(*curves[preset].values()),
        )
        untuned = {"dqn": lab.one(preset, "dqn", {}, {}, True)}  # a preset has SSD-RL's winners
        row("`dqn` on the preset as it is", *outcome_cells(untuned))
        for key in load_gridworld(preset).learning.departures:
            agents = ("ssd",) if key == "combiner_reads" else AGENTS
            back = {key: AS_IN_THE_THESIS[key]}
            without = {a: lab.one(preset, a, tuned[a] | back, {}, True) for a in agents}
            row(f"without `{key}`", *outcome_cells(without))
            if key == "combiner_reads":
                curves[preset]["ssd, the thesis's combiner"] = without["ssd"]
    with drawing():
        figure, plots = panels(len(curves), 2.8)
        for axes, (preset, groups) in zip(plots, curves.items(), strict=True):
            figures.draw_curves(axes, preset, groups)
        plots[1].legend().remove()  # the first panel's serves both
        figure.savefig(folder / "departures.png", dpi=90)


def outcome_cells(agents: dict[str, Results]) -> list[str]:
    return [
        cell
        for results in agents.values()
        for cell in (*figures.convergence_cells(results)[:2], figures.final_cell(results))
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--trace", help="for the Alibaba rows; the built-in trace by default")
    parser.add_argument("--departures", action="store_true", help="only the runs that depart")
    parser.add_argument("--quick", action="store_true", help="2 seeds of 30 episodes, as a check")
    arguments = parser.parse_args()
    experiments = Experiments(arguments.folder, arguments.trace, arguments.quick)
    if not arguments.departures:
        main(experiments, arguments.folder)
    departures(experiments, arguments.folder)
