"""AllSet: nodes and hyperedges take turns to pool each other (Chien et al. 2022)."""
