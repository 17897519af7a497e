"""What the report of each kind of run on data centers says."""

from collections.abc import Mapping, Sequence

import numpy as np

from dcsim.report.blocks import Block, Listing, Report, Section
from dcsim.report.capacity_page import capacity_report
from dcsim.report.cluster_sections import cluster_sections
from dcsim.report.curves import run_chart, study_chart
from dcsim.report.differences import difference_chart
from dcsim.report.numbers import amount, is_cluster, per_episode
from dcsim.report.provenance import assumed
from dcsim.report.sentences import (
    best_other,
    comparison_verdict,
    losses,
    simulation_verdict,
    training_effort,
)
from dcsim.report.sites import FIRST_SEEDS, flow_chart, load_charts
from dcsim.report.stored import StoredRun
from dcsim.report.sweeps import sweep_report
from dcsim.report.tables import comparison_tables, site_tables
from dcsim.storage.tables import BLOCKS, EPISODES, LEARNING, LOAD
from dcsim.study.results import Capacity, Comparison, Played, Simulation, Sweep
from dcsim.study.statistics import Sampling, estimate


def centers_report(run: StoredRun) -> Report:
    match result := run.result:
        case Comparison():
            return _comparison(run, result)
        case Sweep():
            return sweep_report(run, result)
        case Capacity():
            return capacity_report(run, result)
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
    loads = {name: load[load["policy"] == name] for name in (baseline, *best)}
    if is_cluster(result):
        details = cluster_sections(run, {row.name: row for row in rows}, loads, tables)
    else:
        note = [FIRST_SEEDS] if best and run.scenario.config.holds else []
        details = [Section("Load", [*note, *load_charts(loads, names)])]
    sections = [
        assumed(run, result),
        Section("Results", [*tables["results"], *tables.get("savings", []), *fitted]),
        Section("Differences", [*differences, *tables.get("days", [])]),
        Section("Learning", [*curves, *tables.get("learners", [])]),
        *details,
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
    scopes, loads = [scope] if len(rewards) > 1 else [], {name: run.table(LOAD)}
    first, *others = site_tables(played)
    if is_cluster(played):
        results: list[Block] = [first, " ".join([f"The reward is {earnings}.", *scopes])]
        details = cluster_sections(run, {name: played}, loads, {t.name: [t] for t in others})
    else:
        results = [*scopes, first, *losses(played)]
        details = [Section("Load", [*load_charts(loads, names)])]
    sections = [
        assumed(run, played),
        Section("Results", results),
        Section("Learning", learning),
        *details,
        _offloads({name: played.flows}, names),
    ]
    return Report(title, verdict, sections)


def _offloads(flows: Mapping[str, Sequence[Sequence[float]]], names: Sequence[str]) -> Section:
    matrices = {name: np.array(jobs) for name, jobs in flows.items()}
    sending = {name: m for name, m in matrices.items() if np.any(m - np.diag(m.diagonal()))}
    blocks: list[Block] = [flow_chart(sending, names)] if sending else []
    if idle := [name for name in flows if name not in sending]:
        blocks.append(f"No job is offloaded under {', '.join(idle)}.")
    return Section("Who offloads to whom", blocks if len(names) > 1 else [])
