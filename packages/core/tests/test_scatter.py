"""The optional torch-scatter back end gives what the default one does."""

import pytest
import torch

import hedgerow

pytest.importorskip("torch_scatter")


@pytest.mark.parametrize("operation", ["sum", "mean", "max", "softmax"])
@pytest.mark.parametrize("shape", [(), (4,), (2, 3)])
def test_values_and_gradients_are_equal(operation, shape):
    index = torch.randint(1, 30, (200,))
    x = torch.randint(-4, 4, (200, *shape)).double().requires_grad_()
    own, other = (getattr(hedgerow.Segments(index, 33, backend=name), operation)(x) for name in ("torch", "scatter"))
    torch.testing.assert_close(other, own)
    cotangent = torch.randn_like(own)
    torch.testing.assert_close(*(torch.autograd.grad(y, x, cotangent) for y in (other, own)))


def test_the_setting_reaches_it(planted, monkeypatch):
    import torch_scatter

    calls, segment_csr = [], torch_scatter.segment_csr
    monkeypatch.setattr(torch_scatter, "segment_csr", lambda *a, **k: calls.append(1) or segment_csr(*a, **k))
    own = hedgerow.train(planted("node"), model="toy", epochs=3)
    assert not calls
    other = hedgerow.train(planted("node"), model="toy", epochs=3, backend="scatter")
    assert calls
    torch.testing.assert_close(other.network.state_dict(), own.network.state_dict())
