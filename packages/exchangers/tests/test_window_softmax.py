import pytest
import torch
from cases import assert_near

from hedgerow_exchangers.ops import window_softmax
from hedgerow_exchangers.ops.window import Window


@pytest.mark.parametrize("spread", [1.0, 100.0])
@pytest.mark.parametrize("size", [1, 5, 16, 37])
def test_the_kernel_matches_the_reference(size, spread):
    window = Window(torch.zeros(45, dtype=torch.int64), torch.arange(45), 45, size)
    scores, bias = (spread * torch.randn(45, 3, size)).requires_grad_(), torch.randn(3, size, requires_grad=True)
    cotangent, results = torch.randn(45, 3, size), []
    for function in (window_softmax.softmax, window_softmax.reference):
        weights = function(scores, bias, window)
        results.append((weights, *torch.autograd.grad(weights, (scores, bias), cotangent)))
    assert type(results[0][0].grad_fn).__name__ == "_SoftmaxBackward"
    for name, got, wanted in zip(("weights", "d_scores", "d_bias"), *results, strict=True):
        assert_near(name, got, wanted, 2e-5)
