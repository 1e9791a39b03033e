"""Hedgerow: learning on hypergraphs.

Names load on first use, so importing the package does not import torch.
"""

import lazy_loader

from ._base import __version__ as __version__

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
