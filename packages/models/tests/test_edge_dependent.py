"""CoNHD, WHATsNet, HST, HAT and HNN against their equations, written a segment at a time or with dense matrices."""

import attrs
import numpy as np
import pytest
import torch
import torch.nn.functional as F

import hedgerow
from hedgerow.testing import check_model

NAMES = ["conhd", "whatsnet", "hst", "hat", "hnn"]
EACH_MODEL = pytest.mark.parametrize("name", NAMES)
# A singleton, an empty hyperedge, a repeated member and twins. Node 7 is isolated.
MEMBERS = [[0], [0, 1, 2], [], [2, 3, 3], [4, 5], [5, 4], [0, 2, 4, 6, 1]]
HYPEREDGE, NODE = torch.tensor([(e, v) for e, nodes in enumerate(MEMBERS) for v in nodes]).T
COUNTS = {"node": 8, "hyperedge": len(MEMBERS), "incidence": len(NODE)}
WIDTH, HEADS = 8, 2


def small_sizes(name):
    heads = {"heads": HEADS} if name in NAMES[:3] else {}
    return {"width": WIDTH, **heads, **({} if name == "conhd" else {"inner_width": 6})}


def hypergraph(node_features):
    return hedgerow.Hypergraph(
        HYPEREDGE.numpy(),
        NODE.numpy(),
        nodes=hedgerow.Table(COUNTS["node"], features=node_features),
        hyperedges=hedgerow.Table(COUNTS["hyperedge"]),
    )


def case(name, level="incidence", *, with_positions=False, **settings):
    """A two-layer model with random weights, its states, its node features and its incidence features."""
    features = {"node": torch.randn(COUNTS["node"], 5, dtype=torch.float64)}
    if with_positions:
        features["incidence"] = torch.rand(COUNTS["incidence"], 4, dtype=torch.float64)
    schema = hedgerow.Schema(features={at: x.shape[1] for at, x in features.items()}, level=level, counts=COUNTS)
    model_class = hedgerow.find("models", name)
    model = model_class(schema, model_class.Settings(layers=2, **small_sizes(name), **settings)).double().eval()
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.25)
    batch = attrs.evolve(hedgerow.Batch.of(hypergraph(None), model.virtual), features=features)
    return model, model(batch), features["node"], features.get("incidence")


def assert_same(model, ours, theirs):
    """In value, and in the gradient of every weight."""
    ours, theirs = torch.cat(ours), torch.cat(theirs)
    torch.testing.assert_close(ours, theirs, rtol=1e-9, atol=1e-9)
    cotangent, weights = torch.randn_like(ours), list(model.parameters())
    gradients = (torch.autograd.grad(out, weights, cotangent) for out in (ours, theirs))
    torch.testing.assert_close(*gradients, rtol=1e-7, atol=1e-7)


def mab(block, queries, rows):
    q, k, v = block.query(queries), block.key(rows), block.value(rows)
    heads = zip(*(x.chunk(HEADS, 1) for x in (q, k, v)), strict=True)
    o = q + torch.cat([(q @ k.T / WIDTH**0.5).softmax(1) @ v for q, k, v in heads], 1)
    return o + block.output(o).relu()


def isab(block, rows):
    return mab(block.retrieve, rows, mab(block.summarise, block.points, rows))


def unp(block, rows):
    """F₂(z ‖ mean F₁(z)), where F₁'s second Lin is the identity, because DeepSets merges it into F₂'s first."""
    beside = torch.cat([rows, block.phi[0](rows).relu().mean(0).expand_as(rows)], 1)
    weight = torch.cat([block.from_own.weight, block.from_pooled.weight], 1)
    return block.rho[-1](F.linear(beside, weight, block.from_pooled.bias).relu())


@pytest.mark.parametrize("form", ["gradient-descent", "admm"])
@pytest.mark.parametrize(("exchanger", "block"), [("isab", isab), ("deepsets", unp)])
def test_conhd_follows_its_equations(exchanger, block, form):
    model, states, x, p = case("conhd", with_positions=True, exchanger=exchanger, form=form, fine_tune=True)

    def diffuse(side, index, z):
        z, out = z + model.position[side](p), torch.zeros_like(z)
        for inside in index == index.unique()[:, None]:
            out[inside] = block(model.second_block[side], block(model.first_block[side], z[inside]))
        return out

    first = h = a = b = model.encode(x + model.offsets).relu()[NODE]
    for _ in range(2):
        if form == "admm":
            a, b = diffuse("hyperedge", HYPEREDGE, 2 * h - a) + a - h, diffuse("node", NODE, 2 * h - b) + b - h
            h = model.update(torch.cat([a, b, first], 1))
        else:
            h = model.update(torch.cat([h, diffuse("hyperedge", HYPEREDGE, h), diffuse("node", NODE, h), first], 1))
    assert_same(model, [states.incidence], [h])


@pytest.mark.parametrize("name", ["whatsnet", "hst"])
def test_whatsnet_and_hst_follow_their_equations(name):
    model, states, x, p = case(name, with_positions=name == "whatsnet")

    def half_layer(k, rows, index, previous):
        half = model.half_layers[k]
        rows = rows + half.position(p) if name == "whatsnet" else rows
        queries = previous[:, None] if name == "whatsnet" else [model.seeds[k]] * len(previous)
        sets = (isab(half.second, isab(half.first, rows[index == s])) for s in range(len(previous)))
        return half.output(torch.cat([mab(half.pool, q, members) for q, members in zip(queries, sets, strict=True)]))

    y = x.new_zeros(COUNTS["hyperedge"], WIDTH)
    for k in (0, 2):
        y = half_layer(k, x[NODE], HYPEREDGE, y)
        x = half_layer(k + 1, y[HYPEREDGE], NODE, x)
    assert_same(model, [states.node, states.hyperedge], [x, y])


def test_hat_follows_its_equations():
    model, states, x, _ = case("hat", key_width=3)

    def attend(block, queries, rows, index):
        sets = (rows[index == s] for s in range(len(queries)))
        pooled = [
            (F.leaky_relu(block.key(members) @ q, 0.01) / 3**0.5).softmax(0) @ block.value(members)
            for q, members in zip(block.query(queries), sets, strict=True)
        ]
        return torch.stack(pooled).relu()

    y = x.new_zeros(COUNTS["hyperedge"], WIDTH)
    for k in range(2):
        x = model.encode[k](x)
        y = attend(model.to_hyperedges[k], y, x[NODE], HYPEREDGE)
        x = attend(model.to_nodes[k], x, y[HYPEREDGE], NODE)
    assert_same(model, [states.node, states.hyperedge], [x, y])


def test_hnn_follows_its_equations():
    model, states, x, _ = case("hnn")
    at_node, at_hyperedge = F.one_hot(NODE, COUNTS["node"]).double(), F.one_hot(HYPEREDGE).double()
    h = at_node.T @ at_hyperedge
    d_v, d_e = ((1 / h.sum(axis).clamp(min=1)).diag() for axis in (1, 0))  # both inverted
    p, p_e = h @ d_e @ h.T @ d_v, h.T @ d_v @ h @ d_e

    y = h.T @ d_v @ x
    for layer in model.layers:
        y_in_r, w, w_prime, y_in_y = layer.from_y.chunk(4)
        pairs = F.linear(torch.cat([x[NODE], y[HYPEREDGE]], 1), torch.cat([layer.from_x, y_in_r], 1), layer.biases[0])
        r = d_e @ at_hyperedge.T @ (d_v.diag()[NODE, None] * pairs)
        x = (d_v @ h @ (p_e @ d_e @ r + y @ w.T)).relu()
        t = d_v @ h @ d_e @ y @ w_prime.T
        weight = torch.cat([layer.from_new_x, y_in_y], 1)
        pairs = F.linear(torch.cat([x[NODE], y[HYPEREDGE]], 1), weight, layer.biases[1])
        y = (d_e @ at_hyperedge.T @ ((p @ d_v @ t)[NODE] + pairs)).relu()
    assert_same(model, [states.node, states.hyperedge], [x, y])


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {"layers": 2, "fine_tune": True}) for name in NAMES),
        ("conhd", {"layers": 3, "form": "admm"}),
        ("conhd", {"exchanger": "deepsets"}),
    ],
    ids=str,
)
def test_keeps_the_model_contract(name, settings):
    check_model(hedgerow.find("models", name), **small_sizes(name), **settings)


@EACH_MODEL
def test_an_isolated_node_is_labelled_from_its_own_features(name):
    outputs = []
    for value in (0, 1):
        data = hypergraph(np.full((COUNTS["node"], 3), value, np.float32))
        torch.manual_seed(0)
        model = hedgerow.find("models", name)(hedgerow.Schema.of(data, "node")).eval()
        outputs.append(model(hedgerow.Batch.of(data, model.virtual)).node[7])
    assert not torch.allclose(*outputs, atol=1e-4)


@EACH_MODEL
@pytest.mark.parametrize("preset", ["paper", "default"])
def test_only_the_paper_preset_ties_a_model_to_its_hypergraph(name, preset):
    random = np.random.default_rng(0)
    node, hyperedge = random.integers(40, size=300), np.arange(100).repeat(3)
    data = hedgerow.Hypergraph(
        hyperedge,
        node,
        nodes=hedgerow.Table(40, features=np.eye(2)[np.arange(40) % 2]),
        incidences=hedgerow.Table(300, labels=node % 2),
    )
    model = hedgerow.train(data, model=name, preset=preset, epochs=2, **small_sizes(name)).network.model
    assert model.tied == (preset == "paper")
    assert not model.tied or model.offsets.any()
