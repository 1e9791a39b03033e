"""Datasets that are asked for by name."""
