"""The scenario, its arrivals, the dynamics of a site and the accounting."""
