"""What every registered network must do."""

import attrs
import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

import hedgerow
from hedgerow.testing import check_model

NAMES = [
    name for name, entry in hedgerow.plugins("models").items() if not issubclass(entry.factory, hedgerow.Estimator)
]
EACH_MODEL = pytest.mark.parametrize("name", NAMES)
EACH_LEVEL = pytest.mark.parametrize("level", hedgerow.LEVELS)
WITH_EXCHANGER = ["hmp", "alldeepsets", "allset-transformer", "hypergt"]
QUICKLY = {"epochs": 30, "lr": 0.02, "validate_every": 10, "precision": "float32"}
VARIANTS = [
    *((name, {"exchanger": "deepsets"}) for name in WITH_EXCHANGER),
    ("hmp", {"exchanger": "performer"}),
    ("hmp", {"virtual_node_incidences": False}),
    ("hmp", {"layers": 0}),
    ("allset-transformer", {"pair_norm": True}),
    ("hypergt", {"encodings": "none", "heads": 2}),
    ("hypergt", {"attention": "softmax", "structure_loss": "slides", "heads": 2}),
    ("ed-hnn", {"pooling": "sum", "phi_depth": 0, "rho_depth": 0, "classifier_depth": 2}),
    ("phenomnn", {"form": "general"}),
    ("hypernd", {"power": 3, "pooling": "mean"}),
]


class Mean(hedgerow.Exchanger):
    def __init__(self, width):
        super().__init__()
        self.linear = torch.nn.Linear(width, width)

    def forward(self, x, segments):
        return self.linear(segments.broadcast(segments.mean(x)))


@pytest.fixture
def outside_exchanger():
    hedgerow.register("outside", exchangers={"outside": Mean})
    yield "outside"
    hedgerow.unregister("outside")


def small(name):
    """A narrow model with little dropout, in whichever of these settings it has."""
    known = attrs.fields_dict(hedgerow.find("models", name).Settings)
    sizes = {"width": 16, "head_width": 4, "dropout": 0.1, "input_dropout": 0.1}
    return {key: value for key, value in sizes.items() if key in known}


def network_for(name, schema):
    model_class = hedgerow.find("models", name)
    return hedgerow.Network(model_class(schema, model_class.Settings(**small(name))), schema, 3)


def two_camps(level, featured="node"):
    """Every hyperedge lies within one of two camps. Labels name the camp, and the features of one level hint at it."""
    random = np.random.default_rng(0)
    hyperedge = np.arange(80).repeat(4)
    node = 2 * random.integers(40, size=len(hyperedge)) + hyperedge % 2
    camps = {"node": np.arange(80) % 2, "hyperedge": np.arange(80) % 2, "incidence": hyperedge % 2}
    tables = {
        f"{at}s": hedgerow.Table(
            len(camp),
            labels=camp.astype(str) if at == level else None,
            features=np.eye(6)[camp] + 0.2 * random.normal(size=(len(camp), 6)) if at == featured else None,
        )
        for at, camp in camps.items()
    }
    return hedgerow.Hypergraph(hyperedge, node, **tables)


def train(data, name, **settings):
    """With no transforms unless they are given, since some come from a package that need not be installed."""
    return hedgerow.train(data, model=name, **{**QUICKLY, **small(name), "transforms": (), **settings})


@pytest.mark.parametrize(
    ("name", "settings"), [*((name, {"layers": layers}) for name in NAMES for layers in (1, 2)), *VARIANTS], ids=str
)
def test_keeps_the_model_contract(name, settings):
    check_model(hedgerow.find("models", name), **small(name), **settings)


@EACH_MODEL
@EACH_LEVEL
def test_learns_labels_at_every_level(name, level):
    assert train(two_camps(level), name, preset="paper").metrics["test"]["micro_f1"] > 0.9


@EACH_MODEL
def test_learns_from_samples_unless_it_is_global(name):
    if name in ("hypergt", "phenomnn", "hypergcn", "legcn", "hypernd", "cegcn", "cegat", "han", "hnn"):
        with pytest.raises(hedgerow.HedgerowError, match="needs the whole hypergraph"):
            train(two_camps("node"), name, batch_size=28)
    else:
        assert train(two_camps("node"), name, batch_size=28, fanout=3, epochs=15).metrics["test"]["micro_f1"] > 0.9


@EACH_MODEL
def test_learns_from_membership_alone_and_predicts_new_hyperedges(name):
    data = two_camps("hyperedge", featured=None).replace("node", ids={"node": np.arange(80).astype(str).astype(object)})
    defaults = hedgerow.find("presets", f"{name}:default")(data, "hyperedge")["transforms"]
    in_core = [each for each in defaults if each in ("sizes", "node-identity", "known-labels", "label-counts")]
    run = train(data, name, transforms=in_core, epochs=50)
    new = attrs.evolve(data, hyperedges=hedgerow.Table(80, ids={"hyperedge": [f"new {e}" for e in range(80)]}))
    assert run.metrics["test"]["micro_f1"] > 0.8
    assert np.mean(run.predict(new)["prediction"] == data.hyperedges.labels.texts()) > 0.9


@EACH_MODEL
@EACH_LEVEL
def test_no_features_are_ignored(golden, name, level):
    case = golden("hmp-incidence")
    network = network_for(name, case.schema(level)).double().eval()
    batch = case.batch(network.model.virtual)
    features = [batch.features[at].requires_grad_() for at in hedgerow.LEVELS]
    assert all(gradient.any() for gradient in torch.autograd.grad(network(batch)[0].square().sum(), features))


@EACH_MODEL
def test_sparse_features_and_autocast_change_little(golden, name):
    case = golden("hmp-node", torch.float32)
    network, x = network_for(name, case.schema("node")).eval(), case.inputs["node_features"].detach().relu()
    sparse = attrs.evolve(hedgerow.SparseFeatures.of(csr_array(x[:, :3].numpy()), x.device), dense=x[:, 3:])

    def outputs(features):
        return network(attrs.evolve(case.batch(network.model.virtual), features={"node": features}))[0].float()

    exact = outputs(x)
    for features in (x, sparse)[: 1 + network.model.takes_sparse]:
        torch.testing.assert_close(outputs(features), exact, rtol=1e-3, atol=1e-4)
        with torch.autocast("cpu", torch.bfloat16):
            rough = outputs(features)
        rough.sum().backward()
        assert (rough - exact).norm() < 0.1 * exact.norm()


@EACH_MODEL
def test_recomputing_changes_no_gradient(golden, name):
    case = golden("hmp-node", torch.float32)
    network, gradients = network_for(name, case.schema("node")), []
    for recompute in (False, True):
        network.model.recompute = recompute
        torch.manual_seed(1)
        logits, own_loss = network(case.batch(network.model.virtual))
        gradients.append(torch.autograd.grad(logits.square().sum() + (own_loss or 0), list(network.parameters())))
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("name", [name for name in NAMES if name != "hmp"])
def test_says_when_there_are_no_features(name):
    with pytest.raises(hedgerow.HedgerowError, match="node-identity"):
        train(two_camps("node", featured=None), name)


@pytest.mark.parametrize("name", [name for name in NAMES if name not in ("hmp", "hypergt")])
def test_the_paper_preset_has_a_layer_for_each_hyperedge_of_a_hyperchain(name):
    data = attrs.evolve(two_camps("node"), metadata={"name": "hyperchains", "chain_length": 3})
    settings = hedgerow.train(data, model=name, preset="paper", epochs=1, transforms=()).settings
    assert (settings["layers"], settings["width"], settings["dropout"], settings.get("heads", 1)) == (3, 64, 0, 1)


@pytest.mark.parametrize("name", WITH_EXCHANGER)
def test_trains_with_an_outside_exchanger(name, outside_exchanger):
    run = train(two_camps("node"), name, exchanger=outside_exchanger)
    assert any(isinstance(module, Mean) for module in run.network.modules())
    assert run.metrics["test"]["micro_f1"] > 0.9


def test_the_mlp_passes_nothing_between_nodes(golden):
    case = golden("hmp-node", torch.float32)
    model = hedgerow.find("models", "mlp")(case.schema("node")).eval()
    (gradient,) = torch.autograd.grad(model(case.batch(model.virtual)).node[0, :20].sum(), case.inputs["node_features"])
    assert gradient.any(1).tolist() == [True] + [False] * 11


def test_a_run_with_encodings_refuses_new_hyperedges():
    data = two_camps("hyperedge").replace("node", ids={"node": np.arange(80).astype(str).astype(object)})
    new = attrs.evolve(data, hyperedges=hedgerow.Table(80, ids={"hyperedge": [f"new {e}" for e in range(80)]}))
    with pytest.raises(hedgerow.HedgerowError, match="tied to the hypergraph"):
        train(data, "hypergt", encodings="both", epochs=1).predict(new)
