"""Imported by the fork server of a training run, in addition to what `warm` loads."""

import gc

from dcsim.runtime import warm  # noqa: F401
from dcsim.runtime.rehearsal import rehearse

rehearse("dqn", trains=True)
gc.freeze()
