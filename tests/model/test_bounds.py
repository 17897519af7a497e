"""No scenario, action, observation or mail makes compiled code index outside an array."""

import os
import subprocess
import sys
from pathlib import Path


def test_compiled_code_stays_within_its_arrays(tmp_path):
    """numba's disk cache ignores the switch, so all is compiled anew, and for speed unoptimised."""
    checked = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_OPT": "0"}
    properties = Path(__file__).with_name("under_bounds_checks.py")
    command = [sys.executable, "-m", "pytest", "-x", "-p", "no:cacheprovider", properties]
    run = subprocess.run(command, env=os.environ | checked, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
