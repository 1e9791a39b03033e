import pytest
import torch
from cases import assert_near, shuffled_segments

import hedgerow
from hedgerow.testing import check_exchanger
from hedgerow_exchangers import Attention, DeepSets, NormedExchanger, Performer, Switch, add_exchanged, blocks, fused

NAMES = "attention", "performer", "switch", "deepsets"
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", NAMES)
def test_built_ins_keep_the_contract(name, device):
    check_exchanger(hedgerow.find("exchangers", name), device=device)


@pytest.mark.parametrize("options", [{"pooling": "sum"}, {"pooling": "max"}, {"own_row": False}])
def test_deepsets_variants_keep_the_contract(options):
    check_exchanger(DeepSets, **options)


@pytest.mark.parametrize("name", NAMES)
def test_a_large_neighbour_changes_nothing(name):
    exchanger, x = hedgerow.ExchangerChoice(name).build(16, heads=2).eval(), torch.randn(660, 16)
    x[60:] *= 30
    index = (torch.arange(660) >= 60).long()
    beside = exchanger(x, hedgerow.Segments(index))[:60]
    assert_near("out", beside, exchanger(x[:60], hedgerow.Segments(index[:60])), 1e-6)


def test_switch_is_attention_up_to_its_threshold_and_performer_above():
    switch, segments, x = Switch(16), shuffled_segments([95, 96]), torch.randn(191, 16)
    for segment, plain in enumerate((Attention(16), Performer(16))):
        plain.load_state_dict(switch.state_dict(), strict=False)
        rows = segments.index == segment
        assert_near("out", switch(x, segments)[rows], plain(x, segments)[rows], 1e-6)


def test_switch_saves_its_threshold():
    reloaded = Switch(16)
    reloaded.load_state_dict(Switch(16, threshold=7).state_dict())
    assert reloaded.threshold == 7


def test_width_must_divide_into_heads():
    with pytest.raises(hedgerow.HedgerowError, match="multiple"):
        Attention(10, heads=3)


def test_compiles_with_torch_compile():
    switch, segments, x = Switch(8, 2), shuffled_segments([3, 1, 30]), torch.randn(34, 8, requires_grad=True)
    eager = switch(x, segments)
    compiled = torch.compile(switch, backend="aot_eager", fullgraph=True)(x, segments)
    assert_near("out", compiled, eager, 1e-6)
    assert_near("d_x", *(torch.autograd.grad(out.square().sum(), x)[0] for out in (compiled, eager)), 1e-6)


@pytest.mark.parametrize(
    ("own_residual", "read", "recompute", "precision", "height"),
    [
        (True, None, False, torch.float32, 30),
        (False, None, False, torch.float32, 80),
        (False, range(70, 80), True, torch.float32, 30),
        (True, None, False, torch.bfloat16, 30),
    ],
)
def test_fused_block_equals_the_generic_one(backend, monkeypatch, own_residual, read, recompute, precision, height):
    """With dropout on, and with every grouping in one block or cut into several."""
    monkeypatch.setitem(fused._BLOCK_ELEMENTS, backend.device, 10 * height)
    monkeypatch.setattr(blocks, "_LEAST_ALONE", 1 if height < 80 else 80)
    exchangers = Switch(10, 2, dropout=0.3), Attention(10, 2, dropout=0.0 if read else 0.1)
    groupings = [1] * 12 + [0, 2, 3, 23, 40], [20, 20, 38, 2]
    if read:  # leaving segments out moves the others' positions, and so their masks
        exchangers[0].eval()
    branches = [
        (NormedExchanger(10, exchanger).to(backend.device), shuffled_segments(sizes, backend.device))
        for exchanger, sizes in zip(exchangers, groupings, strict=True)
    ]
    for branch, _ in branches:
        torch.nn.init.normal_(branch.norm.weight), torch.nn.init.normal_(branch.norm.bias)
    x, other, cotangent = (torch.randn(80, 10, device=backend.device, requires_grad=True) for _ in range(3))
    residual, rows = x if own_residual else other, list(read or range(80))
    leaves = [x, residual, *(p for branch, _ in branches for p in branch.parameters())]

    def run(function):
        torch.manual_seed(1)
        with torch.autocast(backend.device, precision, enabled=precision != torch.float32):
            out = function()[rows]
        return out, *torch.autograd.grad(out, leaves, cotangent[rows])

    generic = run(lambda: residual + sum(branch(x, segments) for branch, segments in branches))
    monkeypatch.setattr(Attention, "forward", None)
    together = run(lambda: add_exchanged(residual, x, branches, read=read, recompute=recompute))
    for position, (got, wanted) in enumerate(zip(together, generic, strict=True)):
        assert_near(f"result {position}", got, wanted, 1e-5 if precision == torch.float32 else 4e-2)


@pytest.mark.parametrize("factory", [Switch, DeepSets])
def test_recomputing_keeps_little_and_changes_no_gradient(factory):
    branches = [(NormedExchanger(16, factory(16, dropout=0.3)), shuffled_segments([5] * 100))]
    x = torch.randn(500, 16, requires_grad=True)

    def run(recompute):
        kept = {}
        torch.manual_seed(1)
        with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.setdefault(id(t), t), lambda t: t):
            out = add_exchanged(x, x, branches, recompute=recompute)
        return torch.autograd.grad(out.square().sum(), x)[0], sum(t.nbytes for t in kept.values())

    (stored_gradient, stored), (gradient, kept) = run(False), run(True)
    assert torch.equal(gradient, stored_gradient)
    assert kept < 1.3 * x.nbytes < stored / 3
