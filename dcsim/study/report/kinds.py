"""What the report of each kind of run says. A new kind is a function and a line in `KINDS`."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from dcsim.study import presentation
from dcsim.study.presentation import Result, amount
from dcsim.study.report.blocks import Block, Listing, Report, Section
from dcsim.study.report.curves import run_chart, study_chart
from dcsim.study.report.differences import difference_chart
from dcsim.study.report.provenance import assumed
from dcsim.study.report.sites import flow_chart, load_chart
from dcsim.study.report.stored import StoredRun
from dcsim.study.report.sweeps import sweep_report
from dcsim.study.statistics import Sampling
from dcsim.study.tables import BLOCKS, EPISODES, LEARNING, LOAD


def comparison(run: StoredRun) -> Report:
    result, baseline = run.result, run.result["baseline"]
    names = run.scenario.config.site_names
    rows, load = result["policies"], run.table(LOAD)
    tables = {table.name: [table] for table in presentation.comparison_tables(result)}
    others = [row for row in rows if row["name"] != baseline]
    best = [max(others, key=lambda row: row["reward"])["name"]] if others else []
    tuned = [f"{row['name']}\n  " + "\n  ".join(row["tuned"]) for row in rows if row["tuned"]]
    fitted = [Listing("\n".join(tuned), "Tuned parameters, seed by seed")] if tuned else []
    differences = [difference_chart(result)] if others else []
    curves = [study_chart(run.table(LEARNING), result["quality"])] if "learners" in tables else []
    loads = load_chart({name: load[load["policy"] == name] for name in (baseline, *best)}, names)
    shown = "The baseline and the best of the others are shown, each with its first seed."
    sections = [
        assumed(run, result),
        Section("Results", [*tables["results"], *fitted]),
        Section("Differences", [*differences, *tables.get("days", [])]),
        Section("Learning", [*curves, *tables.get("learners", [])]),
        Section("Load", [shown, loads] if best and run.scenario.config.holds else [loads]),
        _offloads({row["name"]: row["flows"] for row in rows}, names),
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
    scenario, names = run.scenario, run.scenario.config.site_names
    table, key = (BLOCKS, "block") if scenario.record else (EPISODES, "episode")
    rewards = run.table(table).groupby(key)["reward"].sum().to_numpy()
    earnings, sampling = (
        f"{amount(played['reward'])} in one episode",
        Sampling.of(scenario, len(rewards)),
    )
    if len(rewards) > 1:
        reward = sampling.amount(rewards[None])
        earnings = (
            f"{amount(reward.mean)} {presentation.per_episode(scenario.record)} (95% interval "
            f"{amount(reward.low)} to {amount(reward.high)})"
        )
    verdict = presentation.simulation_verdict(name, played, f"earns {earnings}, ")
    covered = f"is over the record's {sampling.blocks}"
    if not scenario.record:
        covered = f"covers the arrivals of {len(rewards):,} episodes, given the days"
    scope = f"The interval {covered}{', for this one trained seed' if learning else ''}."
    results: list[Block] = [presentation.site_table(played), *presentation.losses(played)]
    sections = [
        assumed(run, played),
        Section("Results", [scope, *results] if len(rewards) > 1 else results),
        Section("Learning", learning),
        Section("Load", [load_chart({name: run.table(LOAD)}, names)]),
        _offloads({name: played["flows"]}, names),
    ]
    return Report(title, verdict, sections)


def _offloads(flows: Mapping[str, Sequence[Sequence[float]]], names: Sequence[str]) -> Section:
    matrices = {name: np.array(jobs) for name, jobs in flows.items()}
    sending = {name: m for name, m in matrices.items() if np.any(m - np.diag(m.diagonal()))}
    blocks: list[Block] = [flow_chart(sending, names)] if sending else []
    if idle := [name for name in flows if name not in sending]:
        blocks.append(f"No job is offloaded under {', '.join(idle)}.")
    return Section("Who offloads to whom", blocks)


KINDS: dict[str, Callable[[StoredRun], Report]] = {
    "compare": comparison,
    "simulate": simulation,
    "sweep": sweep_report,
    "train": training,
}
