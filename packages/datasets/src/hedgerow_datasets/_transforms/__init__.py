"""Features made from the structure of a hypergraph and from its columns."""
