"""A config, and the scenario that it makes with a trace. This is only data, and needs no numba."""
