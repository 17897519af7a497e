"""A multi-process simulator for data-center workload."""
