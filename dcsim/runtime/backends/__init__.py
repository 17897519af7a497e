"""Where a plan runs: inline, in processes, on other hosts or on Ray. The result is the same."""
