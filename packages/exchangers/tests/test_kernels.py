"""Each back end against the plain reference, in outputs and gradients."""

import math
import os
import subprocess
import sys

import pytest
import torch
from cases import assert_near, shuffled_segments
from hypothesis import example, given, settings
from hypothesis import strategies as st

from hedgerow_exchangers import functional
from hedgerow_exchangers.ops import plain, reference, stream
from hedgerow_exchangers.ops.layout import layout_of
from hedgerow_exchangers.ops.problem import Problem

NAMES = "out", "log_normaliser", "d_qkv", "d_key_bias"


def make_problem(device, sizes, heads, width, threshold, *, dropout=0.0, bias=False, spread=1.0, dtype=torch.float32):
    rows = sum(sizes)
    qkv = torch.randn(rows, 3, heads, width) * torch.tensor([spread, spread, 1]).view(3, 1, 1)
    return Problem(
        qkv=qkv.to(device, dtype),
        key_bias=torch.randn(rows, heads, device=device) if bias else None,
        projection=torch.randn(functional.feature_count(width), width, device=device),
        layout=layout_of(shuffled_segments(sizes, device), threshold),
        scale=width**-0.5,
        dropout=dropout,
        seed=torch.randint(2**31, (1,), device=device),
    )


def both_passes(kernels, problem, d_out, d_log_normaliser):
    outputs = kernels.forward(problem)
    return *outputs, *kernels.backward(problem, *outputs, d_out, d_log_normaliser)


def reference_passes(problem, d_out, d_log_normaliser):
    """`both_passes` by the reference and autograd."""
    qkv, bias = (x if x is None else x.detach().requires_grad_() for x in (problem.qkv, problem.key_bias))
    out, log_normaliser = reference.forward(problem._replace(qkv=qkv, key_bias=bias))
    total = (out * d_out).sum()
    if d_log_normaliser is not None:
        total = total + (log_normaliser * d_log_normaliser).sum()
    gradients = torch.autograd.grad(total, [qkv] if bias is None else [qkv, bias], materialize_grads=True)
    return out.detach(), log_normaliser.detach(), gradients[0], None if bias is None else gradients[1]


def check_against_reference(kernels, problem, tolerance):
    d_out = torch.randn_like(problem.qkv[:, 0]).contiguous()
    d_log = None if problem.key_bias is None else torch.randn_like(problem.key_bias)
    actual = both_passes(kernels, problem, d_out, d_log)
    expected = reference_passes(problem._replace(qkv=problem.qkv.double()), d_out, d_log)
    for name, got, wanted in zip(NAMES, actual, expected, strict=True):
        assert (got is None) == (wanted is None), name
        if wanted is not None:
            assert_near(name, got, wanted, tolerance)


@pytest.mark.parametrize("threshold", [math.inf, 0, 18], ids=["attention", "performer", "switch"])
def test_kernels_match_the_reference(backend, threshold):
    @settings(max_examples=4 if backend.is_interpreted else 60)
    @given(
        sizes=st.lists(
            st.sampled_from([0, 1, 1, 2, 3, 7, 15, 16, 17, 33, 70]), max_size=6 if backend.is_interpreted else 30
        ),
        heads=st.integers(1, 3),
        width=st.sampled_from([1, 5, 8, 13, 16, *[34, 61] * (not backend.is_interpreted)]),
        dropout=st.sampled_from([0.0, 0.1, 0.8]),
        bias=st.booleans(),
        spread=st.sampled_from([1.0, 12.0]),
    )
    @example(sizes=[0, 1, 0, 300, 2, 1], heads=1, width=13, dropout=0.5, bias=True, spread=1.0)
    @example(sizes=[3, 40, 1], heads=2, width=8, dropout=0.0, bias=False, spread=12.0)
    @example(sizes=[19, 2], heads=1, width=34, dropout=0.1, bias=False, spread=1.0)
    def check(sizes, heads, width, dropout, bias, spread):
        torch.manual_seed(sum(sizes))
        problem = make_problem(
            backend.device, sizes, heads, width, threshold, dropout=dropout, bias=bias, spread=spread
        )
        check_against_reference(backend.kernels, problem, 2e-5 * spread**2)

    check()


def test_bfloat16_matches_to_its_rounding(backend):
    problem = make_problem(backend.device, [1, 2, 9, 20, 50], 2, 13, 30, dropout=0.2, bias=True, dtype=torch.bfloat16)
    check_against_reference(backend.kernels, problem, 4e-2)


@pytest.mark.parametrize("threshold", [math.inf, 95], ids=["attention", "switch"])
def test_seventy_thousand_pairs_beside_one_long_segment(backend, threshold):
    if backend.is_interpreted:
        pytest.skip("too slow for the interpreter")
    problem = make_problem(backend.device, [2] * 70_000 + [2_000], 2, 8, threshold, dropout=0.1)
    check_against_reference(backend.kernels, problem, 2e-5)


def test_replay_gives_both_passes_results(backend):
    problem = make_problem(backend.device, [1, 2, 9, 20, 50], 2, 5, 30, dropout=0.3)
    d_out = torch.randn_like(problem.qkv[:, 0]).contiguous()
    out, _, d_qkv, _ = reference_passes(problem, d_out, None)
    for name, got, wanted in zip(("out", "d_qkv"), backend.kernels.replay(problem, d_out), (out, d_qkv), strict=True):
        assert_near(name, got, wanted, 2e-5)


@pytest.mark.parametrize("rate", [0.1, 0.8])
def test_attention_dropout_has_its_rate_and_one_mask_for_both_passes(backend, rate):
    """With equal scores and one-hot values, the output is the mask, and dV is its transpose."""
    size, count = 16, 30
    problem = make_problem(backend.device, [size] * count, 1, size, math.inf, dropout=rate)
    order = problem.layout.order
    problem.qkv[:, :2] = 0
    problem.qkv[order, 2, 0] = torch.eye(size, device=backend.device).repeat(count, 1)
    out, _, d_qkv, _ = both_passes(backend.kernels, problem, problem.qkv[:, 2].contiguous(), None)
    forward, backward = (x[order].view(count, size, size) * size * (1 - rate) for x in (out, d_qkv[:, 2]))
    assert set(forward.round(decimals=4).unique().tolist()) == {0, 1}
    assert float(1 - forward.mean()) == pytest.approx(rate, abs=0.02)
    assert torch.equal(forward > 0, backward.mT > 0)
    other, _ = backend.kernels.forward(problem._replace(seed=problem.seed + 10**6))
    assert float(((other == 0) & (out == 0)).float().mean()) == pytest.approx(rate**2, abs=0.02)


def test_performer_dropout_has_its_rate_and_one_mask_for_both_passes(backend):
    problem = make_problem(backend.device, [200, 100], 2, 13, 0, dropout=0.4)
    out, _ = backend.kernels.forward(problem)
    assert float((out == 0).float().mean()) == pytest.approx(0.4, abs=0.02)
    _, _, d_qkv, _ = both_passes(backend.kernels, problem, (out == 0).float(), None)
    assert not d_qkv.any()


@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize("row", [0, 11])
@pytest.mark.parametrize("where", [(), (2, 1, 17)], ids=["whole row", "one value"])
def test_a_nan_or_infinity_reaches_no_other_segments_output_on_the_cpu(value, row, where):
    from hedgerow_exchangers.ops import cpu

    problem = make_problem("cpu", [3] * 8, 2, 20, math.inf, dropout=0.1)
    expected, _ = cpu.forward(problem)
    segments = problem.layout.order.view(8, 3)
    problem.qkv[(problem.layout.order[row], *where)] = value
    out, _ = cpu.forward(problem)
    assert not out[segments[row // 3]].isfinite().all()
    others = segments[torch.arange(8) != row // 3]
    assert_near("out", out[others], expected[others], 1e-6)


def test_results_do_not_depend_on_the_number_of_threads():
    from hedgerow_exchangers.ops import cpu

    problem = make_problem("cpu", [2] * 500 + [5_000, 40], 3, 8, 50, dropout=0.2, bias=True)
    d_out, threads = torch.randn(6_040, 3, 8), torch.get_num_threads()
    results = []
    for count in (1, 2):
        torch.set_num_threads(count)
        results.append(both_passes(cpu, problem, d_out, None))
        assert torch.get_num_threads() == count
    torch.set_num_threads(threads)
    assert all(map(torch.equal, *results))


@pytest.mark.parametrize(("height", "width"), [(1, 1), (37, 16), (70, 45), (9, 259)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 1e-2)])
def test_stream_operations_match_the_reference(backend, height, width, dtype, tolerance):
    x, start = (3 + torch.randn(80, width, device=backend.device) for _ in range(2))
    gain, bias = torch.randn(2, width, device=backend.device)
    rows = torch.randperm(80, device=backend.device)[:height]
    expected_of = plain.stream if hasattr(backend.kernels, "BLOCK_MULTIPLE") else stream
    block = torch.randn_like(expected_of.take(x, rows, dtype)[0])

    def run(operations):
        d_x, target = start.clone(), start.clone()
        operations.add(target, rows, block, bias)
        d_weights = operations.normalise_backward(block, x, rows, gain, 1e-5, d_x)
        z = operations.normalise(x, rows, gain, bias, 1e-5, dtype)
        taken, total = operations.take(x, rows, dtype)
        return {"z": z, "d_x": d_x, "d_weights": d_weights, "target": target, "taken": taken, "total": total}

    expected = run(expected_of)
    for name, got in run(backend.kernels.stream).items():
        assert_near(name, got, expected[name], tolerance if width > 1 else 1e-2)


@pytest.mark.skipif(torch.backends.cpu.get_cpu_capability() != "AVX512", reason="the other tests take this path")
def test_the_kernels_for_avx2_match_the_reference_too():
    held = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "numba and (match_the_reference or replay)"]
    result = subprocess.run(command, env=os.environ | held, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout
