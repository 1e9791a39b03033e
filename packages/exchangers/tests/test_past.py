import numpy as np
import pytest
import torch

import hedgerow
from hedgerow.testing import check_exchanger
from hedgerow_exchangers import PastAttention
from hedgerow_exchangers.ops import window, window_reference


def timed(index, times, labels, visible=None, horizons=None):
    visible = np.ones(len(times), bool) if visible is None else visible
    timeline = hedgerow.Timeline(times, times if horizons is None else horizons, visible)
    return hedgerow.Segments(index).with_past(timeline, labels)


def row_by_row(exchanger, x, index, times, labels, visible, horizons):
    """The docstring's equation."""
    out, heads = [], exchanger.heads
    for row in range(len(x)):
        seen = (index.numpy() == int(index[row])) & visible & (times < horizons[row])
        latest = sorted(set(times[seen]), reverse=True)[: exchanger.window]
        moments = [(x + exchanger.label(labels))[seen & (times == time)].mean(0) for time in latest]
        moments = torch.stack([*moments, torch.zeros_like(x[0])])
        q = exchanger.query(x[row]).view(heads, -1)
        k, v = (linear(moments).view(len(moments), heads, -1) for linear in (exchanger.key, exchanger.value))
        ages = torch.tensor([*range(len(latest)), 0], dtype=x.dtype)
        scores = torch.einsum("hd,mhd->hm", q, k) / q.shape[1] ** 0.5 - exchanger.slope * ages.log1p()
        out.append(exchanger.output(exchanger.own(x[row]) + torch.einsum("hm,mhd->hd", scores.softmax(1), v).flatten()))
    return torch.stack(out)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_it_follows_its_equation(dtype):
    random = np.random.default_rng(0)
    index, times, visible = torch.randint(4, (70,)), random.integers(12, size=70), random.random(70) < 0.8
    horizons = times - random.integers(3, size=70)
    x, labels = torch.randn(70, 12, dtype=dtype, requires_grad=True), torch.randn(70, 2, dtype=dtype)
    exchanger = PastAttention(12, heads=3, labels=2, window=4).to(dtype)
    out = exchanger(x, timed(index, times, labels, visible, horizons))
    expected = row_by_row(exchanger, x, index, times, labels, visible, horizons)
    torch.testing.assert_close(out, expected, rtol=1e-4, atol=1e-5)
    inputs, upstream = [x, *exchanger.parameters()], torch.randn_like(out)
    gradients = (torch.autograd.grad(y, inputs, upstream) for y in (out, expected))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("heads", "width", "size"), [(1, 16, 16), (2, 5, 3), (1, 20, 1)])
def test_the_kernels_equal_the_reference(backend, heads, width, size):
    index, times = torch.randint(3, (75,)), np.random.default_rng(1).integers(6, size=75)
    past = timed(index.to(backend.device), times, torch.zeros(75, 0)).past
    slots = window.Window(past.first, past.end, len(past.by_moment(past.labels)), size)
    x, y = (torch.randn(rows, heads, width, device=backend.device) for rows in (75, slots.moments))
    weights = torch.randn(75, heads, size, device=backend.device)
    for name, operands in {"dots": (x, y), "mix": (weights, y), "spread": (weights, x)}.items():
        actual, expected = (getattr(ops, name)(*operands, slots) for ops in (backend.kernels.window, window_reference))
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5)


def test_rows_without_any_past_keep_their_own_value():
    exchanger, x = PastAttention(8, heads=2), torch.randn(5, 8)
    out = exchanger(x, timed(torch.zeros(5, dtype=torch.int64), np.arange(5), torch.zeros(5, 0), np.zeros(5, bool)))
    torch.testing.assert_close(out, exchanger.output(exchanger.own(x)))


def test_without_a_clock_it_says_so():
    with pytest.raises(hedgerow.HedgerowError, match="--time"):
        PastAttention(4)(torch.zeros(2, 4), hedgerow.Segments(torch.tensor([0, 0])))


def test_the_contract_check_catches_an_exchanger_that_looks_ahead():
    class LooksAhead(PastAttention):
        def forward(self, x, segments):
            return super().forward(x, segments) + segments.broadcast(segments.mean(x))

    check_exchanger(PastAttention)
    with pytest.raises(AssertionError, match="earlier rows"):
        check_exchanger(LooksAhead)
