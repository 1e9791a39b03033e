"""From users' tables to a hypergraph, and back."""
