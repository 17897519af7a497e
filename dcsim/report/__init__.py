"""A stored run as one HTML page, with its tables and figures as files."""
