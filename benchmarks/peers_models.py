"""The register of public implementations. Each peers_LIBRARY.py adds to it with `@peer`, and is found by its name."""

import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import MagicMock

import torch
from torch import Tensor, nn

# The module to train, and a call that gives its logits and its own loss.
Built = tuple[nn.Module, Callable[[], tuple[Tensor, Tensor | float]]]
Build = Callable[[Any, "Problem"], Built]
PACKAGES = {
    "dhg-bench": "dhgbench.lib_models.HNN",
    "topomodelx": "topomodelx.nn.hypergraph",
    "pyg-hyper-nn": "pyg_hyper_nn.models",
    "torch-geometric": "torch_geometric.nn",
}


class Problem(NamedTuple):
    """The data, and the name and all settings of Hedgerow's model."""

    x: Tensor
    y: Tensor
    node: Tensor
    hyperedge: Tensor
    model: str
    settings: SimpleNamespace

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of features and of classes."""
        return self.x.shape[1], int(self.y.max()) + 1

    @property
    def sizes(self) -> tuple[int, int, int, int]:
        """The numbers of features, hidden columns, classes and layers."""
        return self.shape[0], self.settings.width, self.shape[1], self.settings.layers

    def index(self) -> Tensor:
        return torch.stack([self.node, self.hyperedge])

    def looped_index(self) -> Tensor:
        """With AllSet's self-loops."""
        sizes, nodes = self.hyperedge.bincount(), torch.arange(len(self.x), device=self.x.device)
        nodes = nodes[~torch.isin(nodes, self.node[sizes[self.hyperedge] == 1])]
        return torch.cat([self.index(), torch.stack([nodes, len(sizes) + torch.arange(len(nodes)).to(nodes)])], 1)

    def incidence(self, index: Tensor) -> Tensor:
        """As a sparse matrix with a row for each node."""
        shape = len(self.x), int(index[1].max()) + 1
        return torch.sparse_coo_tensor(index, self.x.new_ones(index.shape[1]), shape).coalesce()

    def tokens(self) -> Tensor:
        """HyperGT's input: the nodes' features, then each hyperedge's mean."""
        means = self.x.new_zeros(int(self.hyperedge.max()) + 1, self.x.shape[1])
        return torch.cat(
            [self.x, means.index_reduce_(0, self.hyperedge, self.x[self.node], "mean", include_self=False)]
        )


class Contest(NamedTuple):
    """A model in a table, its changes to the paper's settings, and how each library that has it builds it."""

    model: str
    table: str
    changes: dict[str, Any]
    builds: dict[str, Build]


_CONTESTS: dict[str, Contest] = {}


def peer(
    library: str, *models: str, table: str = "comparison", note: str = "", **changes: Any
) -> Callable[[Build], Build]:
    """Marks a function `(the library's package, problem)` that builds these models, or the nearest that it has."""

    def register(build: Build) -> Build:
        for model in models:
            name = f"{model}, {note}" if note else model
            _CONTESTS.setdefault(name, Contest(model, table, changes, {})).builds[library] = build
        return build

    return register


def contests() -> dict[str, Contest]:
    for path in sorted(Path(__file__).parent.glob("peers_*.py")):
        if path.stem != "peers_worker":
            importlib.import_module(path.stem)
    return _CONTESTS


def import_library(library: str) -> Any:
    # Two of them import torch-sparse, which must be compiled, but the models timed here never call it.
    sys.modules.setdefault("torch_sparse", MagicMock())
    return importlib.import_module(PACKAGES[library])
