"""AllSet is a special case of HMP with virtual incidences (Theorem 3 of the HMP paper).

The HMP class is unchanged: only its weights and exchangers are chosen. Each incidence carries its node's X and its
hyperedge's Y, and the layers take turns to replace one by pooling the other.
"""

import pytest
import torch
import torch.nn.functional as F

import hedgerow
from hedgerow_models import HMP, AllDeepSets, AllSetSettings, AllSetTransformer, HMPSettings

FEATURES, WIDTH, LAYERS = 5, 6, 2
# The columns of a state. ZERO and ONE are constant, which lets an exchanger undo HMP's LayerNorm.
ZERO, ONE, OF_VIRTUAL_NODE, OF_VIRTUAL_HYPEREDGE, ALONE = range(5)
X, Y = slice(5, 5 + WIDTH), slice(5 + WIDTH, 5 + 2 * WIDTH)


class Rule(hedgerow.Exchanger):
    """Has HMP's residual add `change(state, segments)` to some columns."""

    def __init__(self, *changes):
        super().__init__()
        self.changes = changes

    def forward(self, x, segments):
        state = (x - x[:, [ZERO]]) / (x[:, [ONE]] - x[:, [ZERO]])
        out = torch.zeros_like(x)
        for columns, change in self.changes:
            out[:, columns] = change(state, segments)
        return out


def is_alone(state, segments):
    real = 1 - state[:, OF_VIRTUAL_NODE].round() - state[:, OF_VIRTUAL_HYPEREDGE].round()
    return real * (segments.broadcast(segments.sum(real)) == 1)


def members(state, segments):
    return state[:, OF_VIRTUAL_NODE] < 0.5


def hyperedges(state, segments):
    """A virtual hyperedge is AllSet's self-loop, which a node that is alone in a real hyperedge does not get."""
    has_singleton = segments.broadcast(segments.sum(state[:, ALONE])) > 0.5
    return ~(has_singleton & (state[:, OF_VIRTUAL_HYPEREDGE] > 0.5))


def pooling(f, reads, writes, among):
    def change(state, segments):
        kept = among(state, segments)
        each_row = hedgerow.Segments(torch.arange(int(kept.sum())))
        pooled = f(state[kept, reads], each_row, hedgerow.Segments(segments.index[kept], segments.count))
        return segments.broadcast(pooled.relu()) - state[:, writes]

    return writes, change


@torch.no_grad()
def as_hmp(allset, schema):
    settings = HMPSettings(
        layers=2 * LAYERS, heads=1, head_width=Y.stop, exchanger="attention", virtual_hyperedge_incidences=True
    )
    hmp = HMP(schema, settings).double().eval()
    inner, _, outer = hmp.encode_incidences
    for linear in (inner, outer, hmp.encode["node"]):
        linear.weight.zero_()
        linear.bias.zero_()
    inner.weight[[OF_VIRTUAL_NODE, OF_VIRTUAL_HYPEREDGE], [0, 1]] = 1
    outer.weight.fill_diagonal_(1 / F.gelu(torch.ones((), dtype=torch.float64)).item())
    outer.bias[ONE] = hmp.encode["node"].bias[ONE] = 1
    hmp.encode["node"].weight[X].fill_diagonal_(1)
    hmp.spread["node"].exchanger = Rule((X, lambda state, _: state[:, X]))

    for k, f in enumerate(allset.half_layers):
        if k == 0:
            rules = Rule(pooling(f, slice(X.start, X.start + FEATURES), Y, members), (ALONE, is_alone)), Rule()
        elif k % 2 == 0:
            rules = Rule(pooling(f, X, Y, members)), Rule()
        else:
            rules = Rule(), Rule(pooling(f, Y, X, hyperedges))
        hmp.within_hyperedges[k].exchanger, hmp.within_nodes[k].exchanger = rules
    return hmp


@pytest.mark.parametrize("model_class", [AllDeepSets, AllSetTransformer])
@torch.no_grad()
def test_hmp_computes_allset(golden, model_class):
    case = golden("alldeepsets")
    allset = model_class(case.schema("node"), AllSetSettings(layers=LAYERS, width=WIDTH, heads=2)).double().eval()
    for parameter in allset.parameters():
        if parameter.ndim == 2:  # large beside the biases, or all nodes would end up alike
            parameter.normal_()
    expected = allset(case.batch(allset.virtual))
    assert expected.node.std(0).max() > 0.01, "nodes must differ for the comparison to mean anything"

    hmp = as_hmp(allset, case.schema("node"))
    batch = case.batch(hmp.virtual)
    states = hmp(batch).incidence
    for side, columns in (("node", X), ("hyperedge", Y)):
        real = expected.at(side)[: batch.counts[side]]
        torch.testing.assert_close(states[list(batch.rows(side)), columns], real, rtol=0, atol=1e-9)
