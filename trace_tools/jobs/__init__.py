"""Tables of jobs become a job table."""
