"""What learns: the protocol, a module for each learner, and the one table of their names."""
