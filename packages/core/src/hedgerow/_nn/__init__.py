"""Hypergraphs as tensors: segments, batches, and the interfaces of exchangers, models and readouts."""
