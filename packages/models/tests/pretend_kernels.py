"""The exchangers' CUDA back end on the pretend device: Triton's launches are counted, and values are PyTorch's."""

import importlib.util
from types import SimpleNamespace

from hedgerow_exchangers.ops import backends, plain, verdicts

# Without it, a call of the back end counts as one operation, which is less than the truth.
HAS_TRITON = importlib.util.find_spec("triton") is not None


def install(pretend, patch):
    cuda = None
    if HAS_TRITON:
        cuda = verdicts.triton_kernels()
        patch.setattr("triton.JITFunction.run", lambda kernel, *_, **__: pretend.note("operation", kernel.__name__))

    def counted(for_values, for_launches):
        def call(*args):
            if for_launches:
                for_launches(*args)
            else:
                pretend.note("operation", "kernel")
            return pretend.run(for_values, args, {})

        return call

    def twin(of_plain, of_cuda, *names, **parts):
        calls = {name: counted(getattr(of_plain, name), of_cuda and getattr(of_cuda, name)) for name in names}
        return SimpleNamespace(**calls, **parts)

    stream = twin(plain.stream, cuda and cuda.stream, "normalise", "normalise_backward", "add", "take")
    window = twin(plain.window, cuda and cuda.window, "dots", "mix", "spread")
    kernels = twin(plain, cuda, "forward", "backward", stream=stream, window=window)
    patch.setattr(backends, "_HAS_TRITON", True)
    patch.setattr(verdicts, "passes", lambda trial: True)
    patch.setattr(verdicts, "triton_kernels", lambda: kernels)
