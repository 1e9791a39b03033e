"""What every layer needs: errors, files, scratch space, the registry of plugins and the settings of training."""

__version__ = "0.1.0"
