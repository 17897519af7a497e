"""The error that the trace tools raise for bad input."""


class TraceError(ValueError):
    """A file or an option can't be used. The message names the cause and the cure."""
