"""Imported by the fork server, so that the model is compiled or loaded once for all children."""

from dcsim.runtime import processes  # noqa: F401
from dcsim.runtime.rehearsal import rehearse

rehearse("local", trains=False)
