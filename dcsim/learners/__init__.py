"""What learns: the protocol, a module for each learner, and the one table of their names."""

# Here, so that the command line can name them without loading any.
DEFAULT_LEARNER, QUICK_LEARNER = "ssd", "search"
