"""Keys, labels, splits, side tables and the choice of features."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import hedgerow
from hedgerow import HedgerowError

PAIRS = pd.DataFrame({"hyperedge": ["e1", "e1", "e2", "e2"], "node": ["a", "b", "b", "c"]})


def notes(store):
    return " ".join(store.metadata["notes"])


@pytest.fixture
def tickets():
    random = np.random.default_rng(0)
    node = random.integers(40, size=300)
    return pd.DataFrame(
        {
            "hyperedge": random.integers(80, size=300),
            "node": node,
            "role": random.choice(["owner", "reviewer", "watcher"], 300),
            "hours": random.normal(size=300),
            "team": random.choice(list("pqrs"), 300),
        }
    )


def test_ids_come_back_exactly_as_written(write):
    ids = ["007", "7", "7.0", "1e3", "NA", "null", " a", "a", "12345678901234567890", "TRUE"]
    graph = hedgerow.load(write("t.csv", "hyperedge,node\n" + "".join(f"e,{node}\n" for node in ids)))
    assert list(graph.ids("node")["node"]) == ids
    assert "' a', 'a' look alike" in notes(graph)


def test_a_changed_file_is_read_again(write):
    for rows in (3, 4):
        path = write("t.csv", "hyperedge,node\n" + "".join(f"e,{node}\n" for node in range(rows)))
        assert hedgerow.load(path).count("incidence") == rows


def test_keys_of_several_columns(plain):
    frame = pd.DataFrame({"year": [1, 11, 1, 1], "code": ["11", "1", "11", None], "node": list("abcd")})
    graph = hedgerow.load(frame, hyperedge=["year", "code"])
    assert plain(graph.index("hyperedge")) == [0, 1, 0, 2]
    assert plain(dict(graph.ids("hyperedge"))) == {"year": ["1", "11", "1"], "code": ["11", "1", ""]}


def test_a_repeated_member_keeps_both_labels(plain):
    graph = hedgerow.load(pd.DataFrame({"hyperedge": "e1", "node": "a", "role": ["host", "guest"]}), label="role")
    assert plain(graph.table("incidence").labels) == ["host", "guest"]


def test_a_row_with_one_key_declares_it(write, plain):
    graph = hedgerow.load(write("t.csv", "hyperedge,node,kind\ne1,a,x\ne2,,\n,z,y\n"), node_label="kind")
    assert [graph.count(level) for level in hedgerow.LEVELS] == [2, 2, 1]
    assert plain(graph.table("node").labels) == ["x", "y"]
    assert "line 3" in notes(graph)


def test_labels_are_classes_and_blanks_are_unlabelled(write, plain):
    graph = hedgerow.load(write("t.csv", "hyperedge,node,y\ne,a,1.0\ne,b,\ne,c,1\ne,d,Yes\ne,f,yes\n"), label="y")
    assert plain(graph.table("incidence").labels) == ["1", None, "1", "Yes", "yes"]
    assert "'Yes', 'yes' look alike" in notes(graph)


def test_side_tables_join_by_id(plain):
    nodes = pd.DataFrame({"Node": ["b", "a", "z"], "age": [30, 41, 57], "kind": ["x", "x", "y"]})
    hyperedges = pd.DataFrame({"hyperedge": ["e2", "e1", "empty"], "weight": [2, 5, 5]})
    graph = hedgerow.load(PAIRS, nodes=nodes, hyperedges=hyperedges, node_label="kind")
    table = plain(graph.table("node"))
    assert table["ids"] == {"node": ["b", "a", "z", "c"]}
    assert table["columns"] == {"age": [30, 41, 57, None]}
    assert table["labels"] == ["x", "x", "y", None]
    assert plain(graph.table("hyperedge").columns["weight"]) == [2, 5, 5]
    assert list(graph.ids("incidence")["node"]) == list(PAIRS.node)
    assert "('z') that no membership names" in notes(graph)
    assert "no row for 1 node ('c')" in notes(graph)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nodes": pd.DataFrame({"node": ["A1", "B1"], "y": [0, 1]}), "node_label": "y"}, "No node .* 'A1'.* 'a'"),
        ({"nodes": pd.DataFrame({"node": ["a", "b", "a"], "x": [1, 2, 3]})}, "row 3: node 'a' already has row 1"),
        ({"nodes": pd.DataFrame({"node": ["a", None], "x": [1, 2]})}, "row 2: the node has no id"),
        ({"nodes": pd.DataFrame({"id": ["a"]})}, "no column 'node'"),
        ({"nodes": "missing.csv"}, "missing.csv"),
        ({"node_label": "part"}, "row 3: 'part' differs from row 2.*node 'b'"),
        ({"label": "node"}, "two roles"),
        ({"keep": "nope"}, r"no column 'nope' \(--keep\)"),
        ({"lable": "y"}, "Did you mean 'label'"),
        ({"label": "part", "split_column": "y"}, "'0' .* is not train, valid, test"),
        ({"label": "y", "split_column": "mixed"}, "one value for each hyperedge"),
    ],
)
def test_mistakes_are_named(options, message):
    frame = PAIRS.assign(part=["train", "train", "test", "test"], y=[0, 1, 0, 1], mixed=["train", "test"] * 2)
    with pytest.raises(HedgerowError, match=message):
        hedgerow.load(frame, **options)


def test_the_split_goes_to_the_labelled_level(plain):
    parts = pd.DataFrame({"hyperedge": ["e2", "e1"], "part": ["Test", "val"]})
    graph = hedgerow.load(PAIRS.assign(y=[0, 1, 1, 0]), hyperedges=parts, label="y", split_column="part")
    assert plain(graph.table("incidence").split) == [1, 1, 2, 2]
    assert not graph.table("hyperedge").columns
    frame = PAIRS.assign(y=list("xyyx"), part=["train", None, "test", None])
    assert plain(hedgerow.load(frame, node_label="y", split_column="part").table("node").split) == [0, 2, -1]


@pytest.mark.parametrize(
    ("cells", "separator"),
    [
        (["a, b", "b,a", ""], None),
        (["a;b;", "b ; a", None], ";"),
        (["a  b", "b a", ""], " "),
        (["['a', 'b']", '["b", "a"]', "[]"], None),
        ([["a", "b"], ["b", "a"], []], None),
    ],
)
def test_members_in_one_cell(plain, cells, separator):
    frame = pd.DataFrame({"items": cells, "y": ["x", "y", "x"], "size": [2.5, 1, 0]})
    graph = hedgerow.load(frame, members="items", member_separator=separator, label="y")
    assert plain(graph.index("hyperedge")) == [0, 0, 1, 1]
    assert list(graph.ids("incidence")["items"]) == ["a", "b", "b", "a"]
    assert plain(graph.table("hyperedge").labels) == ["x", "y", "x"]
    assert list(graph.table("hyperedge").columns) == ["size"]


@pytest.mark.parametrize("cell", ["a|b", "Doe, J; Roe, A", "a b"])
def test_the_member_separator_is_not_guessed(cell):
    with pytest.raises(HedgerowError, match="--member-separator"):
        hedgerow.load(pd.DataFrame({"items": [cell]}), members="items")


def test_keys_and_leaks_are_named_and_left_out(tickets):
    noisy = tickets.role.str.upper().where(np.arange(300) % 50 > 0, "WATCHER")
    frame = tickets.assign(
        line=np.arange(300) + 2,
        reference=[f"R-{row}" for row in range(300)],
        name="user " + tickets.node.astype(str),
        shouted=noisy,
        code=pd.factorize(tickets.role)[0] * 10,
        partial=tickets.role.where(tickets.hours > 0),
        country="NO",
        tags=[["a"], []] * 150,
        amount=np.random.default_rng(1).permutation(10**5)[:300],
        postcode=["01234", "56789"] * 150,
    )
    graph = hedgerow.load(frame, label="role")
    table = graph.table("incidence")
    assert list(table.columns) == ["hours", "team", "tags", "amount", "postcode"]
    assert set(table.attributes) == {"line", "reference", "name", "shouted", "code", "partial", "country"}
    assert "'shouted', 'code', 'partial': it all but equals the label 'role'" in notes(graph)
    assert "'name': it only identifies nodes" in notes(graph)
    assert "as categories: 'team', 'postcode'" in notes(graph)
    kept = hedgerow.load(frame, label="role", keep=["code", "LINE"], ignore="team").table("incidence")
    assert list(kept.columns) == ["hours", "line", "code", "tags", "amount", "postcode"]


def test_one_hot_copies_of_a_label_are_left_out(tickets):
    frame = tickets.assign(
        is_owner=(tickets.role == "owner").astype(int),
        is_reviewer=tickets.role == "reviewer",
        watches=np.where(tickets.role == "watcher", "x", None),
        some_owners=(tickets.role == "owner") & (tickets.hours > 0),
    )
    graph = hedgerow.load(frame, label="role")
    assert list(graph.table("incidence").columns) == ["hours", "team", "some_owners"]
    assert "'is_owner', 'is_reviewer', 'watches': it all but equals the label 'role'" in notes(graph)


def test_leaks_across_levels_and_of_numeric_labels(tickets):
    nodes = pd.DataFrame({"node": range(40), "score": np.arange(40) ** 1.5})
    frame = tickets.assign(near=tickets.node**1.5 + tickets.hours)
    assert list(hedgerow.load(frame, nodes=nodes, node_label="score").table("incidence").attributes) == ["near"]


class TestFeatureArrays:
    values = np.array([[1.0, 0], [2, 0], [0, 3]])

    def test_by_id_by_table_order_and_by_number(self, tmp_path):
        np.savez(tmp_path / "x.npz", ids=["c", "a", "b"], features=self.values)
        np.save(tmp_path / "x.npy", self.values)
        sparse.save_npz(tmp_path / "s.npz", sparse.csr_array(self.values))
        order = pd.DataFrame({"node": ["c", "a", "b"]})
        for frame, nodes, name in [
            (PAIRS, None, "x.npz"),
            (PAIRS, order, "x.npy"),
            (PAIRS, order, "s.npz"),
            (PAIRS.assign(node=[1, 2, 2, 0]), None, "x.npy"),
        ]:
            graph = hedgerow.load(frame, nodes=nodes, node_features=tmp_path / name)
            features = graph.table("node").features
            assert sparse.issparse(features) == (name == "s.npz")
            np.testing.assert_array_equal(
                sparse.csr_array(features).toarray()[graph.index("node")], self.values[[1, 2, 2, 0]]
            )

    @pytest.mark.parametrize(
        ("arrays", "message"),
        [
            ({"ids": ["a", "b", "x"], "features": values}, "no row for node 'c'"),
            ({"ids": ["a", "b", "b"], "features": values}, "'b' twice"),
            ({"ids": ["a", "b", "c"], "features": values * [[1], [np.nan], [1]]}, "row 2: a feature is NaN"),
            ({"ids": np.array(["a", "b", "c"], object), "features": values}, "Python objects"),
            ({"features": values}, "no row for node 'a'"),
            ({"features": values[:2]}, "2 rows for 3 nodes"),
        ],
    )
    def test_mistakes_are_named(self, tmp_path, arrays, message):
        np.savez(tmp_path / "x.npz", **arrays)
        with pytest.raises(HedgerowError, match=message):
            hedgerow.load(PAIRS, node_features=tmp_path / "x.npz")


class TestLike:
    TRAINING = "ticket;who;role;cost;day;grade;part\n1;é;x;1,5;25/01/2024;A;train\n2;b;y;2;26/01/2024;B;test\n"

    @pytest.fixture
    def trained(self, write, tmp_path):
        nodes = pd.DataFrame({"who": ["é", "b"], "age": [30, 40]})
        path = write("old.csv", self.TRAINING.encode("cp1252"))
        roles = {"hyperedge": "ticket", "node": "who", "label": "role", "split_column": "part"}
        hedgerow.save(hedgerow.load(path, nodes=nodes, encoding="cp1252", **roles), tmp_path / "old.h5")
        return hedgerow.load(tmp_path / "old.h5")

    def test_keeps_roles_types_and_spellings(self, trained, write, plain):
        text = "WHO;Ticket;Cost;day;grade;extra\nè;3;1,250;01/02/2024;7;p\nb;3;1,250;01/02/2024;8;q\n"
        new = hedgerow.load(write("new.csv", text.encode("cp1252")), like=trained)
        assert list(new.ids("node")["who"]) == ["è", "b"]
        columns = new.table("incidence").columns
        assert plain(columns["cost"]) == [1.25, 1.25]
        assert columns["day"][0] == np.datetime64("2024-02-01")
        assert plain(columns["grade"]) == ["7", "8"]
        assert set(columns) == set(trained.table("incidence").columns)
        assert not new.labelled_levels()

    def test_reads_labels_when_they_are_there(self, trained, write, plain):
        new = hedgerow.load(write("new.csv", self.TRAINING), like=trained, encoding="utf-8")
        assert plain(new.table("incidence")) == plain(trained.table("incidence"))

    def test_a_missing_feature_is_refused_unless_ignored(self, trained):
        frame = pd.DataFrame({"ticket": [3], "who": "b", "cost": 1, "grade": "A"})
        with pytest.raises(HedgerowError, match=r"no column 'day' \(a feature of the run"):
            hedgerow.load(frame, like=trained)
        assert set(hedgerow.load(frame, like=trained, ignore="day").table("incidence").columns) == {"cost", "grade"}

    def test_members_shape(self, plain):
        frame = pd.DataFrame({"items": ["a|b", "c"], "y": ["x", "y"]})
        trained = hedgerow.load(frame, members="items", member_separator="|", label="y")
        new = hedgerow.load(pd.DataFrame({"items": ["c|d"]}), like=trained)
        assert list(new.ids("node")["items"]) == ["c", "d"]
        assert not new.table("hyperedge").ids


def test_senate_assignments(real_data):
    path = real_data("senate-assignments") / "senate_committees_modern.csv"
    graph = hedgerow.load(path, hyperedge=["Congress", "Committee Code"], node="ID #", label="Senior Party Member")
    assert [graph.count(level) for level in hedgerow.LEVELS] == [261, 315, 5430]
    assert len(set(zip(graph.index("node"), graph.index("hyperedge"), strict=True))) == 5404
    assert "line 3661" in notes(graph)
    assert graph.table("incidence").columns["Name"].kind == "text"
    assert graph.table("incidence").columns["Date of Appointment"][0] == np.datetime64("1993-01-07")
