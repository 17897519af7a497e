"""The sections that say what was run, and how to run it again."""

import shlex
from pathlib import Path

from dcsim.model.scenario import days_text
from dcsim.study.folder import CONFIG
from dcsim.study.presentation import Result, filling
from dcsim.study.report.blocks import Facts, Listing, Section
from dcsim.study.report.stored import StoredRun
from dcsim.study.tables import EPISODES


def setting(run: StoredRun, played: Result) -> Section:
    """`played` is the part of the result that describes the held-out episodes."""
    scenario, written = run.scenario, run.record["scenario"]["config"]
    machines = [machine for site in scenario.machine_ids for machine in site]
    sites = f"{len(scenario.machine_ids)}, with {len(machines):,} machines in all."
    if len(set(machines)) < len(machines):
        sites += f" {len(set(machines)):,} machines of the trace stand in for them."
    if scenario.train_s == scenario.test_s:
        start_s, end_s = scenario.test_s
        held_out = f"Only the arrivals. Training and testing share {start_s:,} s to {end_s:,} s."
    else:
        held_out = (
            f"Training on {days_text(scenario.train_s)}, testing on {days_text(scenario.test_s)}."
        )
    source = Path(scenario.trace).name if scenario.trace else "The built-in synthetic trace"
    source = "Each site's own, on its own host" if scenario.hosted else source
    facts = [
        ("Trace", " ".join([f"{source}.", *filling(played)])),
        ("Sites", sites),
        ("Episode", f"{written['episode']}, in ticks of {written['tick']}."),
        ("Held out", held_out),
    ]
    if altered := played["replay"]:
        replay = (
            "Of its work, {split_share:.1%} was split, {rounded_up_share:.1%} added by rounding "
            "and {cut_share:.1%} cut off. Its rate was scaled by {test_scale:.3g} for testing."
        )
        facts.append(("Job table", replay.format(**altered)))
    return Section("Setting", [Facts(facts)])


def reproduction(run: StoredRun) -> Section:
    scenario = run.record["scenario"]
    hashes = {
        "Trace digest": scenario.get("trace_digest"),
        "Job table digest": scenario.get("table_digest"),
        "Run digest": run.result.get("digest"),
        **{f"SHA-256 of {name}": run.sha256(name) for name in (CONFIG, EPISODES) if run.has(name)},
    }
    width = max(len(name) for name, value in hashes.items() if value)
    versions = ", ".join(f"{name} {version}" for name, version in run.record["versions"].items())
    return Section(
        "Reproduce it",
        [
            f"Run this beside {CONFIG}, which is in the run's folder and below. A policy that is a "
            "file or a folder is named as it was typed.",
            Listing(shlex.join([*run.record["command"], "-o", "rerun"])),
            f"On the same kind of machine, with {versions}, the hashes come out the same.",
            Listing("\n".join(f"{k:{width}}  {value}" for k, value in hashes.items() if value)),
            Listing(run.path(CONFIG).read_text("utf-8"), folded_under=CONFIG),
        ],
    )
