"""The figures of a run's report. Each function takes a `Run` and returns a Matplotlib `Figure`."""

import lazy_loader

from .._extras import from_extra

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    with from_extra("report"):
        return _load(name)
