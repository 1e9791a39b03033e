"""Matplotlib figures. `hedgerow.figures` is their public home."""
