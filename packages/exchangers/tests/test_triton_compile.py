"""The Triton kernels compile for an H100 and a T4, once for each model, and fit in their shared memory.

Triton decides on import whether to interpret, so the compiling is done by running this file as a script.
"""

import json
import math
import os
import pkgutil
import re
import subprocess
import sys
from importlib import import_module
from types import SimpleNamespace

import pytest
import torch

from hedgerow_exchangers.ops.layout import Layout
from hedgerow_exchangers.ops.problem import Problem
from hedgerow_exchangers.ops.window import Window

triton = pytest.importorskip("triton")

# By compute capability. Kernels for a new card must fit the smallest of them, and 75 is a T4.
SHARED_BYTES = {90: 99 * 1024, 75: 64 * 1024}
HEADS = 3
# The card, dtype, head width, and whether dropout and the key bias are there.
MODELS = {
    "bfloat16-61-all-options": (90, torch.bfloat16, 61, True),
    "float16-256": (90, torch.float16, 256, False),
    "float32-13": (90, torch.float32, 13, False),
    "t4-float32-16": (75, torch.float32, 16, False),
}
# Exact sizes, Performer sizes, and rows sliced off the front of every tensor.
# All but the first have a gradient for the log-normaliser.
# Triton would tell these apart by the counts that are 1 or multiples of 16, and by the addresses.
BATCHES = [([1, 2, 40], [5, 100], 0), ([1], [15], 1), ([2] * 16, [3] * 16, 3)]


def run_both_passes(dtype, width, options, exact, approximate, skipped):
    from hedgerow_exchangers.ops import cuda

    def sliced(length, *shape, dtype=torch.float32):
        return torch.zeros(skipped + length, *shape, dtype=dtype)[skipped:]

    rows = sum(exact + approximate)
    offsets = torch.tensor([0] * (skipped + 1) + exact + approximate).cumsum(0)[skipped:]
    problem = Problem(
        qkv=sliced(rows, 3, HEADS, width, dtype=dtype),
        key_bias=sliced(rows, HEADS) if options else None,
        projection=torch.zeros(int(width * math.log(width)), width),
        layout=Layout(sliced(rows, dtype=torch.int64), offsets, len(exact), sum(exact)),
        scale=width**-0.5,
        dropout=0.3 if options else 0.0,
        seed=sliced(1, dtype=torch.int64),
    )
    d_out, d_log_normaliser = sliced(rows, HEADS, width, dtype=dtype), sliced(rows, HEADS)
    cuda.backward(problem, *cuda.forward(problem), d_out, d_log_normaliser if skipped else None)

    x, gain, chosen = torch.zeros(rows, HEADS * width), torch.zeros(HEADS * width), problem.layout.order
    z = cuda.stream.normalise(x, chosen, gain, gain, 1e-5, dtype)
    cuda.stream.normalise_backward(z, x, chosen, gain, 1e-5, x)
    cuda.stream.add(x, chosen, cuda.stream.take(x, chosen, dtype)[0], gain)

    window, vectors = Window(chosen, chosen, rows, 16), sliced(rows, HEADS, width, dtype=dtype)
    weights = cuda.window.dots(vectors, vectors, window)
    cuda.window.spread(weights, cuda.window.mix(weights, vectors, window), window)


def pretend_card(capability):
    """Triton keeps a target and kernels for each device, so the capability serves as the device's number."""
    target = triton.backends.compiler.GPUTarget("cuda", capability, 32)
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_target=lambda: target, get_current_device=lambda: capability, get_current_stream=lambda _: 0
        )
    )


def compile_instead_of_launching():
    """Make every launch compile and stop there. Returns the list that collects the results."""
    launches, run = [], triton.JITFunction.run

    def compile_only(self, *arguments, warmup, **options):
        launches.append((self, run(self, *arguments, warmup=True, **options)))

    triton.JITFunction.run = compile_only
    return launches


def name_of(function):
    return f"{function.fn.__module__}.{function.fn.__name__}"


def describe(function, binary):
    ptx = binary.asm["ptx"]
    return {
        "name": name_of(function),
        "hash": binary.hash,
        "shared": binary.metadata.shared,
        "multiplies": "tt.dot" in binary.asm["ttir"],
        "tensor_cores": "mma." in ptx or "mma_async" in ptx,
        "accesses": sorted(set(re.findall(r"\b(?:ld|st)\.global[.\w]*", ptx))),
        "atomics": "tt.atomic" in binary.asm["ttir"],
    }


def compile_everything():
    from hedgerow_exchangers.ops import cuda

    launches = compile_instead_of_launching()

    def launched_by(capability, *arguments):
        pretend_card(capability)
        launches.clear()
        run_both_passes(*arguments)
        return [describe(*launch) for launch in launches]

    modules = [import_module(f"{cuda.__name__}.{found.name}") for found in pkgutil.iter_modules(cuda.__path__)]
    functions = [x for module in modules for x in vars(module).values() if isinstance(x, triton.JITFunction)]
    return {
        "kernels": [name_of(function) for function in functions if function.do_not_specialize],
        "launches": {name: [launched_by(*model, *batch) for batch in BATCHES] for name, model in MODELS.items()},
    }


@pytest.fixture(scope="module")
def report():
    environment = os.environ | {"TRITON_INTERPRET": "0"}
    script = subprocess.run([sys.executable, __file__], env=environment, stdout=subprocess.PIPE, check=True)
    return json.loads(script.stdout)


@pytest.mark.parametrize("model", MODELS)
def test_every_kernel_compiles(report, model):
    assert {launch["name"] for launch in report["launches"][model][0]} == set(report["kernels"])


@pytest.mark.parametrize("model", MODELS)
def test_shared_memory_fits_a_small_card(report, model):
    for launch in report["launches"][model][0]:
        assert launch["shared"] <= SHARED_BYTES[MODELS[model][0]], launch["name"]


@pytest.mark.parametrize("model", MODELS)
def test_a_new_batch_shape_compiles_nothing(report, model):
    first, *others = report["launches"][model]
    assert others == [first] * len(others)


@pytest.mark.parametrize("model", MODELS)
def test_only_half_precision_takes_tensor_cores_by_default(report, model):
    products = {launch["tensor_cores"] for launch in report["launches"][model][0] if launch["multiplies"]}
    assert products == {MODELS[model][1] != torch.float32}


@pytest.mark.parametrize("model", MODELS)
def test_no_kernel_uses_atomics(report, model):
    assert not [launch["name"] for launch in report["launches"][model][0] if launch["atomics"]]


@pytest.mark.parametrize("model", MODELS)
def test_the_row_kernels_move_sixteen_bytes_at_a_time(report, model):
    """Blocks are padded, so they always do. The stream does where four divides its width."""
    _, _, head_width, _ = MODELS[model]
    accesses = {
        x["name"].rpartition(".")[2]: x["accesses"] for x in report["launches"][model][0] if "stream" in x["name"]
    }
    for name, on_block in {"_normalise": "st", "_take": "st", "_add": "ld", "_normalise_backward": "ld"}.items():
        for kind in [on_block] if HEADS * head_width % 4 else ["ld", "st"]:
            assert f"{kind}.global.v4.b32" in accesses[name], name
        assert not [access for access in accesses[name] if access.endswith("16")], name


if __name__ == "__main__":
    json.dump(compile_everything(), sys.stdout)
