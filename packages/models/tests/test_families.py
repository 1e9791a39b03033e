"""What AllSet, HyperGT and the MLP have in common."""

import attrs
import numpy as np
import pytest
import torch

import hedgerow
from hedgerow.testing import check_model

NAMES = ["alldeepsets", "allset-transformer", "hypergt", "mlp"]
EACH_MODEL = pytest.mark.parametrize("name", NAMES)
EACH_LEVEL = pytest.mark.parametrize("level", hedgerow.LEVELS)
QUICKLY = {"width": 16, "epochs": 40, "lr": 0.02, "dropout": 0.1, "validate_every": 10}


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


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {"layers": layers}) for name in NAMES for layers in (1, 2)),
        *((name, {"exchanger": "deepsets"}) for name in NAMES[:3]),
        ("allset-transformer", {"pair_norm": True}),
        ("hypergt", {"encodings": "none", "heads": 2}),
        ("hypergt", {"attention": "softmax", "structure_loss": "slides", "heads": 2}),
    ],
    ids=str,
)
def test_keeps_the_model_contract(name, settings):
    check_model(hedgerow.find("models", name), width=16, **settings)


@EACH_MODEL
@EACH_LEVEL
def test_learns_labels_at_every_level(name, level):
    run = hedgerow.train(two_camps(level), model=name, preset="paper", **QUICKLY)
    assert run.metrics["test"]["micro_f1"] > 0.9


@EACH_MODEL
def test_learns_from_membership_alone_where_there_are_no_features(name):
    run = hedgerow.train(two_camps("hyperedge", featured=None), model=name, **QUICKLY)
    assert "node-identity" in run.settings["transforms"]
    assert run.metrics["test"]["micro_f1"] > 0.8


@pytest.mark.parametrize("name", ["hmp", *NAMES[:3]])
def test_trains_with_an_outside_exchanger(name, outside_exchanger):
    sizes = {key: value for key, value in QUICKLY.items() if (name, key) != ("hmp", "width")}
    run = hedgerow.train(two_camps("node"), model=name, exchanger=outside_exchanger, **sizes)
    assert any(isinstance(module, Mean) for module in run.network.modules())
    assert run.metrics["test"]["micro_f1"] > 0.9


@EACH_MODEL
@EACH_LEVEL
def test_no_features_are_ignored(golden, name, level):
    case, model_class = golden("hmp-incidence"), hedgerow.find("models", name)
    model = model_class(case.schema(level), model_class.Settings(width=16))
    network = hedgerow.Network(model, case.schema(level), 3).double().eval()
    batch = case.batch(model.virtual)
    features = [batch.features[at].requires_grad_() for at in hedgerow.LEVELS]
    assert all(gradient.any() for gradient in torch.autograd.grad(network(batch)[0].square().sum(), features))


@pytest.mark.parametrize("name", NAMES[:3])
def test_recomputing_changes_no_gradient(golden, name):
    case = golden("hmp-node", torch.float32)
    model, gradients = hedgerow.find("models", name)(case.schema("node")), []
    for recompute in (False, True):
        model.recompute = recompute
        torch.manual_seed(1)
        states = model(case.batch(model.virtual))
        loss = states.node.square().sum() + (states.loss or 0)
        gradients.append(torch.autograd.grad(loss, list(model.parameters())))
    torch.testing.assert_close(*gradients)


def test_the_mlp_passes_nothing_between_nodes(golden):
    case = golden("hmp-node", torch.float32)
    model = hedgerow.find("models", "mlp")(case.schema("node")).eval()
    (gradient,) = torch.autograd.grad(model(case.batch(model.virtual)).node[0, :20].sum(), case.inputs["node_features"])
    assert gradient.any(1).tolist() == [True] + [False] * 11


@EACH_MODEL
def test_says_when_there_are_no_features(name):
    with pytest.raises(hedgerow.HedgerowError, match="node-identity"):
        hedgerow.train(two_camps("node", featured=None), model=name, transforms=())


@EACH_MODEL
def test_predicts_new_hyperedges_unless_it_has_encodings(name):
    data = two_camps("hyperedge")
    data = data.replace("node", ids={"node": np.arange(80).astype(str).astype(object)})
    new = attrs.evolve(data, hyperedges=hedgerow.Table(80, ids={"hyperedge": [f"new {e}" for e in range(80)]}))
    if name == "hypergt":
        with pytest.raises(hedgerow.HedgerowError, match="tied to the hypergraph"):
            hedgerow.train(data, model=name, encodings="both", epochs=1).predict(new)
    predicted = hedgerow.train(data, model=name, **QUICKLY).predict(new)["prediction"]
    assert np.mean(predicted == data.hyperedges.labels.texts()) > 0.9
