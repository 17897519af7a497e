"""`fleet` gives one result, however it is run."""

import signal
from pathlib import Path

import pytest
import tomli_w

from dcsim.api import simulate
from dcsim.runtime.backends.hosts import host_sites, join_combiner
from dcsim.runtime.plan import Limits
from dcsim.runtime.wire import transport
from dcsim.scenario.config_file import read_config
from dcsim.scenario.loading import resolve
from tests.launching import Launch, free_address, rounds_saved, wait_for
from tests.runtime.test_links import in_thread
from tests.worlds import BRIEF_LEARNING

TYPES = [
    {"count": 3, "cores": 64, "memory_gib": 512},
    {"count": 4, "cores": 128, "memory_gib": 768, "gpus": 8, "gpu_model": "large"},
]
POWER = {"idle_w": 200, "peak_w": 600, "gpu_w": 300}
SITES = ("germany", "texas")
TINY = {
    "episode": "6h",
    "warmup": "6h",
    "sites": {
        "inventory": [{"site": site} | kind | POWER for site in SITES for kind in TYPES],
        "shift": ["0h", "7h"],
    },
    "arrivals": {"load": [1.2, 0.6]},
    "energy": {key: [f"made-up:{site}-{key}" for site in SITES] for key in ("price", "carbon")},
    "learning": BRIEF_LEARNING,
}
OUTAGES = [
    {"site": "texas", "start": "1h", "duration": "1h"},
    {"link": SITES, "start": "3h", "duration": "2h"},
]


@pytest.mark.parametrize(
    ("policy", "outages"), [("greenest-hour+sjf:backfill=easy+fgd", []), ("random", OUTAGES)]
)
def test_inline_in_processes_and_on_hosts(policy, outages, tmp_path):
    config = read_config("fleet", TINY | {"outages": outages})
    inline = simulate(resolve(config), policy, episodes=2)
    assert min(inline["jobs"]["offloaded"], inline["wait_max_s"]) > 0
    assert inline["evictions"] > 0 or not outages
    processes = simulate(resolve(config), policy, episodes=2, runtime="processes")

    address, (hub, *keys) = free_address(), transport.new_keys(len(SITES))
    for own in keys:
        in_thread(join_combiner, config, None, address, own, Limits(), tmp_path, None)
    with host_sites(config, address, hub, Limits(), lambda news: None) as (played, runtime):
        hosted = simulate(played, policy, episodes=2, runtime=runtime)
    for key in ("digest", "reward", "co2_kg", "wait_p95_s"):
        assert inline[key] == processes[key] == hosted[key]


def test_training_that_is_killed_resumes_to_the_same_digest(dcsim, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tiny.toml").write_text(tomli_w.dumps({"base": "fleet"} | TINY))
    train = ["train", "tiny.toml", "--agent", "dqn", "--episodes", 24, "--checkpoint-every", "0s"]
    whole = dcsim.json(*train, "-o", "whole", "--runtime", "inline")
    with Launch(*train, "-o", "killed", cwd=tmp_path) as launch:
        wait_for(lambda: rounds_saved("killed") >= 2, "a checkpoint")
        launch.workers()
        launch.launcher.send_signal(signal.SIGKILL)
        assert launch.finish(20)[0] == -signal.SIGKILL
    assert dcsim.json("resume", "killed")["digest"] == whole["digest"]
