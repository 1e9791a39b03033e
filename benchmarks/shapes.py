"""One exchanger, forward and backward, on generated segments of many sizes and widths.

The switch runs beside the yardstick's padded attention. DeepSets and a plugin written on `Segments` alone run
beside the same modules on `index_add`. Both sides have the same precision, and add up in float32.
"""

import argparse
import functools
from collections.abc import Callable

import measuring
import numpy as np
import padded_baseline
import torch
from torch import Tensor, nn

import hedgerow
from hedgerow._nn.hardware import reusing_memory
from hedgerow_exchangers import DeepSets, NormedExchanger, Switch, add_exchanged

RANDOM = np.random.default_rng(0)
DISTRIBUTIONS: dict[str, Callable[[int], np.ndarray]] = {
    "pairs": lambda rows: np.full(rows, 2),
    "1 to 60": lambda rows: RANDOM.integers(1, 61, rows),
    "heavy tail": lambda rows: np.minimum(RANDOM.zipf(1.8, rows), rows // 10),
    "one holds half": lambda rows: np.r_[rows // 2, RANDOM.integers(1, 6, rows)],
}
# Incidences, heads and head width: none of them a published setting.
SIZES = [(100, 2, 24), (10_000, 3, 43), (200_000, 5, 11), (3_000_000, 2, 10)]


class Mean(hedgerow.Exchanger):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(width, width)

    def forward(self, x: Tensor, segments: hedgerow.Segments) -> Tensor:
        return self.linear(segments.broadcast(segments.mean(x)))


class IndexAddSegments(hedgerow.Segments):
    def mean(self, x: Tensor) -> Tensor:
        totals = torch.zeros(self.count, x.shape[1], device=x.device).index_add_(0, self.index, x.float())
        return (totals / self.sizes.clamp(min=1)[:, None]).to(x.dtype)

    def broadcast(self, y: Tensor) -> Tensor:
        return y.float().index_select(0, self.index).to(y.dtype)


def row(distribution: str, rows: int, heads: int, head_width: int, device: str, dtype: torch.dtype) -> list[str]:
    sizes = DISTRIBUTIONS[distribution](rows)
    index = RANDOM.permutation(np.searchsorted(sizes.cumsum(), np.arange(rows), "right"))
    width = heads * head_width
    x, cotangent = torch.randn(rows, width, device=device, requires_grad=True), torch.randn(rows, width, device=device)
    z, cotangents = x.detach().to(dtype).requires_grad_(), {kind: cotangent.to(kind) for kind in (x.dtype, dtype)}
    segments, plain = (kind(torch.tensor(index, device=device)) for kind in (hedgerow.Segments, IndexAddSegments))

    def seconds(forward: Callable[[], Tensor]) -> float:
        def both_passes() -> None:
            x.grad = z.grad = None
            with torch.autocast(device, dtype, enabled=dtype != torch.float32):
                out = forward()
            out.backward(cotangents[out.dtype])

        return measuring.median_seconds(both_passes, device, budget=0.15, least=1 if rows > 10**6 else 3)

    switch = NormedExchanger(width, Switch(width, heads, dropout=0.1)).to(device)
    case = padded_baseline.Case(heads, head_width, 1, 0.1, 0, False, False, 0)
    padded, buckets = padded_baseline.Attention(case).to(device), padded_baseline.Buckets(index, device)
    pairs = [(lambda: add_exchanged(x, x, [(switch, segments)]), lambda: x + padded(x, buckets))]
    for module in (DeepSets(width).to(device), Mean(width).to(device)):
        pairs.append((functools.partial(module, z, segments), functools.partial(module, z, plain)))
    times = [(seconds(ours), seconds(theirs)) for ours, theirs in pairs]
    cells = [f"{ours * 1e3:,.{2 * (ours < 0.01)}f} ms, {theirs / ours:.1f}x" for ours, theirs in times]
    return [f"{rows:,}", f"{heads} × {head_width}", distribution, *cells]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--precision", default="bfloat16", choices=["bfloat16", "float32"])
    parser.add_argument("--most", type=int, default=SIZES[-1][0], help="leave out cases with more incidences")
    given = parser.parse_args()
    cases = [(name, *size) for size in SIZES for name in DISTRIBUTIONS if size[0] <= given.most]
    with reusing_memory():
        measuring.print_table(
            ["Incidences", "Width", "Segment sizes", "`switch`", "`deepsets`", "`mean` plugin"],
            (row(*case, given.device, getattr(torch, given.precision)) for case in cases),
        )
