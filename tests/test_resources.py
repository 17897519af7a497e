"""Cores and memory under made-up cgroups and Slurm jobs."""

import os
from types import SimpleNamespace

import psutil
import pytest

from dcsim import resources

GB = 10**9
V2 = "0::/pod/job", "1 0 0:1 / {}/all rw shared:1 - cgroup2 cgroup2 rw"
V1 = (
    "4:memory:/host/pod/job\n2:cpu,cpuacct:/host/pod/job\n1:cpuset:/",
    "1 0 0:1 /host {0}/all rw - cgroup cgroup rw,memory\n"
    "2 0 0:2 /host {0}/cpu rw - cgroup cgroup rw,cpu,cpuacct",
)


@pytest.fixture
def node(monkeypatch, tmp_path):
    """96 cores, and 500 GB available."""
    monkeypatch.setattr(resources, "PROC", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(96), raising=False)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=500 * GB))
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)
    return tmp_path


@pytest.mark.parametrize(
    ("version", "files"),
    [
        (
            V2,
            {
                "all/pod/cpu.max": "150000 100000",
                "all/pod/job/cpu.max": "max 100000",
                "all/pod/memory.max": 4 * GB,
                "all/pod/memory.current": 3 * GB,
                "all/pod/memory.stat": f"anon {2 * GB}\ninactive_file {GB}",
                "all/pod/job/memory.max": "max",
            },
        ),
        (
            V1,
            {
                "cpu/pod/cpu.cfs_quota_us": 150000,
                "cpu/pod/cpu.cfs_period_us": 100000,
                "cpu/pod/job/cpu.cfs_quota_us": -1,
                "cpu/pod/job/cpu.cfs_period_us": 100000,
                "all/pod/memory.limit_in_bytes": 4 * GB,
                "all/pod/memory.usage_in_bytes": 3 * GB,
                "all/pod/memory.stat": f"inactive_file 0\ntotal_inactive_file {GB}",
            },
        ),
    ],
)
def test_the_limits_of_an_enclosing_cgroup_hold(node, version, files):
    assert (resources.usable_cores(), resources.available_bytes()) == (96, 500 * GB)
    for name, text in (
        files | {"cgroup": version[0], "mountinfo": version[1].format(node)}
    ).items():
        (node / name).parent.mkdir(parents=True, exist_ok=True)
        (node / name).write_text(f"{text}\n")
    assert (resources.usable_cores(), resources.available_bytes()) == (2, 2 * GB)


@pytest.mark.parametrize("memory", [("SLURM_MEM_PER_NODE", "65536"), ("SLURM_MEM_PER_CPU", "8192")])
def test_a_slurm_job_keeps_to_its_grant(node, monkeypatch, memory):
    for variable in (("SLURM_CPUS_PER_TASK", "4"), ("SLURM_CPUS_ON_NODE", "8"), memory):
        monkeypatch.setenv(*variable)
    assert resources.usable_cores() == 4
    left = 64 * 2**30 - psutil.Process().memory_info().rss
    assert resources.available_bytes() == pytest.approx(left, abs=1e7)
