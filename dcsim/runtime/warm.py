"""Imported by the fork server, so that the model is compiled or loaded once for all children."""

import gc

from dcsim.runtime import processes, workers  # noqa: F401
from dcsim.runtime.children import restore_environment
from dcsim.runtime.rehearsal import rehearse

restore_environment()
rehearse("local", trains=False)
gc.freeze()  # or each child's collector would touch, and so copy, all that was loaded
