"""Which implementation serves a tensor."""

import importlib
import importlib.util
from types import ModuleType

import torch

from . import verdicts

_HAS_TRITON = importlib.util.find_spec("triton") is not None
_DESCRIPTIONS = {"cpu": "Numba kernels", None: "the plain PyTorch reference"}


def _name(device_type: str, dtype: torch.dtype) -> str | None:
    if device_type == "cpu" and dtype in (torch.float32, torch.bfloat16):
        return "cpu"
    if device_type == "cuda" and dtype != torch.float64 and _HAS_TRITON:
        return "checked"
    return None


def has_kernels(device: torch.device, dtype: torch.dtype) -> bool:
    return _name(device.type, dtype) is not None


def kernels_for(device: torch.device, dtype: torch.dtype) -> ModuleType:
    """The back end's package, imported only now because Numba and Triton are slow to load."""
    return importlib.import_module(f".{_name(device.type, dtype)}", __package__)


def describe_path(device: torch.device, dtype: torch.dtype) -> str:
    """The implementation that attention takes on this device and dtype, in words."""
    name = _name(device.type, dtype)
    return verdicts.describe(device) if name == "checked" else _DESCRIPTIONS[name]
