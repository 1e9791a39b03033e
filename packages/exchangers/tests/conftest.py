import importlib
import os
from typing import Any, NamedTuple

import pytest
import torch
from hypothesis import HealthCheck, settings

HAS_GPU = torch.cuda.is_available()
if not HAS_GPU:
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is first imported

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


class Backend(NamedTuple):
    kernels: Any
    device: str
    is_interpreted: bool


@pytest.fixture(params=["numba", "triton"])
def backend(request, monkeypatch):
    """A back end, which every tensor now takes. Without a GPU, Triton's runs on CPU tensors in its interpreter."""
    from hedgerow_exchangers.ops import backends, verdicts

    is_triton = request.param == "triton"
    if is_triton:
        pytest.importorskip("triton")
        monkeypatch.setattr(verdicts, "passes", lambda trial: True)  # or the plain path would hide a wrong kernel
    kernels = importlib.import_module(f"hedgerow_exchangers.ops.{'checked' if is_triton else 'cpu'}")
    monkeypatch.setattr(backends, "kernels_for", lambda device, dtype: kernels)
    return Backend(kernels, "cuda" if is_triton and HAS_GPU else "cpu", is_triton and not HAS_GPU)


@pytest.fixture(autouse=True)
def seeded_with_unwritten_memory_as_nan():
    """In deterministic mode `torch.empty` fills with NaN, so a slot that a kernel forgets shows up."""
    torch.manual_seed(0)
    torch.use_deterministic_algorithms(True, warn_only=True)
    yield
    torch.use_deterministic_algorithms(False)
