"""Connecting to Ray, or starting a private instance of it. This needs the `ray` extra."""

import os
import secrets
import site
import sys
import tempfile
from pathlib import Path
from typing import Any

from dcsim.errors import UserError
from dcsim.runtime.children import private_folder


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
    if private:
        _start_privately(ray, Path(tempfile.mkdtemp(dir=private_folder())))
    else:
        ray.init(logging_level="error", log_to_driver=False)
    return ray


def _start_privately(ray: Any, home: Path) -> None:
    """Unless it finds a cluster's config at home, Ray asks cloud metadata services where it is."""
    if ray._private.ray_constants.ENABLE_RAY_CLUSTER:
        raise UserError("Ray was imported before dcsim could confine it: call ray.init() yourself")
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    before = dict(os.environ)
    os.environ.update(PYTHONUSERBASE=site.getuserbase(), HOME=str(home))
    try:
        quiet = {"include_dashboard": False, "logging_level": "error", "log_to_driver": False}
        ray.init("local", _temp_dir=str(home), **quiet)
    finally:
        os.environ.clear()
        os.environ.update(before)
