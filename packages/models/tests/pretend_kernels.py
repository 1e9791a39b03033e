"""The exchangers' CUDA back end on the pretend device. Triton's launches are counted, and the values are Numba's."""

import importlib
import importlib.util
from contextlib import nullcontext
from types import SimpleNamespace

import torch

from hedgerow_exchangers.ops import backends, cpu

# Without it, a call of the back end counts as one operation, which is less than the truth.
HAS_TRITON = importlib.util.find_spec("triton") is not None


def install(pretend, patch):
    cuda = None
    if HAS_TRITON:
        import triton

        cuda = importlib.import_module("hedgerow_exchangers.ops.cuda")
        patch.setattr(triton.JITFunction, "run", lambda kernel, *_, **__: pretend.note("operation", kernel.__name__))
        patch.setattr(torch.cuda, "device", lambda device: nullcontext())

    def counted(on_cpu, on_cuda):
        def call(*args):
            if on_cuda and pretend.events is not None:
                on_cuda(*args)
            else:
                pretend.note("operation", on_cpu.__name__)
            return pretend.run(on_cpu, args, {})

        return call

    def twin(of_cpu, of_cuda, *names):
        return {name: counted(getattr(of_cpu, name), getattr(of_cuda, name, None)) for name in names}

    stream = twin(cpu.stream, cuda and cuda.stream, "normalise", "normalise_backward", "add", "take")
    window = twin(cpu.window, cuda and cuda.window, "dots", "mix", "spread")
    kernels = SimpleNamespace(
        **twin(cpu, cuda, "forward", "backward", "replay"),
        stream=SimpleNamespace(**stream),
        window=SimpleNamespace(**window),
    )
    has_kernels, kernels_for = backends.has_kernels, backends.kernels_for
    patch.setattr(backends, "has_kernels", lambda device, *rest: device.type == "cuda" or has_kernels(device, *rest))
    patch.setattr(
        backends, "kernels_for", lambda device, *rest: kernels if device.type == "cuda" else kernels_for(device, *rest)
    )
