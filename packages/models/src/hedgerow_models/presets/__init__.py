"""Each model's settings: Hedgerow's own in `default.py`, and its authors' in `paper.py`."""
