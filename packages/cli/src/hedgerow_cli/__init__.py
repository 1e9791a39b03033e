"""The `hedgerow` command: arguments, progress bars and printing."""

from ._app import main

__all__ = ["main"]
