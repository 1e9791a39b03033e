"""From settings and a store to trained weights."""
