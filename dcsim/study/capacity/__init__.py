"""The fleet that meets some targets, or the load that a fleet carries."""
