"""How TopoModelX is called. Its models end in states, so each gets a linear head."""

import importlib
from typing import Any

from peers_models import Built, Problem, peer
from torch import nn

LIBRARY = "topomodelx"


def _class(package: Any, module: str, name: str) -> Any:
    return getattr(importlib.import_module(f"{package.__name__}.{module}"), name)


def _with_head(body: nn.Module, p: Problem, takes_incidence: bool = True) -> Built:
    head, incidence = nn.Linear(p.settings.width, p.shape[1]), [p.incidence(p.looped_index())] * takes_incidence
    return nn.ModuleList([body, head]), lambda: (head(body(p.x, *incidence)[0]), 0.0)


@peer(LIBRARY, "allset-transformer", table="families")
def allset_transformer(package: Any, p: Problem) -> Built:
    s, network = p.settings, _class(package, "allset_transformer", "AllSetTransformer")
    return _with_head(network(p.shape[0], s.width, s.layers, s.heads, s.dropout, mlp_dropout=0.0), p)


@peer(LIBRARY, "alldeepsets", table="families")
def alldeepsets(package: Any, p: Problem) -> Built:
    s, network = p.settings, _class(package, "allset", "AllSet")
    return _with_head(network(p.shape[0], s.width, s.layers, s.dropout, 2, nn.ReLU, s.dropout, nn.LayerNorm), p)


@peer(LIBRARY, "hnhn")
def hnhn(package: Any, p: Problem) -> Built:
    """Given the incidences in each call, it would normalise them again."""
    s, network = p.settings, _class(package, "hnhn", "HNHN")
    body = network(p.shape[0], s.width, p.incidence(p.looped_index()).cpu(), s.layers, s.dropout)
    return _with_head(body, p, takes_incidence=False)


@peer(LIBRARY, "unigcnii")
def unigcnii(package: Any, p: Problem) -> Built:
    s, network = p.settings, _class(package, "unigcnii", "UniGCNII")
    return _with_head(network(p.shape[0], s.width, s.layers, s.restart, s.strength, s.input_dropout, s.dropout), p)
