"""residual + Σ Attention(LN(x)) as one operation, with its gradient written by hand.

Each block of rows goes through LayerNorm, the Q, K, V product, attention and the output product while it is
in cache. Only x and each block's qkv are kept for the backward pass, or with `recompute` x alone.
On a GPU, attention's results and the cast weights are kept too, which saves launches, and widths are padded.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hedgerow import Segments

from .attention import Attention
from .blocks import Block, blocks_of
from .ops import backends
from .ops.dropout import draw_seed, keep_mask
from .ops.padding import cropped, padded, rounded_up
from .ops.problem import Problem

# Elements of x per block. A CPU wants its cache to hold a block, and a GPU wants few launches.
_BLOCK_ELEMENTS = {"cpu": 2**20, "cuda": 2**25}
# Multiplications. Fewer take less time than oneDNN needs to plan a new shape, and samples bring one in every step.
_LEAST_FOR_ONEDNN = 2**26
_HAS_ONEDNN = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()


class _Weights(NamedTuple):
    gain: Tensor
    shift: Tensor
    qkv: Tensor
    output: Tensor
    bias: Tensor


class _Branch(NamedTuple):
    """`width`, `head_width` and `projection` are the attention's, padded."""

    attention: Attention
    eps: float
    blocks: list[Block]
    dropout: float
    seed: Tensor
    width: int
    head_width: int
    projection: Tensor | None

    def factors(self, w: _Weights, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """The Q, K, V weights and the output's, as the products take them."""
        return self._resized(w, self.width, self.head_width, lambda x, shape: padded(x, shape, dtype))

    def gradients(self, d: _Weights) -> _Weights:
        """Those of the parameters, from those of the factors."""
        widths = len(d.bias), self.attention.head_width
        d_qkv, d_output = self._resized(d, *widths, lambda x, shape: cropped(x, shape).float().contiguous())
        return d._replace(qkv=d_qkv, output=d_output)

    def _resized(self, w: _Weights, width: int, head_width: int, resize: Any) -> tuple[Tensor, Tensor]:
        heads = self.attention.heads
        qkv = resize(w.qkv.unflatten(0, (3 * heads, -1)), (3 * heads, head_width, width))
        output = resize(w.output.unflatten(1, (heads, -1)), (width, heads, head_width))
        return qkv.flatten(0, 1), output.flatten(1)

    def used(self, qkv: Tensor, block: Block) -> Tensor:
        """The rows of the Q, K, V weights, or of their gradient, that a block needs. A row alone attends to itself."""
        return qkv[2 * len(qkv) // 3 :] if block.alone else qkv

    def attended(self, kernels: Any, qkv: Tensor, block: Block) -> tuple[Tensor, tuple[Tensor, ...]]:
        """The mixed values, and any results of the kernels that would spare `replayed` the forward pass."""
        if block.alone:
            return self._dropped(block, qkv)[0], ()
        results = kernels.forward(self._problem(qkv, block))
        return results[0].flatten(1), results

    def replayed(
        self, kernels: Any, qkv: Tensor, block: Block, d_mixed: Tensor, kept: Iterator[Tensor] | None
    ) -> tuple[Tensor, Tensor]:
        """The mixed values and the gradient of `qkv`. If `attended`'s results were `kept`, they come next there."""
        if block.alone:
            mixed, d_v = self._dropped(block, qkv, d_mixed)
            return mixed, d_v
        problem = self._problem(qkv, block)
        d_mixed = d_mixed.view_as(problem.qkv[:, 0])
        if kept is None:
            mixed, d_qkv = kernels.replay(problem, d_mixed)
        else:
            mixed, log_normaliser = next(kept), next(kept)
            d_qkv, _ = kernels.backward(problem, mixed, log_normaliser, d_mixed, None)
        return mixed.flatten(1), d_qkv.flatten(1)

    def _dropped(self, block: Block, *values: Tensor) -> Sequence[Tensor]:
        """For rows that are alone, whose one attention weight is 1 before dropout."""
        if not self.dropout:
            return values
        positions, heads, dtype = block.position + block.layout.order[:, None], self.attention.heads, values[0].dtype
        kept = keep_mask(self.seed, positions, heads, 1, self.dropout).flatten(1).to(dtype)
        # A product spreads them over each head's columns far sooner than broadcasting would.
        weights = kept @ (torch.eye(heads, dtype=dtype).repeat_interleave(self.head_width, 1) / (1 - self.dropout))
        return [x * weights for x in values]

    def _problem(self, qkv: Tensor, block: Block) -> Problem:
        heads, scale = self.attention.heads, self.attention.head_width**-0.5
        seed = self.seed + block.position * heads if self.dropout and block.position else self.seed
        qkv = qkv.view(-1, 3, heads, self.head_width)
        return Problem(qkv, None, self.projection, block.layout, scale, self.dropout, seed)


def _branch(attention: Attention, eps: float, blocks: list[Block], x: Tensor, multiple: int) -> _Branch:
    dropout = attention.dropout if attention.training else 0.0
    width, head_width = rounded_up(x.shape[1], multiple), rounded_up(attention.head_width, multiple)
    projection = attention.projection
    if projection is not None and any(block.layout.exact_rows < len(block.rows) for block in blocks):
        projection = padded(projection, (len(projection), head_width), projection.dtype)
    else:
        projection = None
    return _Branch(attention, eps, blocks, dropout, draw_seed(dropout, x.device), width, head_width, projection)


def add_attention(
    residual: Tensor,
    x: Tensor,
    branches: Sequence[tuple[nn.LayerNorm, Attention, Segments]],
    dtype: torch.dtype,
    read: range | Tensor | None,
    recompute: bool,
) -> Tensor:
    height = max(1, _BLOCK_ELEMENTS[x.device.type] // x.shape[1])
    multiple = getattr(backends.kernels_for(x.device, dtype), "BLOCK_MULTIPLE", 1)
    plans, weights = [], []
    for norm, attention, segments in branches:
        blocks = blocks_of(segments, attention.threshold, height, read)
        plans.append(_branch(attention, norm.eps, blocks, x, multiple))
        weights += [norm.weight, norm.bias, attention.qkv.weight, attention.output.weight, attention.output.bias]
    keep = torch.is_grad_enabled() and not recompute
    with torch.autocast(x.device.type, enabled=False):
        out: Tensor = _AddAttention.apply(  # type: ignore[no-untyped-call]
            plans, dtype, keep, None if residual is x else residual, x.contiguous(), *weights
        )
    return out


def _product(a: Tensor, b: Tensor) -> Tensor:
    """a bᵀ. In float32, torch would use MKL, which leaves half of an AMD core's vector width idle."""
    if a.is_cpu and a.dtype == torch.float32 and _HAS_ONEDNN and a.numel() * len(b) >= _LEAST_FOR_ONEDNN:
        product: Tensor = torch.ops.mkldnn._linear_pointwise(a, b, None, "none", [], "")
        return product
    return F.linear(a, b)


def _over_rows(a: Tensor, b: Tensor) -> Tensor:
    """aᵀ b. oneDNN in float32 has to transpose its first operand, so that is the narrower one."""
    if a.is_cpu and a.dtype == torch.float32 and a.shape[1] > b.shape[1]:
        return _product(b.T, a.T).T
    return _product(a.T, b.T)


def _by_branch(flat: Sequence[Tensor]) -> list[_Weights]:
    size = len(_Weights._fields)
    return [_Weights(*flat[start : start + size]) for start in range(0, len(flat), size)]


class _AddAttention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        branches: list[_Branch],
        dtype: torch.dtype,
        keep: bool,
        residual: Tensor | None,
        x: Tensor,
        *flat: Tensor,
    ) -> Tensor:
        kernels = backends.kernels_for(x.device, dtype)
        keep_all = keep and getattr(kernels, "BOUND_BY_LAUNCHES", False)
        kept: list[Tensor] = []
        out = (x if residual is None else residual).to(torch.float32, copy=True, memory_format=torch.contiguous_format)
        for branch, w in zip(branches, _by_branch(flat), strict=True):
            w_qkv, w_output = branch.factors(w, dtype)
            if keep_all:
                kept += [w_qkv, w_output]
            for block in branch.blocks:
                z = kernels.stream.normalise(x, block.rows, w.gain, w.shift, branch.eps, dtype)
                qkv = _product(z, branch.used(w_qkv, block))
                mixed, results = branch.attended(kernels, qkv, block)
                kernels.stream.add(out, block.rows, _product(mixed, w_output), w.bias)
                if keep:
                    kept += [qkv, *results] if keep_all else [qkv]
                del mixed, results  # so that the next block can have their memory
        ctx.save_for_backward(x, *flat, *kept)
        ctx.branches, ctx.dtype, ctx.weight_count, ctx.x_is_residual = branches, dtype, len(flat), residual is None
        ctx.kept_all = keep_all
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        x, *saved = ctx.saved_tensors
        flat, kept, dtype = saved[: ctx.weight_count], iter(saved[ctx.weight_count :]), ctx.dtype
        kernels, d_out = backends.kernels_for(x.device, dtype), d_out.contiguous()
        d_x = d_out.clone() if ctx.x_is_residual else torch.zeros_like(x)
        d_flat: list[Tensor] = []
        with torch.autocast(x.device.type, enabled=False):
            for branch, w in zip(ctx.branches, _by_branch(flat), strict=True):
                w_qkv, w_output = (next(kept), next(kept)) if ctx.kept_all else branch.factors(w, dtype)
                # The gradients of a single block are the sums already.
                is_single = len(branch.blocks) == 1 and not branch.blocks[0].alone
                d = w._replace(qkv=w_qkv, output=w_output)
                if not is_single:
                    d = _Weights(*(torch.zeros_like(like, dtype=torch.float32) for like in d))
                for block in branch.blocks:
                    z = kernels.stream.normalise(x, block.rows, w.gain, w.shift, branch.eps, dtype)
                    used, qkv = branch.used(w_qkv, block), next(kept, None)
                    qkv = _product(z, used) if qkv is None else qkv
                    d_y, d_bias = kernels.stream.take(d_out, block.rows, dtype)
                    results = kept if ctx.kept_all else None
                    mixed, d_qkv = branch.replayed(kernels, qkv, block, _product(d_y, w_output.T), results)
                    d_z = _product(d_qkv, used.T)
                    d_gain, d_shift = kernels.stream.normalise_backward(d_z, x, block.rows, w.gain, branch.eps, d_x)
                    terms = _Weights(d_gain, d_shift, _over_rows(d_qkv, z), _over_rows(d_y, mixed), d_bias)
                    if is_single:
                        d = terms
                    else:
                        torch._foreach_add_(list(d._replace(qkv=branch.used(d.qkv, block))), list(terms))
                d_flat += branch.gradients(d)
        return None, None, None, None if ctx.x_is_residual else d_out, d_x, *d_flat
