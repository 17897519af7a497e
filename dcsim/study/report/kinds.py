"""What the report of each kind of run says. A new kind is a function and a line in `KINDS`."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from dcsim.model.streams import Purpose
from dcsim.study import presentation
from dcsim.study.presentation import Result, amount
from dcsim.study.report.blocks import Block, Listing, Report, Section
from dcsim.study.report.curves import run_chart, study_chart
from dcsim.study.report.differences import difference_chart
from dcsim.study.report.provenance import setting
from dcsim.study.report.sites import flow_chart, load_chart
from dcsim.study.report.stored import StoredRun
from dcsim.study.report.sweeps import sweep_report
from dcsim.study.statistics import estimate
from dcsim.study.tables import EPISODES, LEARNING, LOAD


def comparison(run: StoredRun) -> Report:
    result, baseline = run.result, run.result["baseline"]
    rows, load = result["policies"], run.table(LOAD)
    tables = {table.name: [table] for table in presentation.comparison_tables(result)}
    others = [row for row in rows if row["name"] != baseline]
    best = [max(others, key=lambda row: row["reward"])["name"]] if others else []
    tuned = [f"{row['name']}\n  " + "\n  ".join(row["tuned"]) for row in rows if row["tuned"]]
    fitted = [Listing("\n".join(tuned), "Tuned parameters, seed by seed")] if tuned else []
    differences = [difference_chart(result)] if others else []
    curves = [study_chart(run.table(LEARNING), result["quality"])] if "learners" in tables else []
    loads = load_chart({name: load[load["policy"] == name] for name in (baseline, *best)})
    shown = "The baseline and the best of the others are shown, each with its first seed."
    sections = [
        Section("Results", [*tables["results"], *fitted]),
        Section("Differences", [*differences, *tables.get("days", [])]),
        Section("Learning", [*curves, *tables.get("learners", [])]),
        Section("Load", [shown, loads] if best and run.scenario.config.holds else [loads]),
        _offloads({row["name"]: row["flows"] for row in rows}),
        setting(run, result),
    ]
    return Report("Comparison of policies", result["verdict"], sections)


def simulation(run: StoredRun) -> Report:
    return _one_policy(run, "Simulation", run.result["policy"], run.result, [])


def training(run: StoredRun) -> Report:
    effort = " ".join(presentation.training_effort(run.result))
    learning: list[Block] = [run_chart(run.table(LEARNING)), effort]
    return _one_policy(run, "Training run", run.result["agent"], run.result["test"], learning)


def _one_policy(
    run: StoredRun, title: str, name: str, played: Result, learning: Sequence[Block]
) -> Report:
    rewards = run.table(EPISODES).groupby("episode")["reward"].sum().to_numpy()
    earnings = f"{amount(played['reward'])} in one held-out episode"
    if len(rewards) > 1:
        parts = np.arange(len(rewards)) % run.scenario.parts(Purpose.TEST)
        reward = estimate(rewards[None], parts)
        earnings = (
            f"{amount(reward.mean)} an episode (95% interval {amount(reward.low)} to "
            f"{amount(reward.high)})"
        )
    verdict = (
        f"{name} earns {earnings}, serves {played['served_share']:.1%} of the work "
        f"and offloads {played['offloaded_share']:.1%} of the jobs."
    )
    scope = f"The interval covers the arrivals of {len(rewards):,} held-out episodes, given the "
    scope += "test span and this one trained seed." if learning else "test span."
    results: list[Block] = [presentation.site_table(played), *presentation.losses(played)]
    sections = [
        Section("Results", [scope, *results] if len(rewards) > 1 else results),
        Section("Learning", learning),
        Section("Load", [load_chart({name: run.table(LOAD)})]),
        _offloads({name: played["flows"]}),
        setting(run, played),
    ]
    return Report(title, verdict, sections)


def _offloads(flows: Mapping[str, Sequence[Sequence[float]]]) -> Section:
    matrices = {name: np.array(jobs) for name, jobs in flows.items()}
    sending = {name: m for name, m in matrices.items() if np.any(m - np.diag(m.diagonal()))}
    blocks: list[Block] = [flow_chart(sending)] if sending else []
    if idle := [name for name in flows if name not in sending]:
        blocks.append(f"No job is offloaded under {', '.join(idle)}.")
    return Section("Who offloads to whom", blocks)


KINDS: dict[str, Callable[[StoredRun], Report]] = {
    "compare": comparison,
    "simulate": simulation,
    "sweep": sweep_report,
    "train": training,
}
