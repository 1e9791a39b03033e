"""The comparison models against their authors' outputs, or against their equations on dense matrices."""

import itertools

import attrs
import numpy as np
import pytest
import torch
import torch.nn.functional as F

import hedgerow
from hedgerow.testing import check_model

RENAMED = {
    "hgnn": {r"layer1\.weight": "model.convolutions.first.weight", r"layer1\.bias": "model.convolutions.biases.0"}
    | {"layer2": "head"},
    "hnhn": {r"layer1\.node_to_hyperedge": "model.first", r"layer1\.hyperedge_to_node": "model.between.0.0"}
    | {r"layer2\.node_to_hyperedge": "model.between.0.3", r"layer2\.hyperedge_to_node": "head"},
    "unigcnii": {"input": "model.first", "layer1": "model.linears.0", "layer2": "model.linears.1"},
    "ed-hnn": {"input_norm": "0", "lin1": "1", "norm1": "3", "lin2": "5", "input": "model.first"}
    | {"^(phi|rho|psi)": r"model.\1"},
}
# With singletons, twins, a repeated member, an empty hyperedge and the isolated node 8.
MEMBERS = [[0], [0, 1], [1, 0], [2, 3, 3], [], [0, 1, 2, 3, 4], [4, 5, 6, 7], [5, 6, 7], [2, 7]]
NODES = 9
HYPEREDGE, NODE = np.array([(e, v) for e, members in enumerate(MEMBERS) for v in members]).T
IDENTITY = torch.eye(NODES).double()
H = torch.stack([IDENTITY[members].sum(0) for members in MEMBERS if members], 1)
LOOPED = torch.cat([H, IDENTITY[:, 1:]], 1)


def build(name, schema, outputs=3, **settings):
    model_class = hedgerow.find("models", name)
    return hedgerow.Network(model_class(schema, model_class.Settings(**settings)), schema, outputs).double().eval()


def batch_for(network, x):
    data = hedgerow.Hypergraph(HYPEREDGE, NODE, nodes=hedgerow.Table(NODES))
    return attrs.evolve(hedgerow.Batch.of(data, network.model.virtual), features={"node": x})


def check(name, equations, x=None, level="node", **settings):
    """Outputs and the gradients of all weights, where `equations(x, model)` gives the rows that the head reads."""
    x = torch.randn(NODES, 5).double() if x is None else x
    network = build(name, hedgerow.Schema(features={"node": 5}, level=level), width=6, **settings)
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    batch, weights = batch_for(network, x), list(network.parameters())
    with torch.inference_mode():  # what is cached now must serve a backward pass later
        network(batch)
    ours, dense = network(batch)[0], network.head(equations(x, network.model))
    gradients = (torch.autograd.grad(out.sin().sum(), weights, materialize_grads=True) for out in (ours, dense))
    torch.testing.assert_close(ours, dense, rtol=1e-9, atol=1e-9)
    torch.testing.assert_close(*gradients, rtol=1e-9, atol=1e-9)


def normalised(a):
    return a / torch.outer(a.sum(1), a.sum(1)).sqrt()


def three_convolutions(a, x, model, activation=F.relu):
    weights = model.convolutions
    x = activation(a @ weights.first(x) + weights.biases[0])
    return a @ activation(a @ weights.later[0](x) + weights.biases[1])


def attended(edges, x, attention):
    heads = []
    for z, source, target in zip(x.chunk(len(attention.source), 1), attention.source, attention.target, strict=True):
        scores = F.leaky_relu((z @ target)[:, None] + z @ source, 0.2)
        heads.append(scores.masked_fill(~edges, -torch.inf).softmax(1) @ z)
    return torch.cat(heads, 1)


@pytest.mark.parametrize("name", RENAMED)
def test_reproduces_the_authors_outputs(golden, name):
    case = golden(name)
    keys = "width", "layers", "phi_depth", "rho_depth", "psi_depth", "classifier_depth", "classifier_width"
    settings = {key: case.config[key] for key in keys if key in case.config}
    settings |= {"restart": case.config["alpha"]} if name == "ed-hnn" else {}
    network = build(name, case.schema("node"), case.config["classes"], **settings)
    network.load_state_dict(case.renamed(RENAMED[name]))
    logits, _ = network(case.batch(network.model.virtual))
    (gradient,) = torch.autograd.grad(logits, case.inputs["node_features"], case.inputs["cotangent"])
    torch.testing.assert_close(logits, case.expected["logits"], rtol=0, atol=1e-9)
    torch.testing.assert_close(gradient, case.expected["grad_node_features"], rtol=0, atol=1e-9)


def test_hcha():
    a = (LOOPED / LOOPED.sum(1, keepdim=True)) @ (LOOPED / LOOPED.sum(0)).T
    check("hcha", lambda x, model: three_convolutions(a, x, model, F.elu), layers=3)


@pytest.mark.parametrize(
    "settings",
    [
        {"phi_depth": 0, "rho_depth": 0, "psi_depth": 1, "restart": 0.0},
        {"rho_depth": 1, "psi_depth": 0, "pooling": "sum"},
        {"rho_depth": 3, "norm": False, "pooling": "sum"},
    ],
    ids=str,
)
def test_ed_hnn_in_the_forms_that_its_golden_file_lacks(settings):
    def equations(x, model):
        is_mean, alpha = model.settings.pooling == "mean", model.settings.restart
        x = initial = model.first(x).relu()
        for _ in range(2):
            y = LOOPED.T @ model.phi(x) / (LOOPED.sum(0)[:, None] if is_mean else 1)
            pairs = torch.stack(torch.broadcast_tensors(x[:, None], y), 2)
            messages = model.rho(pairs.flatten(2)) if model.rho else pairs[:, :, 1]
            m = (LOOPED[..., None] * messages).sum(1) / (LOOPED.sum(1)[:, None] if is_mean else 1)
            x = model.psi((1 - alpha) * m + alpha * initial).relu()
        return x

    check("ed-hnn", equations, layers=2, **settings)


@pytest.mark.parametrize("form", ["simple", "general"])
def test_phenomnn(form):
    a_c, a_s = normalised(H @ H.T + IDENTITY), normalised(H / H.sum(0) @ H.T + IDENTITY)
    d_c, d_s = a_c.sum(1).diag(), a_s.sum(1).diag()

    def equations(x, model):
        y = start = model.first(x).relu()
        for _ in range(4):
            clique, star = a_c @ y, a_s @ y
            if form == "general":
                g0, g1 = model.compatibilities
                clique = a_c @ y @ (g0 + g0.T) - d_c @ y @ g0 @ g0.T
                star = (d_s - a_s) @ y + a_s @ y @ (g1 + g1.T) - d_s @ y @ g1 @ g1.T
            y = 0.7 * y + 0.3 * (2 * d_c + 5 * d_s + IDENTITY).inverse() @ (start + 2 * clique + 5 * star)
        return y.relu()

    check("phenomnn", equations, form=form, layers=4, clique_weight=2, star_weight=5, step_size=0.3)


@pytest.mark.parametrize("rows", [range(9), [0, 0, 1, 2, 2, 3, 3, 3, 0], [0] * 9], ids=["distinct", "ties", "alike"])
def test_hypergcn_takes_the_mean_over_the_ways_to_break_ties(rows):
    def equations(x, model):
        positions, a = [float(row @ model.direction[0]) for row in x], IDENTITY.clone()
        for members in (members for members in MEMBERS if len(members) > 1):
            orders = list(itertools.permutations(members))
            for order in orders:
                low, *mediators, high = sorted(order, key=positions.__getitem__)
                for u, v in [(low, high), *itertools.product((low, high), mediators)]:
                    a[u, v] += 1 / (2 * len(members) - 3) / len(orders)
                    a[v, u] += 1 / (2 * len(members) - 3) / len(orders)
        return three_convolutions(normalised(a), x, model)

    check("hypergcn", equations, torch.randn(NODES, 5).double()[list(rows)], layers=3)


@pytest.mark.parametrize("level", ["node", "hyperedge"])
def test_cegcn(level):
    def equations(x, model):
        x = three_convolutions(normalised(H @ H.T - H.sum(1).diag() + IDENTITY), x, model)
        return x if level == "node" else torch.stack([x[members].sum(0) / max(len(members), 1) for members in MEMBERS])

    check("cegcn", equations, level=level, layers=3)


def test_legcn():
    node = torch.tensor([*NODE, *range(1, NODES)])
    hyperedge = torch.tensor([*HYPEREDGE, *range(-1, -NODES, -1)])
    a = normalised((node[:, None] == node).double() + (hyperedge[:, None] == hyperedge) - torch.eye(len(node)))
    means = IDENTITY[node].T / LOOPED.sum(1, keepdim=True)
    check("legcn", lambda x, model: means @ three_convolutions(a, x[node], model), layers=3)


@pytest.mark.parametrize(("power", "pooling"), [(1, "mean"), (2, "sum")])
def test_hypernd(power, pooling):
    sizes, degrees = LOOPED.sum(0)[:, None], LOOPED.sum(1)[:, None]
    into_hyperedges, into_nodes = (LOOPED.T / sizes, LOOPED / degrees) if pooling == "mean" else (LOOPED.T, LOOPED)

    def mu(f):
        return (into_hyperedges @ (f / degrees.sqrt()) ** power / sizes) ** (1 / power)

    def equations(x, model):
        f = start = x / (2 * mu(x).norm())
        for _ in range(100):
            g = 0.7 * into_nodes @ mu(f) / degrees.sqrt() + 0.3 * start
            before, f = f, g / (2 * mu(g).norm())
            if (f - before).norm() / f.norm() < 1e-4:
                break
        return model.hidden(model.first(f))

    check("hypernd", equations, torch.rand(NODES, 5).double(), power=power, pooling=pooling, restart=0.3)


def test_cegat():
    def equations(x, model):
        edges, weights, (first, second, last) = H @ H.T + IDENTITY > 0, model.convolutions, model.attentions
        x = F.relu(attended(edges, weights.first(x), first) + weights.biases[0])
        return attended(edges, F.relu(attended(edges, weights.later[0](x), second) + weights.biases[1]), last)

    check("cegat", equations, layers=3, heads=2)


def test_han_equals_attention_over_all_nodes_and_hyperedges():
    h = torch.stack([IDENTITY[members].sum(0) for members in MEMBERS], 1)
    loops = torch.eye(sum(h.shape))
    graphs = [torch.block_diag(a * h @ h.T, b * h.T @ h) + loops > 0 for a, b in ((1, 0), (0, 1))]

    def equations(x, model):
        x = F.pad(x, (0, 0, 0, len(MEMBERS)))
        for layer in model.layers:
            parts = zip(graphs, layer.weights, layer.attentions, layer.biases, strict=True)
            z = [F.elu(attended(edges, x @ w.T, attention) + b) for edges, w, attention, b in parts]
            shares = torch.stack([layer.score(rows).mean() for rows in z]).softmax(0)
            x = shares[0] * z[0] + shares[1] * z[1]
        return x[:NODES]

    check("han", equations, layers=2, heads=3)


def test_unigcnii_decays_its_layers_as_adam_would():
    network = build("unigcnii", hedgerow.Schema(features={"node": 5}, level="node"), layer_decay=0.3).train()
    network(batch_for(network, torch.randn(NODES, 5).double()))[1].backward()
    for name, weight in network.named_parameters():
        assert torch.allclose(weight.grad, 0.3 * weight) if "linears" in name else weight.grad is None


@pytest.mark.parametrize("name", ["hypergcn", "hypernd"])
def test_what_is_cached_follows_the_features(name):
    network, x = build(name, hedgerow.Schema(features={"node": 5}, level="node")), torch.randn(NODES, 5).double()
    batch = batch_for(network, x)
    network(batch)
    for changed in (x.copy_(torch.randn_like(x)), torch.randn_like(x), torch.zeros_like(x)):
        again = network(attrs.evolve(batch, features={"node": changed}))[0]
        torch.testing.assert_close(again, network(batch_for(network, changed))[0])


@pytest.mark.parametrize("name", ["cegat", "han"])
def test_refuses_too_many_pairs(name):
    with pytest.raises(hedgerow.HedgerowError, match=r"The data has \d+ of them, and max_pairs is 50"):
        check_model(hedgerow.find("models", name), max_pairs=50)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [("phenomnn", {"step_size": 1.5}, "step_size must be from 0 to 1"), ("han", {"width": 12}, "multiple of")],
)
def test_refuses_bad_settings(name, settings, message):
    with pytest.raises(hedgerow.HedgerowError, match=message):
        check_model(hedgerow.find("models", name), **settings)
