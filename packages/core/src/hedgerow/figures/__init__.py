"""Matplotlib figures: those of a `Run`'s report, and that of a `Reproduction`."""

import lazy_loader

from .._extras import from_extra

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    with from_extra("report"):
        return _load(name)
