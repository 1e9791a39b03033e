"""HyperGT: a transformer whose tokens are all the nodes and all the hyperedges (Liu et al. 2024)."""
