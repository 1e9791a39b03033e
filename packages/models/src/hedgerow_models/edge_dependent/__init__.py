"""The models of the literature on edge-dependent node labels, which are labels of incidences."""
