"""The operators against their equations, and against performer-pytorch."""

import subprocess
import sys

import pytest
import torch
from cases import assert_near, shuffled_segments
from performer_pytorch.performer_pytorch import linear_attention, softmax_kernel

from hedgerow import Segments
from hedgerow_exchangers import functional

ONE_SEGMENT = Segments(torch.zeros(40, dtype=torch.int64))
DTYPES = pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.float32, 1e-5)])


@DTYPES
def test_attention_equals_masked_dense_attention(dtype, tolerance):
    segments = shuffled_segments([3, 0, 1, 20, 6])
    q, k, v = torch.randn(3, 30, 2, 5, dtype=dtype)
    bias = torch.randn(30, 2, dtype=dtype)
    scores = torch.einsum("ihd,jhd->hij", q, k) * 0.7 + bias.T[:, None]
    scores = scores.masked_fill(segments.index[:, None] != segments.index, -torch.inf)
    out, log_normaliser = functional.attention(q, k, v, segments, key_bias=bias, scale=0.7)
    assert_near("out", out, torch.einsum("hij,jhd->ihd", scores.softmax(-1), v), tolerance)
    assert_near("log_normaliser", log_normaliser, scores.logsumexp(-1).T, tolerance)


@DTYPES
def test_performer_equals_performer_pytorch_on_one_segment(dtype, tolerance):
    q, k, v = torch.randn(3, 40, 2, 8, dtype=dtype)
    projection = functional.draw_projection(16, 8).to(dtype)
    phi_q, phi_k = (
        softmax_kernel(x.transpose(0, 1)[None], projection_matrix=projection, is_query=x is q, eps=0) for x in (q, k)
    )
    expected = linear_attention(phi_q, phi_k, v.transpose(0, 1)[None])[0].transpose(0, 1)
    assert_near("out", functional.performer(q, k, v, ONE_SEGMENT, projection).out, expected, tolerance)


def test_performer_converges_to_attention():
    q, k, v = torch.randn(3, 40, 1, 4) * 0.6
    exact = functional.attention(q, k, v, ONE_SEGMENT)
    estimate = functional.performer(q, k, v, ONE_SEGMENT, functional.draw_projection(20_000, 4))
    for name, got, wanted in zip(exact._fields, estimate, exact, strict=True):
        assert_near(name, got, wanted, 0.01)


def test_projection_rows_are_isotropic():
    """Without the sign correction, each block's first entry is always negative."""
    assert float(functional.draw_projection(4_000, 4)[::4, 0].mean()) == pytest.approx(0, abs=0.1)


def test_published_feature_count_and_threshold():
    assert functional.feature_count(16) == 44
    assert int(functional.switch_threshold(16, 44)) == 95


def test_a_sampled_segment_switches_by_its_true_size():
    qkv, projection = torch.randn(40, 3, 1, 4), functional.draw_projection(5, 4)
    sampled = Segments(ONE_SEGMENT.index, true_sizes=torch.tensor([500]))
    expected = functional.performer(*qkv.unbind(1), ONE_SEGMENT, projection).out
    assert torch.equal(functional.packed(qkv, sampled, projection, 100).out, expected)
    assert not torch.allclose(functional.packed(qkv, ONE_SEGMENT, projection, 100).out, expected)


def test_operator_registration():
    segments = shuffled_segments([3, 1, 20])
    qkv, bias = torch.randn(24, 3, 2, 5, requires_grad=True), torch.randn(24, 2, requires_grad=True)
    order, offsets, *exact = functional.layout_of(segments, 10)
    arguments = qkv, bias, torch.randn(8, 5), order, offsets, torch.tensor([7]), *exact, 0.4, 0.2
    assert set(torch.library.opcheck(torch.ops.hedgerow.attend, arguments).values()) == {"SUCCESS"}


@pytest.mark.parametrize(
    "wrong", [{"qkv": torch.randn(39, 3, 1, 4)}, {"key_bias": torch.randn(40)}, {"projection": torch.randn(3, 5)}]
)
def test_wrong_shapes_never_reach_a_kernel(wrong):
    arguments = {"qkv": torch.randn(40, 3, 1, 4), "projection": torch.randn(3, 4), **wrong}
    with pytest.raises(ValueError, match="Expected"):
        functional.packed(segments=ONE_SEGMENT, threshold=5, **arguments)


def test_building_an_exchanger_loads_no_kernel_library():
    program = "import sys, hedgerow_exchangers as x; x.Switch(8); assert not {'numba', 'triton'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
