"""The sections that say what was run, and how to run it again."""

import shlex
from pathlib import Path

from dcsim.report.blocks import Listing, Section
from dcsim.report.sentences import filling
from dcsim.report.stored import StoredRun
from dcsim.scenario.assumptions import stored_assumptions
from dcsim.storage.folder import CONFIG
from dcsim.storage.tables import EPISODES
from dcsim.study.results import Basis


def assumed(run: StoredRun, played: Basis) -> Section:
    """`played` is the part of the result that describes the episodes that count."""
    scenario, written = run.scenario, run.scenario.config.model_dump(mode="json")
    notes = played.notes or stored_assumptions(scenario, played.replay)
    if scenario.trace:
        notes = [note.replace(scenario.trace, Path(scenario.trace).name) for note in notes]
    episode = "" if scenario.record else f"An episode lasts {written['episode']}. "
    ticks = " ".join([f"{episode}Time moves in ticks of {written['tick']}.", *filling(played)])
    return Section("What was assumed", notes if played.stay else [*notes, ticks])


def reproduction(run: StoredRun) -> Section:
    scenario = run.record.scenario.model_dump(include={"trace_digest", "table_digest"})
    hashes = {
        "Trace digest": scenario.get("trace_digest"),
        "Job table digest": scenario.get("table_digest"),
        "Run digest": run.record.result.get("digest"),
        **{f"SHA-256 of {name}": run.sha256(name) for name in (CONFIG, EPISODES) if run.has(name)},
    }
    for_planners = run.record.kind == "capacity"
    width = max(len(name) for name, value in hashes.items() if value)
    versions = ", ".join(f"{name} {version}" for name, version in run.record.versions.items())
    return Section(
        "Reproduce it",
        [
            f"Run this beside {CONFIG}, which is in the run's folder. A policy that is a file or a "
            "folder is named as it was typed.",
            Listing(shlex.join([*run.record.command, "-o", "rerun"])),
            f"On the same kind of machine, with {versions}, the hashes come out the same.",
            Listing("\n".join(f"{k:{width}}  {value}" for k, value in hashes.items() if value)),
            *([] if for_planners else [Listing(run.path(CONFIG).read_text("utf-8"), CONFIG)]),
        ],
    )
