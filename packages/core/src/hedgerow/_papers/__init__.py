"""The published experiments, and running them again."""
