"""The cores and the memory that this process may use, also in a container or a Slurm job."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

PROC = Path("/proc/self")

# A cgroup's limit, its use, and the prefix of the lines of memory.stat that count its descendants.
MEMORY_FILES = (
    ("memory.max", "memory.current", ""),  # version 2
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),  # version 1
)


def usable_cores() -> int:
    """Return how many busy processes can run at once. Part of a core counts as one."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    granted = _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE") or math.inf
    return math.ceil(min(cores or 1, granted, *_cpu_quotas()))


def available_bytes() -> float:
    """Return how much more memory can be taken now, without swapping or being killed."""
    import psutil  # not for `--help`

    each_mib = _slurm("MEM_PER_CPU")
    by_cores_mib = each_mib and each_mib * (_slurm("CPUS_ON_NODE") or usable_cores())
    granted_mib = _slurm("MEM_PER_NODE") or by_cores_mib or math.inf
    left_in_job = granted_mib * 2**20 - psutil.Process().memory_info().rss
    return max(0, min(psutil.virtual_memory().available, left_in_job, *_memory_left()))


def _slurm(name: str) -> int:
    """Return 0 where there is no such limit, which is also how Slurm says it."""
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _cpu_quotas() -> Iterator[float]:
    for group in _cgroups("cpu"):
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # the other version's files, or "max"
                quota, period = (int(n) for f in files for n in (group / f).read_text().split())
                if quota > 0:
                    yield quota / period


def _memory_left() -> Iterator[int]:
    for group in _cgroups("memory"):
        for limit_file, use_file, prefix in MEMORY_FILES:
            with suppress(OSError, ValueError):  # the other version's files, or "max"
                left = int((group / limit_file).read_text()) - int((group / use_file).read_text())
                stat = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                cached = (stat.get(f"{prefix}{kind}_file", 0) for kind in ("active", "inactive"))
                yield left + sum(map(int, cached))  # the kernel gives cached files up on demand


def _cgroups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's cgroup and of all around it: each one's limit holds."""
    try:
        memberships, mounts = (
            os.fsdecode((PROC / name).read_bytes()).splitlines() for name in ("cgroup", "mountinfo")
        )
    except OSError:  # not Linux
        return
    own = {}
    for line in memberships:
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in mounts:
        _, _, _, root, folder, *_, kind, _, options = line.split(" ")
        if kind in own and (kind == "cgroup2" or controller in options.split(",")):
            inside = own[kind].relative_to(root) if own[kind].is_relative_to(root) else Path()
            yield from (folder / group for group in (inside, *inside.parents))
