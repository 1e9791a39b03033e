import pytest
import torch
from cases import assert_near, shuffled_segments

import hedgerow
from hedgerow.testing import check_exchanger
from hedgerow_exchangers import ISAB
from hedgerow_exchangers.ops.points import pool, score, spread

SIZES = [3, 0, 1, 40, 2, 0]


@pytest.mark.parametrize("device", ["cpu", *["cuda"] * torch.cuda.is_available()])
@pytest.mark.parametrize("points", [1, 4])
def test_keeps_the_contract(points, device):
    check_exchanger(hedgerow.find("exchangers", "isab"), points=points, device=device)


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.float32, 1e-6), (torch.bfloat16, 2e-2)]
)
@pytest.mark.parametrize("head_width", [3, 16, 37])
def test_products_and_their_gradients_equal_the_plain_ones(head_width, dtype, tolerance):
    segments = shuffled_segments(SIZES)
    member = torch.nn.functional.one_hot(segments.index, segments.count).double()
    weights, rows, points = torch.randn(46, 5, 2), torch.randn(46, 2, head_width), torch.randn(6, 5, 2, head_width)
    for product, formula, operands in (
        (score, "ihd,sphd,is->iph", (rows, points)),
        (spread, "iph,sphd,is->ihd", (weights, points)),
        (pool, "iph,ihd,is->sphd", (weights, rows)),
    ):
        given = [x.to(dtype, copy=True).requires_grad_() for x in operands]
        exact = [x.detach().double().requires_grad_() for x in given]
        out, expected = product(*given, segments), torch.einsum(formula, *exact, member)
        assert_near(formula, out, expected, tolerance)
        d_out = torch.randn_like(out)
        gradients = torch.autograd.grad(out, given, d_out), torch.autograd.grad(expected, exact, d_out.double())
        for got, wanted in zip(*gradients, strict=True):
            assert_near(f"a gradient of {formula}", got, wanted, tolerance)


def test_the_kernel_refuses_operands_of_the_wrong_shape():
    with pytest.raises(ValueError, match="Expected the shape"):
        score(torch.randn(46, 2, 8), torch.randn(5, 4, 2, 8), shuffled_segments(SIZES))


def test_compiles_with_torch_compile():
    isab, segments, x = ISAB(8, 2), shuffled_segments(SIZES), torch.randn(46, 8)
    assert_near("out", torch.compile(isab, backend="aot_eager")(x, segments), isab(x, segments), 1e-6)


@pytest.mark.parametrize(("options", "message"), [({"heads": 3}, "multiple"), ({"points": 0}, "inducing point")])
def test_says_what_is_wrong_with_its_settings(options, message):
    with pytest.raises(hedgerow.HedgerowError, match=message):
        ISAB(8, **options)
