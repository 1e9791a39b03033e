"""Exchangers on ragged segments: full attention, Performer, their switch, DeepSets, ISAB and the past."""

import lazy_loader

# Lazily, because every `hedgerow.load` imports this package's plugin and should not pay for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
