import subprocess
import sys

import numpy as np
import pytest

import hedgerow
from hedgerow import Batch, HedgerowError, Hypergraph, Table, Virtual

# e0 = {0, 1}, e1 = {1}, e2 = {}; node 2 is isolated
SMALL = Hypergraph([0, 1, 0], [0, 1, 1], nodes=Table(3), hyperedges=Table(3))


def test_gathers_the_members_of_chosen_hyperedges():
    order, offsets = SMALL.incidences_of("hyperedge", [1, 2, 0])
    assert (order.tolist(), offsets.tolist()) == ([1, 0, 2], [0, 1, 1, 3])


def test_dual_exchanges_the_sides():
    data = SMALL.replace("node", labels=["x", "y", None])
    assert data.dual().hyperedge_index.tolist() == [0, 1, 1]
    assert data.dual().hyperedges.labels.texts().tolist() == ["x", "y", None]


def test_is_read_only_and_leaves_the_callers_arrays_writable():
    index = np.array([0, 1])
    with pytest.raises(ValueError, match="read-only"):
        Hypergraph(index, index).node_index[0] = 1
    assert index.flags.writeable


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Hypergraph([0], [0, 1]), "1 entries for 2 incidences"),
        (lambda: Hypergraph([0], [-1]), "from 0 up"),
        (lambda: Hypergraph([0.5], [0]), "whole numbers"),
        (lambda: Hypergraph([0], [2], nodes=Table(2)), "only 2"),
        (lambda: Table(2, labels=["x"]), "'labels' has 1 rows"),
        (lambda: Table(1, features=[[np.inf]]), "NaN or infinite"),
    ],
)
def test_bad_input_names_the_cause(build, cause):
    with pytest.raises(HedgerowError, match=cause):
        build()


def test_virtual_incidences_follow_the_real_ones():
    batch = Batch.of(SMALL, Virtual(node=True, hyperedge=True))
    assert batch.by_hyperedge.index.tolist() == [0, 1, 0, 3, 4, 5, 0, 1, 2]
    assert batch.by_node.index.tolist() == [0, 1, 1, 0, 1, 2, 3, 4, 5]
    assert [batch.rows(level) for level in hedgerow.LEVELS] == [range(3, 6), range(6, 9), range(3)]
    assert batch.real("node").sizes.tolist() == [1, 2, 0]


def test_self_loops_go_only_to_nodes_without_a_singleton():
    assert Batch.of(SMALL, Virtual(self_loops=True)).by_node.index.tolist() == [0, 1, 1, 0, 2]


def test_describe_counts_irregularities():
    members = [[0, 1], [1, 0], [2, 2], [1, 2], []]
    hyperedge, node = np.array([(e, v) for e, nodes in enumerate(members) for v in nodes]).T
    facts = hedgerow.describe(Hypergraph(hyperedge, node, nodes=Table(4, labels=list("xxyy")), hyperedges=Table(5)))
    counts = "incidences", "repeats", "duplicates", "singletons", "empty_hyperedges", "isolated_nodes"
    assert [facts[key] for key in counts] == [8, 1, 1, 1, 1, 1]
    assert facts["homophily"] == pytest.approx((1 + 2 / 3 + 1 / 2 + 1) / 4)
    assert facts["labels"]["node"]["classes"] == {"x": 2, "y": 2}


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def write_half(path):
        with hedgerow.atomic_write(path, force=True) as scratch:
            scratch.write_text("half")
            raise OSError(28, "No space left on device")

    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(HedgerowError, match="No space left"):
        write_half(path)
    with pytest.raises(HedgerowError, match="--force"), hedgerow.atomic_write(path):
        pass
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("kept.txt", "old")]


def test_holding_and_describing_data_imports_no_torch():
    program = "import sys, hedgerow as h; h.describe(h.Hypergraph([0], [0])); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
