"""How DHG-Bench is called."""

from types import SimpleNamespace
from typing import Any

import torch
from peers_models import Built, Problem, peer
from torch import Tensor

LIBRARY = "dhg-bench"


def _options(p: Problem, **own: Any) -> SimpleNamespace:
    s = p.settings
    shared = {"All_num_layers": s.layers, "MLP_hidden": s.width, "decoder_hidden": s.width, "dropout": s.dropout}
    return SimpleNamespace(**{**shared, "normalization": "ln", "activation": "relu", "device": p.x.device, **own})


def _built(model_class: Any, p: Problem, options: SimpleNamespace, prepare: Any = None, **more: Any) -> Built:
    data = SimpleNamespace(x=p.x, hyperedge_index=p.looped_index(), **more)
    data = prepare(data, options) if prepare else data
    module = model_class(*p.shape, options)
    return module, lambda: (module(data)[0], 0.0)


@peer(LIBRARY, "allset-transformer", "alldeepsets", table="families")
def allset(package: Any, p: Problem) -> Built:
    options = _options(
        p,
        MLP_num_layers=2,
        heads=p.settings.heads,
        PMA=p.model == "allset-transformer",
        aggregate="add",
        deepset_input_norm=True,
        GPR=False,
        LearnMask=False,
        decoder_num_layers=1,
    )
    return _built(package.SetGNN, p, options, norm=p.x.new_ones(p.looped_index().shape[1]))


@peer(LIBRARY, "hypergt", table="families")
def hypergt(package: Any, p: Problem) -> Built:
    on, off = ("use_bn", "use_gumbel", "use_residual", "use_edge_loss"), ("use_act", "use_jk")
    options = _options(
        p,
        **dict.fromkeys(on, True) | dict.fromkeys(off, False),
        hidden_channels=p.settings.width,
        num_heads=p.settings.heads,
        nb_random_features=30,
        nb_gumbel_sample=10,
        rb_order=0,
        rb_trans="sigmoid",
        pe="HEPEHtEPE",
    )
    data = SimpleNamespace(x=p.tokens(), hyperedge_index=p.index(), num_nodes=len(p.x))
    data = package.preprocessing.hypergt_preprocessing(data, options)
    module = package.HyperGT(*p.shape, options)

    def forward() -> tuple[Tensor, Tensor]:
        logits, log_likelihoods = module(data, tau=0.25)
        return logits, -torch.stack(log_likelihoods).mean()

    return module, forward


@peer(LIBRARY, "hgnn", "hcha")
def hgnn(package: Any, p: Problem) -> Built:
    return _built(package.HCHA, p, _options(p, HCHA_symdegnorm=p.model == "hgnn"))


@peer(LIBRARY, "hnhn")
def hnhn(package: Any, p: Problem) -> Built:
    s = p.settings
    options = _options(p, HNHN_alpha=s.size_power, HNHN_beta=s.degree_power, HNHN_nonlinear_inbetween=True)
    return _built(package.HNHN, p, options, package.preprocessing.generate_HNHN_norm)


@peer(LIBRARY, "unigcnii")
def unigcnii(package: Any, p: Problem) -> Built:
    s = p.settings
    own = {"input_drop": s.input_dropout, "restart_alpha": s.restart, "lamda": s.strength}
    return _built(package.UniGCNII, p, _options(p, **own, reduce="mean", use_norm=False))


@peer(LIBRARY, "ed-hnn")
def ed_hnn(package: Any, p: Problem) -> Built:
    s = p.settings
    options = _options(
        p,
        MLP_num_layers=s.phi_depth,
        MLP2_num_layers=s.rho_depth,
        MLP3_num_layers=s.psi_depth,
        decoder_num_layer=s.classifier_depth,
        decoder_hidden=s.classifier_width,
        alpha=s.restart,
        aggregate=s.pooling,
        edconv_type="EquivSet",
        AllSet_input_norm=True,
    )
    return _built(package.EquivSetGNN, p, options)


@peer(LIBRARY, "phenomnn")
def phenomnn(package: Any, p: Problem) -> Built:
    s = p.settings
    own = {"lam0": s.clique_weight, "lam1": s.star_weight, "alpha": s.step_size, "prop_step": s.layers}
    options = _options(p, **own, method="PhenomNNS", encoder_num_layers=1, decoder_num_layers=1)
    return _built(package.PhenomNNS, p, options, package.preprocessing.phenomNN_preprocessing)


@peer(LIBRARY, "hypergcn")
def hypergcn(package: Any, p: Problem) -> Built:
    from torch_geometric.data import Data

    module = package.HyperGCN(*p.shape, _options(p, HyperGCN_fast=True, HyperGCN_mediators=True))
    data = Data(x=p.x, hyperedge_index=p.index())
    return module, lambda: (module(data)[0], 0.0)


@peer(LIBRARY, "hypernd")
def hypernd(package: Any, p: Problem) -> Built:
    s = p.settings
    own = {"HyperND_ord": s.power, "HyperND_tol": s.tolerance, "HyperND_steps": s.iterations}
    options = _options(p, **own, MLP_num_layers=s.layers + 1, aggregate=s.pooling, restart_alpha=s.restart)
    return _built(package.HyperND, p, options)


@peer(LIBRARY, "legcn")
def legcn(package: Any, p: Problem) -> Built:
    """It is given the whole line expansion, where its own preprocessing would lose nearly all of it."""
    node, hyperedge = p.looped_index()
    pairs = ((node[:, None] == node) | (hyperedge[:, None] == hyperedge)).nonzero().T
    return _built(package.LEGCN, p, _options(p), le_adj=pairs)


@peer(LIBRARY, "cegcn", "cegat")
def clique_expansion(package: Any, p: Problem) -> Built:
    heads = getattr(p.settings, "heads", 1)
    options = _options(p, MLP_hidden=p.settings.width // heads, heads=heads, concat=True, use_bn=False)
    return _built(getattr(package, p.model.upper()), p, options, package.preprocessing.cegnn_preprocessing)
