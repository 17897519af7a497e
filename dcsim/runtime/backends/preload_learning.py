"""Imported by the fork server of a training run, which also needs torch."""

from dcsim.learners import DEFAULT_LEARNER
from dcsim.runtime.backends.preload import preload

preload(DEFAULT_LEARNER)
