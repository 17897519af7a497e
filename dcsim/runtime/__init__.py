"""Site workers, the combiner, and the ways in which they are run and connected."""
