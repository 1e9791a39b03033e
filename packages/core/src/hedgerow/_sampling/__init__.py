"""Working on a hypergraph a part at a time: samples for training, and whole segments for inference."""
