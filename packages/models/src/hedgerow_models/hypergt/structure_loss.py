"""HyperGT's structure loss: the cross-entropy from each token's attention to a set of target tokens."""

from __future__ import annotations

from typing import Any, Literal

import attrs
import torch
from torch import Tensor

from hedgerow import Batch, Segments

StructureLoss = Literal["code", "slides"]
# A CPU wants its cache to hold a block, and a GPU wants few launches.
_PAIRS_PER_BLOCK, _VALUES_PER_GPU_BLOCK = 2**14, 2**27


@attrs.frozen(eq=False)
class Targets:
    """Pairs of tokens (i, j) with j ∈ T_i, grouped by either. Nodes are the first tokens, hyperedges the rest.

    The loss is Σ_i mean_{j ∈ T_i} −log A_ij / divisor, averaged over heads.
    """

    by_query: Segments
    by_key: Segments
    divisor: int

    @classmethod
    def of(cls, batch: Batch, kind: StructureLoss) -> Targets:
        """A hyperedge should attend to its members.

        In the authors' slides, so should a node to its hyperedges. In their code, every token should to itself.
        """
        tokens = batch.counts["node"] + batch.counts["hyperedge"]
        node, hyperedge = batch.by_node.index, batch.counts["node"] + batch.by_hyperedge.index
        each = torch.arange(tokens, device=batch.device)
        queries, keys = ([hyperedge, each], [node, each]) if kind == "code" else ([hyperedge, node], [node, hyperedge])
        by_query, by_key = (Segments(torch.cat(x), tokens, backend=batch.by_node.backend) for x in (queries, keys))
        return cls(by_query, by_key, tokens + len(node) if kind == "code" else tokens)

    def softmax_loss(self, q: Tensor, k: Tensor, log_normaliser: Tensor) -> Tensor:
        """For A_ij ∝ exp⟨q_i, k_j⟩. The score is linear in the key, so the mean key stands for all of T_i."""
        return self._loss((q * self.by_query.gather_mean(k, self.by_key)).sum(-1), log_normaliser)

    def kernel_loss(self, phi_q: Tensor, phi_k: Tensor, log_normaliser: Tensor) -> Tensor:
        """For A_ij ∝ ⟨φ(q_i), φ(k_j)⟩."""
        pairs = _PairProducts.apply(phi_q, phi_k, self.by_query, self.by_key)  # type: ignore[no-untyped-call]
        return self._loss(self.by_query.mean(pairs.log()), log_normaliser)

    def _loss(self, mean_score: Tensor, log_normaliser: Tensor) -> Tensor:
        has_targets = self.by_query.sizes > 0
        return ((log_normaliser - mean_score).mean(1) * has_targets).sum() / self.divisor


class _PairProducts(torch.autograd.Function):
    """⟨a_i, b_j⟩ for each pair and head. Its gradients are sparse products, so it keeps no features per pair."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, by_i: Segments, by_j: Segments) -> Tensor:
        ctx.save_for_backward(a, b)
        ctx.by_i, ctx.by_j = by_i, by_j
        pairs = _PAIRS_PER_BLOCK if a.is_cpu else 1 + _VALUES_PER_GPU_BLOCK // a.shape[1:].numel()
        blocks = zip(by_i.index.split(pairs), by_j.index.split(pairs), strict=True)
        return torch.cat([a.index_select(0, i).mul_(b.index_select(0, j)).sum(-1) for i, j in blocks])

    @staticmethod
    def backward(ctx: Any, d_pairs: Tensor) -> tuple[Tensor, Tensor, None, None]:
        a, b = ctx.saved_tensors
        return ctx.by_i.gather_sum(b, ctx.by_j, d_pairs), ctx.by_j.gather_sum(a, ctx.by_i, d_pairs), None, None
