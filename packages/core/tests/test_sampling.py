from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hedgerow
from hedgerow import HedgerowError, Hypergraph, Neighbourhoods, Table, Virtual
from hedgerow._sampling.draws import draw_positions

memberships = st.lists(st.tuples(st.integers(0, 11), st.integers(0, 9)), min_size=1, max_size=60)


def hypergraph(pairs):
    hyperedge, node = np.array(pairs).T
    return Hypergraph(hyperedge, node, nodes=Table(10, features=np.arange(10)[:, None]), hyperedges=Table(12))


def test_every_subset_of_a_segment_is_as_likely():
    draws = 20_000
    positions = draw_positions(np.full(draws, 100), np.full(draws, 5), 2, np.random.default_rng(0))
    counts = Counter(map(frozenset, positions.reshape(draws, 2).tolist()))
    assert set(counts) == {frozenset({a, b}) for a in range(100, 105) for b in range(100, a)}
    assert all(abs(count - draws / 10) < 150 for count in counts.values())


@given(memberships, st.sampled_from(hedgerow.LEVELS), st.lists(st.integers(0, 3), max_size=3))
def test_a_sample_is_a_part_of_the_store_that_knows_its_true_sizes(pairs, level, fanout):
    data, side = hypergraph(pairs), "node" if level == "node" else "hyperedge"
    seen = []
    for batch in Neighbourhoods(data, level, fanout, Virtual(node=True)).loader(range(data.count(side)), 4):
        assert all(len(set(rows.tolist())) == len(rows) for rows in batch.items.values())
        assert batch.features["node"][:, 0].tolist() == batch.items["node"].tolist()
        for at in hedgerow.SIDES:
            real, sizes = batch.real(at), data.grouping(at).sizes[batch.items[at]]
            assert batch.items[at][real.index.numpy()].tolist() == data.index(at)[batch.items["incidence"]].tolist()
            assert real.true_sizes.tolist() == sizes.tolist()
            assert batch.by(at).true_sizes[: len(sizes)].tolist() == (sizes + (at == "node")).tolist()
        seen += batch.items[level][: batch.seeds].tolist()
    assert sorted(seen) == list(range(data.count(level)))


def test_caps_hold_for_each_hop():
    hyperedge = np.arange(50).repeat(20)
    star = Hypergraph(hyperedge, np.where(np.arange(1000) % 20, np.arange(1000), 0))
    (batch,) = Neighbourhoods(star, "node", [3, 5]).loader([0], 1)
    assert batch.counts["hyperedge"] == 3
    assert set(batch.by_hyperedge.sizes.tolist()) <= {5, 6}  # the seed's own incidence may be drawn again, or not
    assert batch.by_node.at_true_size(batch.by_node.sum(torch.ones(batch.counts["incidence"])))[0] == 50


def test_a_huge_seed_brings_a_bounded_number_of_members():
    (batch,) = Neighbourhoods(Hypergraph(np.zeros(5000, int), np.arange(5000)), "incidence", [4]).loader([0], 1)
    assert batch.seeds == 256
    assert batch.items["incidence"].max() > 4000


def test_workers_draw_the_same_batches_and_each_pass_draws_afresh(planted):
    def passes(workers):
        loader = Neighbourhoods(planted("node"), "node", [2, 2]).loader(range(120), 50, workers=workers)
        assert isinstance(loader, torch.utils.data.DataLoader)
        assert len(loader) == 3
        return [[batch.items["incidence"].tolist() for batch in loader] for _ in range(2)]

    first, second = passes(0)
    assert first != second
    assert passes(1) == [first, second]


@pytest.mark.parametrize("seeds", [[], [-1], [120], ["p1"]])
def test_seeds_must_be_rows(planted, seeds):
    with pytest.raises(HedgerowError, match="row numbers of nodes"):
        Neighbourhoods(planted("node"), "node", [2]).loader(seeds, 4)


def test_the_model_check_finds_too_few_hops_and_a_step_on_the_wrong_side(toy_plugin):
    class Short(toy_plugin):
        hops = 1

    class Wrong(toy_plugin):
        def steps(self):
            return [step._replace(within="node") for step in super().steps()]

    hedgerow.testing.check_model(toy_plugin)
    with pytest.raises(AssertionError, match="no more than `hops`"):
        hedgerow.testing.check_model(Short)
    with pytest.raises(AssertionError, match="within its side"):
        hedgerow.testing.check_model(Wrong)


@given(memberships, st.sampled_from(hedgerow.LEVELS), st.randoms(use_true_random=False))
def test_label_counts_in_a_batch_are_those_of_the_whole(pairs, level, random):
    twins = [(12 + e, v) for e, v in pairs if e < 4]
    data = Hypergraph(*np.array(pairs + twins).T)
    shown = torch.tensor([[float(random.random() < 0.6)] for _ in range(data.count(level))])
    labels = torch.eye(3)[[random.randrange(3) for _ in shown]] * shown
    transform = hedgerow.find("transforms", "known-labels")()
    whole = transform.features(hedgerow.Batch.of(data), level, labels, shown)
    lookups = transform.lookups(data, level, lambda items: (labels[items.copy()], shown[items.copy()]))
    assert lookups.keys() == whole.keys()
    for at, look_up in lookups.items():
        rows = np.arange(data.count(at))[::-2].copy()
        torch.testing.assert_close(look_up(rows), whole[at][rows])
