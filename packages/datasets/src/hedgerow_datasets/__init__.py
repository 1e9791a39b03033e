"""Hedgerow's store, formats, named datasets and structural features. `hedgerow.load` reaches them by name."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
