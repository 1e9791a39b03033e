"""Inputs and comparisons that the tests share."""

import torch

from hedgerow import Segments

TRITON_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"  # on the CPU, in its interpreter


def shuffled_segments(sizes, device="cpu"):
    index = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes, dtype=torch.int64))
    return Segments(index[torch.randperm(len(index))].to(device), len(sizes))


def assert_near(name, actual, expected, tolerance):
    """The largest error, relative to the largest expected value or to 1."""
    assert actual.shape == expected.shape, name
    if expected.numel():
        actual, expected = actual.detach().double().cpu(), expected.detach().double().cpu()
        error = float((actual - expected).abs().max() / expected.abs().max().clamp(min=1))
        assert error <= tolerance, f"{name}: relative error {error:.2g} is above {tolerance:.2g}"
