"""What the report of each kind of run on data centers says."""

from collections.abc import Mapping, Sequence

import numpy as np

from dcsim.report.blocks import Block, Listing, Report, Section
from dcsim.report.curves import run_chart, study_chart
from dcsim.report.differences import difference_chart
from dcsim.report.provenance import assumed
from dcsim.report.sentences import (
    amount,
    best_other,
    comparison_verdict,
    losses,
    per_episode,
    simulation_verdict,
    training_effort,
)
from dcsim.report.sites import flow_chart, load_chart
from dcsim.report.stored import StoredRun
from dcsim.report.sweeps import sweep_report
from dcsim.report.tables import comparison_tables, site_table
from dcsim.storage.tables import BLOCKS, EPISODES, LEARNING, LOAD
from dcsim.study.results import Comparison, Played, Simulation, Sweep
from dcsim.study.statistics import Sampling, estimate


def centers_report(run: StoredRun) -> Report:
    match result := run.result:
        case Comparison():
            return _comparison(run, result)
        case Sweep():
            return sweep_report(run, result)
        case Simulation():
            return _one_policy(run, "Simulation", result.policy, result, [])
    assert result.test
    learning: list[Block] = [run_chart(run.table(LEARNING)), " ".join(training_effort(result))]
    return _one_policy(run, "Training run", result.agent, result.test, learning)


def _comparison(run: StoredRun, result: Comparison) -> Report:
    baseline, names = result.baseline, run.scenario.config.site_names
    rows, load = result.policies, run.table(LOAD)
    tables = {table.name: [table] for table in comparison_tables(result)}
    best = [other.name] if (other := best_other(result)) else []
    tuned = [f"{row.name}\n  " + "\n  ".join(row.tuned) for row in rows if row.tuned]
    fitted = [Listing("\n".join(tuned), "Tuned parameters, seed by seed")] if tuned else []
    differences = [difference_chart(result)] if best else []
    curves = [study_chart(run.table(LEARNING), result.quality)] if "learners" in tables else []
    loads = load_chart({name: load[load["policy"] == name] for name in (baseline, *best)}, names)
    shown = "The baseline and the best of the others are shown, each with its first seed."
    sections = [
        assumed(run, result),
        Section("Results", [*tables["results"], *fitted]),
        Section("Differences", [*differences, *tables.get("days", [])]),
        Section("Learning", [*curves, *tables.get("learners", [])]),
        Section("Load", [shown, loads] if best and run.scenario.config.holds else [loads]),
        _offloads({row.name: row.flows or [] for row in rows}, names),
    ]
    return Report("Comparison of policies", comparison_verdict(result), sections)


def _one_policy(
    run: StoredRun, title: str, name: str, played: Played, learning: Sequence[Block]
) -> Report:
    scenario, names = run.scenario, run.scenario.config.site_names
    table, key = (BLOCKS, "block") if scenario.record else (EPISODES, "episode")
    rewards = run.table(table).groupby(key)["reward"].sum().to_numpy()
    earnings = f"{amount(played.reward)} in one episode"
    sampling = Sampling.of(scenario, len(rewards))
    if len(rewards) > 1:
        reward = estimate(sampling.amounts(rewards)[None], sampling.starts_s)
        earnings = (
            f"{amount(reward.mean)} {per_episode(scenario.record)} (95% interval "
            f"{amount(reward.low)} to {amount(reward.high)})"
        )
    verdict = simulation_verdict(name, played, f"earns {earnings}, ")
    covered = f"is over the record's {sampling.blocks}"
    if not scenario.record:
        covered = f"covers the arrivals of {len(rewards):,} episodes, given the days"
    scope = f"The interval {covered}{', for this one trained seed' if learning else ''}."
    results: list[Block] = [site_table(played), *losses(played)]
    sections = [
        assumed(run, played),
        Section("Results", [scope, *results] if len(rewards) > 1 else results),
        Section("Learning", learning),
        Section("Load", [load_chart({name: run.table(LOAD)}, names)]),
        _offloads({name: played.flows}, names),
    ]
    return Report(title, verdict, sections)


def _offloads(flows: Mapping[str, Sequence[Sequence[float]]], names: Sequence[str]) -> Section:
    matrices = {name: np.array(jobs) for name, jobs in flows.items()}
    sending = {name: m for name, m in matrices.items() if np.any(m - np.diag(m.diagonal()))}
    blocks: list[Block] = [flow_chart(sending, names)] if sending else []
    if idle := [name for name in flows if name not in sending]:
        blocks.append(f"No job is offloaded under {', '.join(idle)}.")
    return Section("Who offloads to whom", blocks)
