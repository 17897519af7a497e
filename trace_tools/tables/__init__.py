"""Delimited text as people save it. Knows nothing of what the columns mean."""
