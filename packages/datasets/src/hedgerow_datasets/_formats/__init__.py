"""One module for each way of holding a hypergraph. Heavy libraries load only when one is read."""
