"""On the CPU: how far an HMP step is from its floor, where the rest goes, and what an epoch adds to a step."""

import collections
import functools
import itertools
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import measuring
import torch

import hedgerow
from hedgerow._nn.hardware import reusing_memory
from hedgerow_exchangers import fused
from hedgerow_exchangers.ops import cpu

PARTS = {
    "Products": [(fused, "_product")],
    "Attention": [(cpu, "forward"), (cpu, "replay")],
    "LayerNorm, residual": [(cpu.stream, name) for name in ("normalise", "normalise_backward", "add", "take")],
}
spent: dict[str, float] = collections.defaultdict(float)


def timed(function: Callable[..., Any], part: str) -> Callable[..., Any]:
    def wrapper(*arguments: Any) -> Any:
        started = time.perf_counter()
        result = function(*arguments)
        spent[part] += time.perf_counter() - started
        return result

    return wrapper


@functools.cache
def peak_rates(dtype: torch.dtype) -> tuple[float, float]:
    """Floating-point operations a second in a large product, and bytes a second in a large copy."""
    a, source, target = torch.randn(2048, 2048).to(dtype), torch.ones(2**26), torch.ones(2**26)
    return (
        2 * 2048**3 / measuring.median_seconds(lambda: fused._product(a, a)),
        2 * source.nbytes / measuring.median_seconds(lambda: target.copy_(source)),
    )


def row(name: str) -> list[str]:
    marks: list[dict[str, float]] = []
    options = {"preset": "paper", "device": "cpu", "epochs": 7}
    run = hedgerow.train(name, **options, validate_every=7, on_epoch=lambda _: marks.append(dict(spent)))
    parts = [(marks[-2][part] - marks[0][part]) / (len(marks) - 2) for part in PARTS]
    step = statistics.mean(entry["seconds"] for entry in run.history[1:-1])

    model, dtype = run.network.model, getattr(torch, run.settings["precision"])
    batch = run.batch()
    elements, exchangers = len(batch.by_node.index) * model.width, 2 * run.settings["layers"] + 1
    flops, bandwidth = peak_rates(dtype)
    products = exchangers * 24 * elements * model.width / flops
    # Per exchanger: qkv is written and read once; the stream is read and updated, and likewise its gradient.
    moved = exchangers * elements * (6 * dtype.itemsize + 7 * 4) / bandwidth

    ends: list[float] = []
    history = hedgerow.train(name, **options, on_epoch=lambda _: ends.append(time.perf_counter())).history
    epochs = (end - start for start, end in itertools.pairwise(ends))
    added = statistics.median(epoch - entry["seconds"] for epoch, entry in zip(epochs, history[1:], strict=True))
    with reusing_memory(), torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
        forward = measuring.median_seconds(lambda: run.network.train()(batch))

    cells = [f"{seconds * 1e3:,.0f}" for seconds in (step, products, moved, *parts, step - sum(parts), added, forward)]
    return [name, *cells[:3], f"{step / (products + moved):.1f}x", *cells[3:]]


if __name__ == "__main__":
    for part, places in PARTS.items():
        for module, function in places:
            setattr(module, function, timed(getattr(module, function), part))
    header = ["Dataset (ms)", "Step", "Floor: products", "Floor: bytes", "Over floor", *PARTS, "Other"]
    measuring.print_table([*header, "Epoch adds", "Forward pass"], map(row, sys.argv[1:] or measuring.CPU_DATASETS))
