"""The single-segment forms against the ragged ones."""

import pytest
import torch

from hedgerow import Segments
from hedgerow_exchangers import functional, whole

ROWS, HEADS, WIDTH, SCALE = 45, 2, 6, 0.3
ONE_SEGMENT = Segments(torch.zeros(ROWS, dtype=torch.int64))
FORMS = pytest.mark.parametrize("form", ["softmax", "performer"])


@pytest.fixture(autouse=True)
def several_blocks(monkeypatch):
    monkeypatch.setattr(whole, "_CPU_BLOCK", 500)


def as_whole(form, q, k, v, projection, noise, floor=0.0):
    if form == "softmax":
        return whole.attention(q, k, v, scale=SCALE, key_noise=noise)
    features = whole.random_features(q, k, projection, scale=SCALE, floor=floor)
    return whole.linear_attention(*features, v, key_noise=noise)


def as_ragged(form, q, k, v, projection, bias):
    if form == "softmax":
        return functional.attention(q, k, v, ONE_SEGMENT, key_bias=bias, scale=SCALE)
    return functional.performer(q, k, v, ONE_SEGMENT, projection, key_bias=bias, scale=SCALE)


def operands(dtype):
    qkv = torch.randn(3, ROWS, HEADS, WIDTH, dtype=dtype, requires_grad=True)
    return qkv, functional.draw_projection(7, WIDTH).to(dtype)


@FORMS
@pytest.mark.parametrize("samples", [0, 1, 3])
def test_equals_the_mean_of_the_ragged_form_over_samples(form, samples):
    qkv, projection = operands(torch.float64)
    noise = (4 * torch.randn(samples, HEADS, ROWS, dtype=torch.float64)).requires_grad_() if samples else None
    biases = [bias.T for bias in noise] if samples else [None]
    ours = as_whole(form, *qkv, projection, noise).out
    expected = torch.stack([as_ragged(form, *qkv, projection, bias).out for bias in biases]).mean(0)
    cotangent, inputs = torch.randn_like(ours), [qkv, noise] if samples else [qkv]
    gradients = [torch.autograd.grad(out, inputs, cotangent) for out in (ours, expected)]
    torch.testing.assert_close((ours, gradients[0]), (expected, gradients[1]), rtol=0, atol=1e-11)


@FORMS
def test_the_log_normaliser_leaves_out_the_noise(form):
    (q, k, v), projection = operands(torch.float64)
    ours = as_whole(form, q, k, v, projection, torch.randn(3, HEADS, ROWS, dtype=torch.float64)).log_normaliser
    expected = as_ragged(form, q, k, v, projection, None).log_normaliser
    if form == "performer":  # the ragged form estimates the softmax's own, so it has no shifts c and has 1/M
        q_top, k_top = ((SCALE**0.5 * x @ projection.T).amax(-1) for x in (q, k))
        expected = expected - q_top - k_top.amax(0) + torch.tensor(7, dtype=torch.float64).log()
    torch.testing.assert_close(ours, expected, rtol=0, atol=1e-11)


@FORMS
def test_stays_near_float32_under_autocast(form):
    qkv, projection = operands(torch.float32)
    noise = torch.randn(3, HEADS, ROWS)
    exact = as_whole(form, *qkv, projection, noise).out
    with torch.autocast("cpu", torch.bfloat16):
        rough = as_whole(form, *qkv.bfloat16(), projection, noise).out
    cotangent = torch.randn_like(exact)
    gradients = [torch.autograd.grad(out, qkv, cotangent.to(out))[0] for out in (rough, exact)]
    for ours, expected in ((rough, exact), gradients):
        assert (ours - expected).norm() < 0.05 * expected.norm()


@FORMS
def test_huge_scores_and_noise_stay_finite(form):
    qkv, projection = operands(torch.float32)
    out, log_normaliser = as_whole(form, *(100 * qkv), projection, 100 * torch.randn(3, HEADS, ROWS), floor=1e-6)
    (gradient,) = torch.autograd.grad(out.sum() + log_normaliser.sum(), qkv)
    assert all(x.isfinite().all() for x in (out, log_normaliser, gradient))


@FORMS
def test_memory_never_holds_a_score_for_every_pair(form):
    rows = 400
    qkv = torch.randn(3, rows, 1, WIDTH, requires_grad=True)
    with torch.profiler.profile(profile_memory=True) as profile:
        out = as_whole(form, *qkv, functional.draw_projection(7, WIDTH), torch.randn(2, 1, rows)).out
        out.sum().backward()
    changes = [event.self_cpu_memory_usage for event in sorted(profile.events(), key=lambda e: e.time_range.start)]
    assert torch.tensor(changes).cumsum(0).max() < rows * rows * 4
