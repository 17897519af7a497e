"""Cluster traces in, per-machine CPU series in Parquet out."""
