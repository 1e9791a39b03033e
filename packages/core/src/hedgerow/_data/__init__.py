"""Hypergraphs as data: stores, tables, splits and static features. Nothing here imports torch."""
