"""A run's report, and the data behind its figures."""
