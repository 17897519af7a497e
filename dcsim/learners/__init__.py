"""What learns: the protocol, a module for each learner, and the one table of their names."""

# Here, so that the command line can name it without loading any.
DEFAULT_LEARNER = "ssd"
