"""HMP: hypergraph-native message passing, with one state for each incidence. Start at `model.py`."""
