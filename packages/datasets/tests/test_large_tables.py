"""What a large table goes through, forced on small ones: the result, the notes and the errors stay the same."""

import contextlib
import pickle
import shutil
from types import SimpleNamespace

import h5py
import numpy as np
import pandas as pd
import pytest

import hedgerow
from hedgerow import HedgerowError, Hypergraph
from hedgerow_datasets._long_arrays import release
from hedgerow_datasets._packed_texts import PackedTexts

ROWS = 300
LOWERED = {
    "hedgerow._data.chunks.ROWS_PER_CHUNK": 23,
    "hedgerow._base.scratch._LARGEST_IN_MEMORY": 200,
    "hedgerow_datasets._store_layout.MOST_INCIDENCES_OF_SMALL": 10,
    "hedgerow_datasets._tables.streams.BATCH_BYTES": 5000,
    "hedgerow_datasets._tables.streams.LARGEST_IN_MEMORY": 0,
    "hedgerow_datasets._tables.distinct.LEAST_ROUND_BYTES": 100,
    "hedgerow_datasets._tables.distinct.MOST_ROUND_BYTES": 100,
}


@pytest.fixture
def as_if_large(tmp_path, monkeypatch):
    monkeypatch.setenv("HEDGEROW_SCRATCH", str(tmp_path / "scratch"))

    @contextlib.contextmanager
    def lowered():
        with monkeypatch.context() as patch:
            for name, value in LOWERED.items():
                patch.setattr(name, value)
            yield
        assert not list(tmp_path.glob("scratch/*"))

    return lowered


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    ticket, account = random.integers(80, size=ROWS), random.integers(40, size=ROWS)
    role = random.choice(["owner", "reviewer", "watcher"], ROWS)
    frame = pd.DataFrame(
        {
            "hyperedge": [f"T{number}" for number in ticket],
            "node": [f"é{number}" for number in account],
            "role": role,
            "kind": account % 3,
            "part": np.array(["train", "valid", "test"])[ticket % 3],
            "hours": random.normal(size=ROWS).round(2),
            "late": np.where(np.arange(ROWS) < 200, np.nan, random.integers(5, size=ROWS)),
            "day": np.datetime64("2024-01-01") + random.integers(90, size=ROWS),
            "cost": random.choice(["1,200.5", "n/a", "3"], ROWS),
            "line": np.arange(ROWS),
            "reference": [f"R-{row}" for row in range(ROWS)],
            "account_id": account * 1000,
            "is_owner": role == "owner",
            "odd": np.where(np.arange(ROWS) == 280, "about 3", random.integers(9, size=ROWS).astype(str)),
            "remark": [
                f" the printer on floor {row % 250} {'jams' if row % 2 else 'stops'} again" for row in range(ROWS)
            ],
            "vector": [f"[{row % 7}.5, 1]" for row in range(ROWS)],
            "team": pd.Categorical(random.choice(list("pqrs"), ROWS)),
        }
    )
    frame.loc[[70, 250], "node"] = [None, "É1"]
    return frame.reindex([*range(50), -1, *range(50, ROWS)]).reset_index(drop=True)


def saved(frame, path):
    frame.to_csv(path, index=False) if path.suffix == ".csv" else frame.to_parquet(path, row_group_size=70)
    return path


NODES = pd.DataFrame(
    {"node": [f"é{number}" for number in range(5, 50)], "age": np.arange(45) % 7, "group": list("xyz") * 15}
)


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
@pytest.mark.parametrize(
    "options",
    [
        {"label": "role", "split_column": "part"},
        {"node_label": "kind", "hyperedge": ["hyperedge", "late"], "keep": "reference"},
        {"nodes": NODES, "node_label": "group", "label": "hours"},
    ],
)
def test_gives_what_a_small_table_gives(frame, tmp_path, as_if_large, plain, name, options):
    path = saved(frame, tmp_path / name)
    small = hedgerow.load(path, **options)
    facts = hedgerow.describe(small)
    with as_if_large():
        large = hedgerow.load(path, **options)
        hedgerow.save(large, tmp_path / "large.h5")
        hedgerow.save(hedgerow.load(tmp_path / "large.h5"), tmp_path / "copy.h5")
        assert isinstance(small, Hypergraph)
        assert not isinstance(large, Hypergraph)
        for store in (large, pickle.loads(pickle.dumps(large)), hedgerow.load(tmp_path / "copy.h5")):
            rows = np.array([7, 0, 7])
            assert plain(store.gather("node", rows)) == plain(small.gather("node", rows))
            assert plain(store) == plain(small)
            assert store.metadata == small.metadata
            assert hedgerow.describe(store) == facts
            for side in hedgerow.SIDES:
                assert plain(store.grouping(side).order) == plain(np.argsort(small.index(side), kind="stable"))
                assert plain(store.grouping(side).offsets) == plain(small.grouping(side).offsets)
    assert (tmp_path / "large.h5").read_bytes() == (tmp_path / "copy.h5").read_bytes()


@pytest.mark.parametrize("spell", [", ".join, str, list])
def test_members_in_one_cell(frame, tmp_path, as_if_large, plain, spell):
    members = frame.dropna(subset="node").groupby("hyperedge").node.agg(list).map(spell).reset_index()
    path = saved(members, tmp_path / "t.parquet")
    small = hedgerow.load(path, hyperedge="hyperedge", members="node")
    with as_if_large():
        assert plain(hedgerow.load(path, hyperedge="hyperedge", members="node")) == plain(small)


@pytest.mark.parametrize(("column", "cell"), [("kind", "9"), ("part", "later")])
def test_a_late_mistake_gets_the_same_message(frame, tmp_path, as_if_large, column, cell):
    frame = frame.astype({column: object})
    frame.loc[280, column] = cell
    path = saved(frame, tmp_path / "t.csv")
    messages = []
    for size in (contextlib.nullcontext, as_if_large):
        with size(), pytest.raises(HedgerowError, match="line 282") as error:
            hedgerow.load(path, node_label="kind", label="role", split_column="part")
        messages.append(str(error.value))
    assert messages[0] == messages[1]


def test_only_a_large_store_has_narrow_indices(frame, tmp_path, as_if_large):
    graph = hedgerow.load(frame)
    for size, dtype in ((contextlib.nullcontext, np.int64), (as_if_large, np.int32)):
        with size():
            hedgerow.save(graph, tmp_path / "t.h5", force=True)
        with h5py.File(tmp_path / "t.h5") as file:
            assert {part.dtype.type for side in hedgerow.SIDES for part in file[f"by_{side}"].values()} == {dtype}


def test_texts_do_not_become_python_strings(frame, tmp_path, as_if_large, monkeypatch):
    monkeypatch.setattr(PackedTexts, "__call__", lambda texts: pytest.fail("Texts were unpacked."))
    with as_if_large():
        hedgerow.save(hedgerow.load(frame), tmp_path / "t.h5")
        hedgerow.save(store := hedgerow.load(tmp_path / "t.h5"), tmp_path / "copy.h5")
        store.gather("incidence", np.array([3]))


def test_offsets_are_checked_across_chunks(frame, tmp_path, as_if_large):
    hedgerow.save(hedgerow.load(frame), path := tmp_path / "t.h5")
    with h5py.File(path, "r+") as file:
        file["by_node/offsets"][23] = 0
    with as_if_large(), pytest.raises(HedgerowError, match="out of order"):
        hedgerow.load(path).grouping("node")


def test_a_full_disk_is_refused_first(frame, tmp_path, as_if_large, monkeypatch):
    path, graph = saved(frame, tmp_path / "t.parquet"), hedgerow.load(frame)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=1000))
    with as_if_large(), pytest.raises(HedgerowError, match="HEDGEROW_SCRATCH"):
        hedgerow.load(path)
    with pytest.raises(HedgerowError, match=r"Writing t\.h5 needs"):
        hedgerow.save(graph, tmp_path / "out" / "t.h5")
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize("mode", ["r+", "c"])
def test_releasing_pages_loses_no_change(tmp_path, mode):
    np.save(tmp_path / "x.npy", np.zeros(5000))
    values = np.load(tmp_path / "x.npy", mmap_mode=mode)
    values[:] = 1
    release(np.asarray(values)[100:])
    assert values.all()
