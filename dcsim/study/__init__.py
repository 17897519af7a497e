"""Whole jobs: simulate, train and compare, with their statistics and stored results."""
