"""What the model adds for real clusters: mixed machines, placement, queues and forecasts."""
