"""HyperGT's structure loss: the cross-entropy from each token's attention to a set of target tokens."""

from __future__ import annotations

from typing import Literal

import attrs
import torch
from torch import Tensor

from hedgerow import Batch, Segments

StructureLoss = Literal["code", "slides"]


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
        return cls(by_query, by_key, tokens + len(node) * (kind == "code"))

    def softmax_loss(self, q: Tensor, k: Tensor, log_normaliser: Tensor) -> Tensor:
        """For A_ij ∝ exp⟨q_i, k_j⟩. The score is linear in the key, so the mean key stands for all of T_i."""
        return self._loss((q * self.by_query.gather_mean(k, self.by_key)).sum(-1), log_normaliser)

    def kernel_loss(self, phi_q: Tensor, phi_k: Tensor, log_normaliser: Tensor) -> Tensor:
        """For A_ij ∝ ⟨φ(q_i), φ(k_j)⟩."""
        pairs = (self.by_query.broadcast(phi_q) * self.by_key.broadcast(phi_k)).sum(-1)
        return self._loss(self.by_query.mean(pairs.log()), log_normaliser)

    def _loss(self, mean_score: Tensor, log_normaliser: Tensor) -> Tensor:
        has_targets = self.by_query.sizes > 0
        return ((log_normaliser - mean_score).mean(1) * has_targets).sum() / self.divisor
