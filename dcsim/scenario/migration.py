"""Scenarios in version 1 of the stored formats, which had no failover, warm-up or records."""

from typing import Any

from dcsim.scenario.config_file import Tree, merge
from trace_tools.durations import format_duration, parse_moment

# What a key that version 1 lacks must be, to mean what version 1 meant.
ADDED = {
    "recorded_cores": None,
    "own_fleet": False,
    "retired_ids": [],
    "record": False,
    "stand_in_s": None,
    "history_s": 0,
    "warmup_s": 0,
    "config.sites.add": [0],
    "config.arrivals.scale": [1],
    "config.arrivals.start": None,
    "config.background": {"source": "trace", "scale": [1], "limit": 1, "failover": "none"},
}
RESOLVED = ("config.warmup", "config.trace.end", "config.trace.evaluate", "config.arrivals.record")


def from_version_1(stored: Tree) -> Tree:
    """Return a stored scenario with the settings under which it gives the results that it gave."""
    if "grid" in stored:
        return _whole_rounds(stored)
    config = merge(_whole_rounds(stored["config"]), {"trace": {"evaluate": "test"}})
    config["background"] = {"failover": "none"}
    if config["service"]["kind"] == "held":
        config["warmup"] = "0s"
    if config["arrivals"]["kind"] == "replay":
        config["arrivals"] = config["arrivals"] | {"record": False}
    layers = [config]
    if config["sites"]["names"]:  # its hosts with a hole stay out, as do its partial days
        layers.append({"sites": {"machines": stored["machine_ids"]}})
    return stored | {"config": config, "typed": {"source": "the stored config", "layers": layers}}


def _whole_rounds(config: Tree) -> Tree:
    handover, length = (config["learning"][key] for key in ("handover_episodes", "round_episodes"))
    return merge(config, {"learning": {"handover_episodes": handover + -handover % length}})


def as_version_1(content: Tree) -> Tree:
    """Drop from a dumped scenario what it has in common with every one of version 1.

    Studies and sites' checkpoints are filed under its hash, which so stays what it was.
    """
    config = content["config"]
    if all(outage["site"] is None for outage in config["outages"]):
        config["background"]["failover"] = "none"
    if config["trace"]["start"]:
        config["trace"]["start"] = format_duration(parse_moment(config["trace"]["start"]))
    for path in (*ADDED, *RESOLVED):
        *tables, key = path.split(".")
        table: Any = content
        for name in tables:
            table = table[name]
        if key in table and (path in RESOLVED or table[key] == ADDED[path]):
            del table[key]
    return content
