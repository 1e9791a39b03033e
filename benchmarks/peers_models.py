"""How each public library is called so that it builds the published model, or the nearest one that it has."""

import importlib
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import MagicMock

import torch
from torch import Tensor, nn

# The module to train, and a call that gives its logits and its own loss.
Built = tuple[nn.Module, Callable[[], tuple[Tensor, Tensor | float]]]


class Problem(NamedTuple):
    x: Tensor
    y: Tensor
    node: Tensor
    hyperedge: Tensor
    layers: int
    width: int
    heads: int
    dropout: float

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of features and of classes."""
        return self.x.shape[1], int(self.y.max()) + 1

    def index(self) -> Tensor:
        return torch.stack([self.node, self.hyperedge])

    def looped_index(self) -> Tensor:
        """With AllSet's self-loops."""
        sizes, nodes = self.hyperedge.bincount(), torch.arange(len(self.x), device=self.x.device)
        nodes = nodes[~torch.isin(nodes, self.node[sizes[self.hyperedge] == 1])]
        return torch.cat([self.index(), torch.stack([nodes, len(sizes) + torch.arange(len(nodes)).to(nodes)])], 1)

    def tokens(self) -> Tensor:
        """HyperGT's input: the nodes' features, then each hyperedge's mean."""
        means = self.x.new_zeros(int(self.hyperedge.max()) + 1, self.x.shape[1])
        return torch.cat(
            [self.x, means.index_reduce_(0, self.hyperedge, self.x[self.node], "mean", include_self=False)]
        )


def sizes(settings: dict[str, Any]) -> dict[str, Any]:
    """HyperGT's preset leaves out its one head, and AllSet's its one layer and its dropout."""
    chosen = {"layers": 1, "heads": 1, "dropout": 0.5, **settings}
    return {key: chosen[key] for key in ("layers", "width", "heads", "dropout")}


def builder(library: str, model: str) -> Callable[[Problem], Built]:
    """Imports the library, so that what follows can be measured without that."""
    # Two of them import torch-sparse, which must be compiled, but the models timed here never call it.
    sys.modules.setdefault("torch_sparse", MagicMock())
    name, build = _LIBRARIES[library]
    package = importlib.import_module(name)
    return lambda problem: build(package, model, problem)


def _dhg_bench(package: Any, model: str, p: Problem) -> Built:
    shared = {"All_num_layers": p.layers, "dropout": p.dropout}
    if model == "hypergt":
        on, off = ("use_bn", "use_gumbel", "use_residual", "use_edge_loss"), ("use_act", "use_jk")
        options = SimpleNamespace(
            **shared | dict.fromkeys(on, True) | dict.fromkeys(off, False),
            hidden_channels=p.width,
            num_heads=p.heads,
            nb_random_features=30,
            nb_gumbel_sample=10,
            rb_order=0,
            rb_trans="sigmoid",
            pe="HEPEHtEPE",
            device=p.x.device,
        )
        data = SimpleNamespace(x=p.tokens(), hyperedge_index=p.index(), num_nodes=len(p.x))
        data = package.preprocessing.hypergt_preprocessing(data, options)
        module = package.HyperGT(*p.shape, options)

        def forward() -> tuple[Tensor, Tensor]:
            logits, log_likelihoods = module(data, tau=0.25)
            return logits, -torch.stack(log_likelihoods).mean()

        return module, forward
    options = SimpleNamespace(
        **shared,
        MLP_hidden=p.width,
        MLP_num_layers=2,
        heads=p.heads,
        PMA=model == "allset-transformer",
        aggregate="add",
        normalization="ln",
        deepset_input_norm=True,
        GPR=False,
        LearnMask=False,
        decoder_hidden=p.width,
        decoder_num_layers=1,
    )
    index = p.looped_index()
    data = SimpleNamespace(x=p.x, hyperedge_index=index, norm=p.x.new_ones(index.shape[1]))
    module = package.SetGNN(*p.shape, options)
    return module, lambda: (module(data)[0], 0.0)


def _topomodelx(package: Any, model: str, p: Problem) -> Built:
    features, classes = p.shape
    if model == "allset-transformer":
        network = importlib.import_module(f"{package.__name__}.allset_transformer").AllSetTransformer
        body = network(features, p.width, p.layers, p.heads, p.dropout, mlp_dropout=0.0)
    else:
        network = importlib.import_module(f"{package.__name__}.allset").AllSet
        body = network(features, p.width, p.layers, p.dropout, 2, nn.ReLU, p.dropout, nn.LayerNorm)
    head, index = nn.Linear(p.width, classes), p.looped_index()
    incidence = torch.sparse_coo_tensor(index, p.x.new_ones(index.shape[1])).coalesce()
    return nn.ModuleList([body, head]), lambda: (head(body(p.x, incidence)[0]), 0.0)


def _pyg_hyper_nn(package: Any, model: str, p: Problem) -> Built:
    """Its AllSet fails with more hyperedges than nodes, so it is spared the self-loops."""
    (features, classes), index = p.shape, p.index()
    if model == "hypergt":
        x = p.tokens()
        module = package.HyperGT(
            features, p.width, classes, p.layers, p.heads, dropout=p.dropout, use_hepe=True, use_htepe=True
        )
    else:
        x = p.x
        module = package.AllSet(features, p.width, classes, p.layers, heads=p.heads, dropout=p.dropout)
    return module, lambda: (module(x, index), 0.0)


_LIBRARIES = {
    "dhg-bench": ("dhgbench.lib_models.HNN", _dhg_bench),
    "topomodelx": ("topomodelx.nn.hypergraph", _topomodelx),
    "pyg-hyper-nn": ("pyg_hyper_nn.models", _pyg_hyper_nn),
}
