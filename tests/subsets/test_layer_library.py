"""Core with exchangers, as layers in the user's own training loop."""

import pytest
import torch

import hedgerow


@pytest.mark.parametrize("name", ["attention", "performer", "switch", "deepsets"])
def test_an_exchanger_learns_what_only_other_members_know(name):
    torch.manual_seed(0)
    segments = hedgerow.Segments(torch.arange(200).repeat(4))
    x = torch.randn(800, 8)
    others = segments.broadcast(segments.sum(x)) - x
    layer = hedgerow.ExchangerChoice(name).build(8, heads=2)
    optimizer = torch.optim.Adam(layer.parameters(), 0.02)
    for _ in range(150):
        loss = (layer(x, segments) - others).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    assert loss < 0.5 * others.var()
