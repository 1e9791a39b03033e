"""The models of the literature on edge-dependent node labels, which are labels of incidences."""

from hedgerow import Factories

from .conhd import CoNHD
from .hat import HAT
from .hnn import HNN
from .presets import PRESETS
from .whatsnet import HST, WHATsNet

__all__ = ["MODELS", "PRESETS"]

MODELS: Factories = {"conhd": CoNHD, "whatsnet": WHATsNet, "hst": HST, "hat": HAT, "hnn": HNN}
