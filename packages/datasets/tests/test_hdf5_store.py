import json
import pickle
import subprocess
import sys

import h5py
import numpy as np
import pytest
from scipy import sparse

import hedgerow
from hedgerow import Categorical, HedgerowError, Hypergraph, Table


@pytest.fixture
def graph():
    awkward = {
        "a/b": np.array([1.5, np.nan, -2]),
        ".": Categorical.of(["é", None, "\0"]),
        "": np.array(["2024-01-02", "NaT", "1960-05-06T07:08"], "datetime64[us]"),
    }
    return Hypergraph(
        [1, 0, 1, 1],
        [0, 1, 1, 0],
        nodes=Table(
            3,
            ids={"first\0": ["007", "", "z"], "second": ["🦔", "a\nb", "NA"]},
            columns=awkward,
            features=sparse.csr_array([[0, 1], [0, 0], [2, 0]]),
            labels=["x", None, "y"],
            label_name="kind",
            split=[0, -1, 2],
        ),
        hyperedges=Table(3, attributes={"blank": Categorical.of([None] * 3)}, features=np.eye(3)),
        incidences=Table(4, labels=[1, 2, 2, 1]),
        metadata={"name": "tiny", "nested": {"list": [1, None]}},
    )


@pytest.fixture
def path(graph, tmp_path):
    hedgerow.save(graph, tmp_path / "tiny.h5")
    return tmp_path / "tiny.h5"


def test_round_trips_everything(graph, path, plain):
    store = hedgerow.load(path)
    assert plain(store) == plain(graph)
    assert store.metadata == graph.metadata
    assert store.labelled_levels() == ["node", "incidence"]
    assert sparse.issparse(store.table("node").features)
    for side in hedgerow.SIDES:
        assert list(map(plain, store.grouping(side))) == list(map(plain, graph.grouping(side)))


def test_round_trips_an_empty_hypergraph(tmp_path, plain):
    empty = Hypergraph([], [], nodes=Table(0, ids={"node": []}, features=np.zeros((0, 2))))
    hedgerow.save(empty, tmp_path / "empty.h5")
    assert plain(hedgerow.load(tmp_path / "empty.h5")) == plain(empty)


@pytest.mark.parametrize("level", hedgerow.LEVELS)
@pytest.mark.parametrize("rows", [[2, 0, 2], []])
def test_gathers_as_memory_does(graph, path, plain, level, rows):
    rows = np.array(rows, int)
    assert plain(hedgerow.load(path).gather(level, rows)) == plain(graph.gather(level, rows))


def test_is_mapped_and_pickles_as_its_path(path, plain):
    store = hedgerow.load(path)
    assert not store.index("node").flags.owndata
    assert not store.index("node").flags.writeable
    assert len(pickle.dumps(store)) < 400
    assert plain(pickle.loads(pickle.dumps(store))) == plain(store)


def test_the_same_data_gives_the_same_bytes(graph, path):
    hedgerow.save(graph, path.with_name("again.h5"))
    assert path.read_bytes() == path.with_name("again.h5").read_bytes()


def test_refuses_a_newer_version(path):
    with h5py.File(path, "r+") as file:
        file.attrs["hedgerow_store_version"] = 99
    with pytest.raises(HedgerowError, match=r"version 99.*Upgrade"):
        hedgerow.load(path)


@pytest.mark.parametrize("share", [0, 0.1, 0.95])
def test_refuses_a_truncated_file(path, share):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(HedgerowError, match="damaged"):
        hedgerow.load(path)


def test_refuses_another_programs_file(tmp_path):
    h5py.File(tmp_path / "other.h5", "w").close()
    with pytest.raises(HedgerowError, match="another program"):
        hedgerow.load(tmp_path / "other.h5")


@pytest.mark.parametrize("how", ["external link", "soft link", "external storage", "virtual"])
def test_never_reads_another_file(path, write, how):
    other, name = write("other.h5", path.read_bytes()), "by_node/index"
    with h5py.File(path, "r+") as file:
        del file[name]
        if how == "external link":
            file[name] = h5py.ExternalLink(str(other), name)
        elif how == "soft link":
            file[name] = h5py.SoftLink("/by_hyperedge/index")
        elif how == "external storage":
            file.create_dataset(name, (4,), "i8", external=[(str(other), 0, 32)])
        else:
            layout = h5py.VirtualLayout((4,), "i8")
            layout[:] = h5py.VirtualSource(str(other), name, (4,))
            file.create_virtual_dataset(name, layout)
    with pytest.raises(HedgerowError, match="never followed"):
        hedgerow.load(path)


@pytest.mark.parametrize("name", ["by_node/index", "node/labels/codes", "node/ids/0/offsets", "node/features/indices"])
def test_refuses_indices_out_of_range(path, name):
    with h5py.File(path, "r+") as file:
        file[name][1] = 1000
    with pytest.raises(HedgerowError, match="damaged"):
        hedgerow.load(path).in_memory()


def replace(path, name, change):
    with h5py.File(path, "r+") as file:
        values = change(file[name][:])
        del file[name]
        file[name] = values


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        (["metadata", "reading"], {"options": {"nodes": "private.csv"}}),
        (["metadata", "reading"], {"options": {"hyperedge_features": "private.npy"}}),
        (["metadata", "reading"], {"options": {"encoding": 5}}),
        (["metadata", "reading"], {"spellings": {"node": []}}),
        (["metadata", "notes"], 5),
        (["metadata", "python_types"], {"node": {"labels": {}}}),
        (["metadata"], []),
        (["node", "columns"], ["a"]),
        (["node", "count"], 10**12),
        (["node", "columns", "a/b"], "int64"),
        (["hyperedge", "feature_width"], 2),
    ],
    ids=str,
)
def test_refuses_a_header_that_it_would_not_write(path, keys, value):
    def change(content):
        header = inner = json.loads(content.tobytes())
        for key in keys[:-1]:
            inner = inner[key]
        inner[keys[-1]] = value
        return np.frombuffer(json.dumps(header).encode(), np.uint8)

    replace(path, "header", change)
    with pytest.raises(HedgerowError, match="damaged"):
        hedgerow.load(path).in_memory()


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("by_node/index", [1, 0, 0, 1]),
        ("by_node/order", [0, 0, 1, 2]),
        ("by_hyperedge/offsets", [0, 2, 4, 4]),
        ("by_hyperedge/offsets", [0, 1, 3, 3]),
        ("node/split", np.int8([0, 3, 2])),
        ("node/split", np.int8([0, 2])),
        ("node/columns/0/values", [1.0, 2.0]),
        ("hyperedge/features/dense", np.eye(2, 3, dtype=np.float32)),
    ],
    ids=str,
)
def test_refuses_arrays_that_disagree(path, name, values):
    replace(path, name, lambda _: values)
    with pytest.raises(HedgerowError, match="damaged"):
        hedgerow.load(path).in_memory()


def test_arrays_agree_across_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr("hedgerow._data.chunks.ROWS_PER_CHUNK", 7)
    index = np.random.default_rng(0).integers(1, [[60], [4]], (2, 70))
    hedgerow.save(Hypergraph(*index, nodes=Table(6)), path := tmp_path / "t.h5")
    np.testing.assert_array_equal([hedgerow.load(path).index(side) for side in ("hyperedge", "node")], index)
    replace(path, "by_node/index", lambda values: np.roll(values, 1))
    with pytest.raises(HedgerowError, match="disagree"):
        hedgerow.load(path).grouping("node")


def test_a_full_disk_is_one_error_in_every_format(tmp_path):
    script = """
import resource, hedgerow, numpy as np
graph = hedgerow.Hypergraph(np.arange(5000), np.arange(5000))
for limit in (0, 1000, 10_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    for name in ("t.h5", "t.csv", "t.csv.gz", "t.parquet", "t.hif"):
        try:
            hedgerow.save(graph, name)
        except hedgerow.HedgerowError as error:
            print(error)
"""
    result = subprocess.run([sys.executable, "-Bc", script], capture_output=True, text=True, cwd=tmp_path, check=False)
    assert (result.returncode, result.stderr) == (0, "")
    assert ["File too large" in line and len(line) < 120 for line in result.stdout.splitlines()] == [True] * 15
    assert not list(tmp_path.iterdir())


def test_a_failed_write_leaves_nothing(tmp_path):
    with pytest.raises(HedgerowError, match="valid text"):
        hedgerow.save(Hypergraph([0], [0], nodes=Table(1, ids={"node": ["\ud800"]})), tmp_path / "out" / "bad.h5")
    assert not list((tmp_path / "out").iterdir())


def test_hooks_and_stores_import_nothing_heavy(path):
    script = f"""
import sys, hedgerow
for kind in ("formats", "datasets", "transforms"):
    assert hedgerow.plugins(kind)
for entry in hedgerow.plugins("formats").values():
    entry.factory().recognises(object())
hedgerow.load({str(path)!r}).in_memory()
print(*sorted(sys.modules.keys() & {{"torch", "numba", "duckdb", "gensim", "jsonschema", "pooch", "openpyxl"}}))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.strip() == b""
