import pytest
import torch

import hedgerow
from hedgerow_exchangers import DeepSets, Switch
from hedgerow_models import HMP, HMPSettings

ON_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def our_weights(theirs):
    """The golden file's weights under our names."""
    prefixes = {
        "incidence_encoder.lin1": "model.encode_incidences.0",
        "incidence_encoder.lin2": "model.encode_incidences.2",
        "node_encoder": "model.encode.node",
        "hyperedge_encoder": "model.encode.hyperedge",
        "layer0.within_hyperedge": "model.spread.node",
        "layer0.within_node": "model.spread.hyperedge",
        **{f"layer{k + 1}.within_{side}": f"model.within_{side}s.{k}" for k in (0, 1) for side in hedgerow.SIDES},
        "classifier.norm": "head.0",
        "classifier": "head.1",
    }
    ours = {}
    for name, weight in theirs.items():
        prefix = next(prefix for prefix in prefixes if name.startswith(prefix))
        rest = name.removeprefix(prefix).replace("gain", "weight").replace(".output", ".exchanger.output")
        if rest == ".query.weight":
            parts = [theirs[f"{prefix}.{part}.weight"] for part in ("query", "key", "value")]
            ours[f"{prefixes[prefix]}.exchanger.qkv.weight"] = torch.cat(parts)
        elif rest not in (".key.weight", ".value.weight"):
            ours[prefixes[prefix] + rest] = weight
    return ours


@pytest.mark.parametrize("name", ["hmp-node", "hmp-incidence"])
@pytest.mark.parametrize(
    ("dtype", "device", "tolerance"),
    [
        (torch.float64, "cpu", 1e-9),
        (torch.float32, "cpu", 2e-4),
        pytest.param(torch.float32, "cuda", 2e-4, marks=ON_GPU),
    ],
    ids=["reference", "numba", "triton"],
)
def test_reproduces_the_authors_outputs(golden, name, dtype, device, tolerance):
    case = golden(name, dtype, device)
    keys = "heads", "head_width", "layers", "virtual_node_incidences", "virtual_hyperedge_incidences"
    schema = case.schema(case.config["readout"])
    model = HMP(schema, HMPSettings(exchanger="attention", **{key: case.config[key] for key in keys}))
    network = hedgerow.Network(model, schema, case.config["classes"]).to(device, dtype).eval()
    network.load_state_dict(our_weights(case.weights))
    logits, _ = network(case.batch(model.virtual))
    (gradient,) = torch.autograd.grad(logits, case.inputs["node_features"], case.inputs["cotangent"])
    torch.testing.assert_close(logits, case.expected["logits"], rtol=0, atol=tolerance)
    torch.testing.assert_close(gradient, case.expected["grad_node_features"], rtol=0, atol=tolerance)


def test_each_direction_can_have_its_own_exchanger(golden):
    case = golden("hmp-node", torch.float32)
    model = HMP(case.schema("node"), HMPSettings(node_exchanger="deepsets"))
    assert [type(layers[0].exchanger) for layers in (model.within_hyperedges, model.within_nodes)] == [Switch, DeepSets]
    model(case.batch(model.virtual)).incidence.square().sum().backward()
    assert all(parameter.grad.any() for parameter in model.parameters())


def test_recomputing_changes_no_gradient(golden):
    case = golden("hmp-incidence", torch.float32)
    model, gradients = HMP(case.schema("incidence")), []
    for recompute in (False, True):
        model.recompute = recompute
        torch.manual_seed(1)
        loss = model(case.batch(model.virtual)).incidence.square().sum()
        gradients.append(torch.autograd.grad(loss, list(model.parameters())))
    assert all(map(torch.equal, *gradients))


def test_trains_in_a_users_own_loop_under_torch_compile(golden):
    case = golden("hmp-node", torch.float32)
    network = hedgerow.Network(HMP(case.schema("node"), HMPSettings(layers=1)), case.schema("node"), 3).eval()
    batch = case.batch(network.model.virtual)
    eager, compiled = network(batch)[0], torch.compile(network, backend="aot_eager")(batch)[0]
    torch.testing.assert_close(compiled, eager, rtol=0, atol=1e-4)
    compiled.sum().backward()
    assert all(parameter.grad is not None for parameter in network.parameters())


def test_says_when_there_is_nothing_to_start_from():
    with pytest.raises(hedgerow.HedgerowError, match="no features"):
        HMP(hedgerow.Schema(features={}, level="incidence"))
