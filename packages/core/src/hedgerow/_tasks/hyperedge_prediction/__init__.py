"""Hyperedge prediction: scoring candidate sets of nodes."""
