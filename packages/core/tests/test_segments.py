import pytest
import scipy.sparse
import torch
from hypothesis import given
from hypothesis import strategies as st

import hedgerow
from hedgerow import Segments

INDICES = st.lists(st.integers(0, 5), max_size=25).map(lambda index: torch.tensor(index, dtype=torch.int64))


def assert_same_with_gradients(actual, expected, leaves):
    torch.testing.assert_close(actual, expected)
    if expected.requires_grad:
        cotangent = torch.randn_like(expected)
        torch.testing.assert_close(*(torch.autograd.grad(y, leaves, cotangent) for y in (actual, expected)))


@pytest.mark.parametrize(("how", "dense"), [("sum", torch.sum), ("mean", torch.mean), ("max", torch.amax)])
@given(index=INDICES, shape=st.sampled_from([(), (3,), (2, 2)]))
def test_reductions_equal_a_loop(how, dense, index, shape):
    x = torch.randint(-3, 3, (len(index), *shape)).double().requires_grad_()  # with ties
    rows = [dense(x[index == s], 0) if (index == s).any() else x.new_zeros(shape) for s in range(7)]
    assert_same_with_gradients(Segments(index, 7).reduce(x, how), torch.stack(rows), x)


@given(index=INDICES)
def test_softmax_equals_a_loop_at_large_scores(index):
    x = (1000 * index[:, None] + torch.randn(len(index), 2)).double().requires_grad_()
    expected = torch.zeros_like(x)
    for s in index.unique():
        expected[index == s] = x[index == s].softmax(0)
    assert_same_with_gradients(Segments(index, 7).softmax(x), expected, x)


@given(index=INDICES, weight_shape=st.sampled_from([None, (), (2,)]))
def test_gather_sum_equals_gather_then_sum(index, weight_shape):
    source = Segments(torch.randint(4, index.shape), 5)
    y = torch.randn(5, 2, 3, dtype=torch.float64, requires_grad=True)
    rows, weights, leaves = y[source.index], None, [y]
    if weight_shape is not None:
        weights = torch.randn((len(index), *weight_shape), dtype=torch.float64, requires_grad=True)
        rows, leaves = rows * weights.view(*weights.shape, *[1] * (3 - weights.ndim)), [y, weights]
    expected = y.new_zeros(7, 2, 3).index_add(0, index, rows)
    assert_same_with_gradients(Segments(index, 7).gather_sum(y, source, weights), expected, leaves)


def test_exposes_its_grouping():
    segments = Segments(torch.tensor([2, 0, 2]), 4)
    assert [x.tolist() for x in (segments.order, segments.offsets, segments.sizes, segments.true_sizes)] == [
        [1, 0, 2],
        [0, 1, 1, 3, 3],
        [1, 0, 2, 0],
        [1, 0, 2, 0],
    ]


def test_half_precision_adds_up_in_float32():
    segments = Segments(torch.zeros(100_000, dtype=torch.int64))
    for dtype in (torch.bfloat16, torch.float16):
        assert segments.mean(torch.ones(100_000, 1, dtype=dtype)).tolist() == [[1.0]]


@pytest.mark.parametrize("device", ["cpu", *["cuda"] * torch.cuda.is_available()])
def test_gradients_into_a_shared_node_repeat_exactly(device):
    by_node = Segments(torch.zeros(5_000, dtype=torch.int64, device=device))
    y, cotangent = torch.randn(1, 8, device=device, requires_grad=True), torch.randn(5_000, 8, device=device)
    assert torch.equal(*(torch.autograd.grad(by_node.broadcast(y), y, cotangent)[0] for _ in range(2)))


def test_sparse_features_give_what_dense_ones_do():
    matrix = scipy.sparse.random_array((6, 9), density=0.3, format="csr", dtype="float32", random_state=0)
    data = hedgerow.Hypergraph([0], [0], nodes=hedgerow.Table(6, features=matrix))
    extra, linear = {"node": torch.randn(6, 2)}, hedgerow.FeatureLinear(11, 4)
    sparse, dense = (hedgerow.Batch.of(data, keep_sparse=keep).with_columns(extra) for keep in (True, False))
    assert isinstance(sparse.features["node"], hedgerow.SparseFeatures)
    assert torch.equal(sparse.dense("node"), dense.features["node"])
    assert_same_with_gradients(*(linear(batch.features["node"]) for batch in (sparse, dense)), linear.weight)


def test_dropout_has_its_rate_and_one_mask_for_both_passes():
    x, dropout = torch.ones(333, 301, requires_grad=True), hedgerow.Dropout(0.3)
    out = dropout(x)
    assert float((out == 0).float().mean()) == pytest.approx(0.3, abs=0.005)
    assert float(out.detach().max()) == pytest.approx(1 / 0.7, rel=1e-4)
    assert torch.equal(torch.autograd.grad(out.sum(), x)[0], out)
    assert not torch.equal(dropout(x), out)
    assert torch.equal(dropout.eval()(x), x)
