"""The errors that end a command with a message in place of a traceback."""

from agents.errors import DivergedError
from trace_tools.errors import TraceError


class UserError(ValueError):
    """A config, option or policy can't be used. The message names the cause and the cure."""


class RunError(RuntimeError):
    """A run broke off. The message names the process and what happened to it."""


class LostError(RunError):
    """A process died, hangs or can't be reached. Starting it again may be all that it takes."""


EXPECTED = (UserError, RunError, TraceError, DivergedError, OSError)
