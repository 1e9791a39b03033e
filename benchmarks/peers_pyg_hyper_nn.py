"""How pyg-hyper-nn is called.

Left out: its LEGCN, which needs torch-sparse, and its PhenomNN, CEGCN and CEGAT, which rebuild their graphs in every
step and are slower than DHG-Bench's.
"""

from typing import Any

from peers_models import Built, Problem, peer
from torch import Tensor, nn

LIBRARY = "pyg-hyper-nn"


def _built(module: nn.Module, x: Tensor, index: Tensor) -> Built:
    return module, lambda: (module(x, index), 0.0)


@peer(LIBRARY, "allset-transformer", table="families")
def allset(package: Any, p: Problem) -> Built:
    """It fails with more hyperedges than nodes, so it is spared the self-loops."""
    return _built(package.AllSet(*p.sizes, heads=p.settings.heads, dropout=p.settings.dropout), p.x, p.index())


@peer(LIBRARY, "hypergt", table="families", note="no noise or structure loss", noise_samples=0, structure_weight=0)
def hypergt(package: Any, p: Problem) -> Built:
    module = package.HyperGT(*p.sizes, p.settings.heads, dropout=p.settings.dropout, use_hepe=True, use_htepe=True)
    return _built(module, p.tokens(), p.index())


@peer(LIBRARY, "hgnn", "hcha", "hnhn")
def with_self_loops(package: Any, p: Problem) -> Built:
    return _built(getattr(package, p.model.upper())(*p.sizes, dropout=p.settings.dropout), p.x, p.looped_index())


@peer(LIBRARY, "unigcnii")
def unigcnii(package: Any, p: Problem) -> Built:
    s = p.settings
    return _built(package.UniGCNII(*p.sizes, s.restart, s.strength, s.dropout, s.input_dropout), p.x, p.looped_index())


@peer(LIBRARY, "ed-hnn")
def ed_hnn(package: Any, p: Problem) -> Built:
    s = p.settings
    depths = s.phi_depth, s.rho_depth, s.psi_depth, s.classifier_depth
    module = package.EquivSetGNN(*p.sizes, *depths, s.restart, s.pooling, s.dropout, normalization="ln")
    return _built(module, p.x, p.looped_index())


@peer(LIBRARY, "hypergcn")
def hypergcn(package: Any, p: Problem) -> Built:
    return _built(package.HyperGCN(*p.sizes, p.settings.dropout), p.x, p.index())


@peer(LIBRARY, "hypernd")
def hypernd(package: Any, p: Problem) -> Built:
    s = p.settings
    diffusion = s.power, s.tolerance, s.iterations, s.restart, s.pooling
    return _built(package.HyperND(*p.sizes[:3], s.layers + 1, *diffusion, s.dropout, "ln"), p.x, p.looped_index())
