"""Cluster traces in, per-machine CPU series and job tables out.

`trace_tools.frames` has the functions that return pandas frames.
"""
