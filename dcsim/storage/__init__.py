"""A run's folder, record, tables and cache: the only code that writes results."""
