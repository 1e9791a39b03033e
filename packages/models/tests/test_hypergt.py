import pytest
import torch
import torch.nn.functional as F

import hedgerow
from hedgerow_models import HyperGT, HyperGTSettings

RENAMED = {
    r"^input\.": "model.encode.",
    "^input_norm": "model.input_norm",
    r"^(\w+)_pe": r"model.positions.\1",
    r"^layer(\d)\.norm": lambda layer: f"model.norms.{int(layer[1]) - 1}",
    r"^layer(\d)": lambda layer: f"model.mixers.{int(layer[1]) - 1}",
}


def test_reproduces_the_authors_outputs_and_structure_loss(golden):
    case = golden("hypergt")
    sizes = {key: case.config[key] for key in ("width", "heads", "layers", "random_features")}
    model = HyperGT(case.schema("node"), HyperGTSettings(**sizes, temperature=case.config["tau"]))
    network = hedgerow.Network(model, case.schema("node"), case.config["classes"]).double().eval()
    network.load_state_dict({key: x.t() if "positions" in key else x for key, x in case.renamed(RENAMED).items()})
    logits, loss = network(case.batch(model.virtual))
    x = case.inputs["node_features"]
    ours = {
        "logits": logits,
        "grad_node_features": torch.autograd.grad(logits, x, case.inputs["cotangent"], retain_graph=True)[0],
        "structure_loss": loss,
        "structure_loss_grad_node_features": torch.autograd.grad(loss, x)[0],
    }
    torch.testing.assert_close(ours, case.expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("structure_loss", ["code", "slides"])
@pytest.mark.parametrize("attention", ["softmax", "random-features"])
def test_equals_the_equations_on_dense_matrices(attention, structure_loss):
    """With an isolated node, an empty hyperedge and a repeated member, which the golden file lacks in part."""
    n, m, d, heads, tau = 5, 4, 6, 2, 0.5
    x = torch.randn(n, 3)
    data = hedgerow.Hypergraph(
        [0, 0, 0, 1, 1, 3, 3], [0, 1, 2, 2, 3, 1, 1], nodes=hedgerow.Table(n, features=x.numpy())
    )
    settings = HyperGTSettings(
        layers=1,
        width=d,
        heads=heads,
        temperature=tau,
        attention=attention,
        structure_loss=structure_loss,
        structure_weight=0.7,
    )
    model = HyperGT(hedgerow.Schema.of(data, "node"), settings).eval()
    batch = hedgerow.Batch.of(data)
    h = torch.zeros(n, m).index_put_((batch.by_node.index, batch.by_hyperedge.index), torch.ones(7), accumulate=True)

    pe, layer = model.positions, model.mixers[0]
    z = model.encode(torch.cat([x, h.T @ x / h.sum(0).clamp(min=1)[:, None]]))
    z = z + torch.cat([h @ pe["node"].weight + pe["node"].bias, h.T @ pe["hyperedge"].weight + pe["hyperedge"].bias])
    z = F.elu(model.input_norm(z))
    q, k, v = (linear(z).view(-1, heads, d).transpose(0, 1) for linear in (layer.query, layer.key, layer.value))
    q, k = (y / (tau**0.5 * d**0.25) for y in (q, k))
    if attention == "softmax":
        a = (q @ k.mT).softmax(-1)
    else:
        phi_q, phi_k = (
            (y @ layer.projection.T - y.square().sum(-1, True) / 2 - (y @ layer.projection.T).amax(dims, True)).exp()
            for y, dims in ((q, 2), (k, (1, 2)))
        )
        a = F.normalize((phi_q + 1e-6) @ (phi_k + 1e-6).mT, p=1, dim=-1, eps=0)
    z = model.norms[0](z + layer.output((a @ v).transpose(0, 1).flatten(1)))

    targets = torch.zeros(n + m, n + m)
    targets[n:, :n] = h.T
    targets, divisor = (targets + torch.eye(n + m), 7 + n + m) if structure_loss == "code" else (targets + targets.T, 9)
    loss = -0.7 * (F.normalize(targets, p=1) * a.log()).mean(0).sum() / divisor

    states = model(batch)
    torch.testing.assert_close((states.node, states.hyperedge, states.loss), (z[:n], z[n:], loss))


@pytest.mark.parametrize(
    ("settings", "is_random"),
    [
        ({"redraw": False, "noise_samples": 0}, False),
        ({"redraw": True, "noise_samples": 0}, True),
        ({"redraw": False}, True),
        ({"attention": "softmax"}, True),
    ],
    ids=str,
)
def test_each_training_step_has_fresh_noise_and_evaluation_has_none(golden, settings, is_random):
    case = golden("hypergt")
    model = HyperGT(case.schema("node"), HyperGTSettings(width=8, dropout=0.0, **settings)).double()
    batch = case.batch(model.virtual)
    before = model.eval()(batch).node
    assert torch.equal(model.train()(batch).node, model(batch).node) != is_random
    assert torch.equal(model.eval()(batch).node, before)


def test_encodings_refuse_another_hypergraph(golden):
    schema = golden("hypergt").schema("node")
    other = hedgerow.Batch.of(hedgerow.Hypergraph([0, 0], [0, 1], nodes=hedgerow.Table(2, features=torch.ones(2, 5))))
    with pytest.raises(hedgerow.HedgerowError, match="encodings for 7 hyperedges"):
        HyperGT(schema)(other)
    assert len(HyperGT(schema, HyperGTSettings(encodings="none"))(other).node) == 2


@pytest.mark.parametrize("settings", [{"structure_weight": -1}, {"structure_weight": 1, "exchanger": "deepsets"}])
def test_refuses_a_structure_weight_that_cannot_apply(settings):
    with pytest.raises(hedgerow.HedgerowError, match="structure_weight"):
        HyperGTSettings(**settings)
