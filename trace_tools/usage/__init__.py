"""Importing tables of CPU usage as series."""
