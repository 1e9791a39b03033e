import attrs
import pytest
import torch
from scipy.sparse import csr_array

import hedgerow
from hedgerow_models import AllDeepSets, AllSetSettings, AllSetTransformer

MODELS = {"alldeepsets": AllDeepSets, "allsettransformer": AllSetTransformer}
EACH_MODEL = pytest.mark.parametrize("name", MODELS)
RENAMED = {
    r"layer(\d)\.node_to_hyperedge": lambda layer: f"model.half_layers.{2 * int(layer[1]) - 2}",
    r"layer(\d)\.hyperedge_to_node": lambda layer: f"model.half_layers.{2 * int(layer[1]) - 1}",
    r"feed_forward\.lin1": "feed_forward.0",
    r"feed_forward\.lin2": "feed_forward.2",
    r"er\.input_norm": "er.0.norm",
    r"er\.lin1": "er.0.linear",
    r"er\.norm1": "er.2",
    r"er\.lin2": "er.4",
}


def build(name, case, **settings):
    return MODELS[name](case.schema("node"), AllSetSettings(width=12, heads=3, **settings)).double()


@EACH_MODEL
def test_reproduces_the_authors_outputs(golden, name):
    case = golden(name)
    settings = AllSetSettings(**{key: case.config[key] for key in ("width", "heads", "layers") if key in case.config})
    model = MODELS[name](case.schema("node"), settings)
    network = hedgerow.Network(model, case.schema("node"), case.config["classes"]).double().eval()
    network.load_state_dict(case.renamed(RENAMED))
    logits, _ = network(case.batch(model.virtual))
    (gradient,) = torch.autograd.grad(logits, case.inputs["node_features"], case.inputs["cotangent"])
    torch.testing.assert_close(logits, case.expected["logits"], rtol=0, atol=1e-9)
    torch.testing.assert_close(gradient, case.expected["grad_node_features"], rtol=0, atol=1e-9)


@EACH_MODEL
def test_sparse_features_give_what_dense_ones_do(golden, name):
    case = golden(name)
    model = build(name, case).eval()
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter)
    x = case.inputs["node_features"].detach().relu()
    x[0] = 0
    sparse = attrs.evolve(hedgerow.SparseFeatures.of(csr_array(x[:, :3].numpy()), x.device), dense=x[:, 3:])
    on_dense, on_sparse = (model(attrs.evolve(case.batch(model.virtual), features={"node": f})) for f in (x, sparse))
    torch.testing.assert_close(on_sparse.node, on_dense.node, rtol=0, atol=1e-9)


@EACH_MODEL
def test_pair_norm_comes_between_the_pooling_and_the_relu(golden, name):
    case = golden(name)
    model = build(name, case, pair_norm=True).eval()
    batch = case.batch(model.virtual)
    z = model.half_layers[0](batch.features["node"], batch.by_node, batch.by_hyperedge)
    expected = ((z - z.mean(0)) / (1e-5 + z.var(0, correction=0).sum()).sqrt()).relu()
    torch.testing.assert_close(model(batch).hyperedge, expected, rtol=0, atol=1e-12)
    assert model.hops is None


@EACH_MODEL
def test_an_exchanger_adds_to_the_messages_before_the_same_pooling(golden, name):
    case = golden(name)
    plain, exchanging = build(name, case).eval(), build(name, case, exchanger="attention").eval()
    exchanging.load_state_dict(plain.state_dict(), strict=False)
    batch = case.batch(plain.virtual)
    assert not torch.allclose(exchanging(batch).node, plain(batch).node)
    for key, parameter in exchanging.named_parameters():
        if "exchanger.output" in key:
            torch.nn.init.zeros_(parameter)
    torch.testing.assert_close(exchanging(batch).node, plain(batch).node, rtol=0, atol=1e-12)


@EACH_MODEL
def test_stores_no_wide_row_per_incidence(name):
    nodes, hyperedges, width = 20, 15, 32
    data = hedgerow.Hypergraph(
        *torch.cartesian_prod(torch.arange(hyperedges), torch.arange(nodes)).T.numpy(),
        nodes=hedgerow.Table(nodes, features=torch.randn(nodes, 4).numpy()),
    )
    model, sizes = MODELS[name](hedgerow.Schema.of(data, "node"), AllSetSettings(width=width)), []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.numel()), lambda x: x):
        model(hedgerow.Batch.of(data, model.virtual))
    assert max(sizes) < nodes * hyperedges * width / 4


def test_refuses_heads_that_do_not_divide_the_width(golden):
    with pytest.raises(hedgerow.HedgerowError, match="multiple of the number of heads"):
        AllSetTransformer(golden("alldeepsets").schema("node"), AllSetSettings(width=10, heads=4))
