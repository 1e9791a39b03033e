"""Models put together from PyTorch Geometric's layers, with their graphs built beforehand."""

import itertools
from typing import Any

import torch
import torch.nn.functional as F
from peers_models import Built, Problem, peer
from torch import Tensor, nn

LIBRARY = "torch-geometric"


def _stack(layer: Any, p: Problem, activation: Any, graph: Tensor) -> Built:
    features, width, classes, depth = p.sizes
    widths = itertools.pairwise([features, *[width] * (depth - 1), classes])
    layers = nn.ModuleList(itertools.starmap(layer, widths))

    def forward() -> tuple[Tensor, float]:
        x = layers[0](p.x, graph)
        for later in layers[1:]:
            x = later(F.dropout(activation(x), p.settings.dropout, layers.training), graph)
        return x, 0.0

    return layers, forward


@peer(LIBRARY, "hcha")
def hcha(package: Any, p: Problem) -> Built:
    return _stack(package.HypergraphConv, p, F.elu, p.looped_index())


@peer(LIBRARY, "cegcn")
def cegcn(package: Any, p: Problem) -> Built:
    """Its quickest way: a normalised matrix in compressed rows."""
    h = p.incidence(p.index()).to_dense()
    a = (h @ h.T).fill_diagonal_(1)
    a /= torch.outer(a.sum(1), a.sum(1)).sqrt()
    return _stack(lambda *widths: package.GCNConv(*widths, normalize=False), p, F.relu, a.to_sparse_csr())


@peer(LIBRARY, "han")
def han(package: Any, p: Problem) -> Built:
    s, h = p.settings, p.incidence(p.index()).to_dense()
    x, loops = F.pad(p.x, (0, 0, 0, h.shape[1])), torch.eye(sum(h.shape), device=h.device)
    graphs = {
        ("vertex", name, "vertex"): (torch.block_diag(a * h @ h.T, b * h.T @ h) + loops).nonzero().T
        for name, a, b in (("hyperedge", 1, 0), ("node", 0, 1))
    }
    layer = package.HANConv(p.shape[0], s.width, (["vertex"], list(graphs)), s.heads, dropout=s.dropout)
    module = nn.ModuleList([layer, head := nn.Linear(s.width, p.shape[1])])

    def forward() -> tuple[Tensor, float]:
        dropped = F.dropout(x, s.input_dropout, module.training)
        return head(layer({"vertex": dropped}, graphs)["vertex"][: len(p.x)]), 0.0

    return module, forward
