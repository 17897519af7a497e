"""Connecting to Ray, or starting a private instance of it. This needs the `ray` extra."""

import os
import secrets
import site
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Any

from dcsim.errors import UserError
from dcsim.resources import usable_cores
from dcsim.runtime.backends.children import environment, import_path
from dcsim.runtime.backends.scratch import scratch_folder, socket_folder

_private_nodes: set[str] = set()


def cluster() -> Any:
    """Return `ray`, connected as the program left it, to RAY_ADDRESS, or to a private instance."""
    private = "RAY_ADDRESS" not in os.environ
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if private and "ray" not in sys.modules:  # listen on loopback only, and ask for a token
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        os.environ.setdefault("RAY_AUTH_MODE", "token")
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    try:
        import ray
    except ImportError:
        raise UserError("Ray is not installed: install dcsim's `ray` extra") from None
    if ray.is_initialized():
        return ray
    empty = Path(tempfile.mkdtemp(dir=scratch_folder()))
    # Even without `log_to_driver`, Ray reports a dead worker on standard output, among the results.
    ray._private.worker._worker_logs_enabled = False
    if private:
        _start_privately(ray, empty)
    else:
        with chdir(empty):  # Ray has its workers import first from the folder where it was called
            ray.init(logging_level="error", log_to_driver=False)
    return ray


def is_private() -> bool:
    """Say whether the cluster is the one that dcsim started on this machine."""
    return cluster().get_runtime_context().get_node_id() in _private_nodes


def _start_privately(ray: Any, home: Path) -> None:
    """Unless it finds a cluster's config at home, Ray asks cloud metadata services where it is."""
    if ray._private.ray_constants.ENABLE_RAY_CLUSTER:
        raise UserError("Ray was imported before dcsim could confine it: call ray.init() yourself")
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    working_folder = str(Path.cwd())
    changes = {"PYTHONUSERBASE": site.getuserbase(), "PYTHONPATH": import_path()}
    with environment(HOME=str(home), TMPDIR=scratch_folder(), **changes), chdir(home):
        ray.init(
            "local",
            num_cpus=usable_cores(),
            runtime_env={"worker_process_setup_hook": lambda: os.chdir(working_folder)},
            include_dashboard=False,
            logging_level="error",
            log_to_driver=False,
            _temp_dir=socket_folder(),
        )
    _private_nodes.add(ray.get_runtime_context().get_node_id())
