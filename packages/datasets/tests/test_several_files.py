"""One table in a folder, behind a wildcard, or in a list of files."""

import gzip

import pandas as pd
import pytest

import hedgerow
from hedgerow import HedgerowError

FRAME = pd.DataFrame(
    {
        "hyperedge": [1, 1, 2, 2],
        "node": ["a", "b", "b", "c"],
        "role": ["x", "y", "y", "x"],
        "hours": [1.5, 2, 4, 3],
        "year": [2023, 2023, 2024, 2024],
    }
)


@pytest.fixture
def expected(plain):
    return plain(hedgerow.load(FRAME, label="role"))


@pytest.mark.parametrize("largest_in_memory", [0, 2**27])
@pytest.mark.parametrize("ending", ["csv", "csv.gz", "snappy.parquet"])
def test_a_folder_as_spark_writes_it(write, tmp_path, plain, expected, monkeypatch, ending, largest_in_memory):
    monkeypatch.setattr("hedgerow_datasets._tables.streams.LARGEST_IN_MEMORY", largest_in_memory)
    monkeypatch.setenv("HEDGEROW_SCRATCH", str(tmp_path / "scratch"))
    for name in ("_SUCCESS", f"part-3.{ending}"):
        write(f"t/{name}", "")
    for name in (f".part-0.{ending}.crc", f"_temporary/0/part-9.{ending}", "README.txt"):
        write(f"t/{name}", "not a table")
    files = [tmp_path / f"t/part-{number}.{ending}" for number in range(3)]
    for file, part in zip(files, (FRAME[:0], FRAME[:3], FRAME[3:]), strict=True):
        (part.to_parquet if "parquet" in ending else part.to_csv)(file, index=False)
    for source in (tmp_path / "t", f"{tmp_path}/t/*", f"{tmp_path}/**/part-[0-2]*", files, list(map(str, files))):
        assert plain(hedgerow.load(source, label="role")) == expected


def test_partitions_are_columns(tmp_path, plain, expected):
    FRAME.to_parquet(tmp_path / "t.parquet", partition_cols=["year"])
    assert plain(hedgerow.load(tmp_path / "t.parquet", label="role")) == expected
    FRAME.assign(role=["a/b", None, "c", "c"]).to_parquet(tmp_path / "u", partition_cols=["hyperedge", "role"])
    graph = hedgerow.load(tmp_path / "u", label="role")
    assert sorted(plain(graph.table("incidence").labels), key=str) == [None, "a/b", "c", "c"]
    assert graph.metadata["python_types"]["hyperedge"]["ids"] == {"hyperedge": {"dtype": "int64"}}


def test_columns_are_matched_by_name(write, tmp_path, plain):
    FRAME[:2].drop(columns="year").to_parquet(tmp_path / "a.parquet")
    later = write("b.csv.gz", gzip.compress(b"Hours;Node;Hyperedge\n4;b;1\n"))
    graph = hedgerow.load([tmp_path / "a.parquet", later], label="role")
    assert plain(graph.index("hyperedge")) == [0, 0, 0]
    assert plain(graph.table("incidence").labels) == ["x", "y", None]
    assert plain(graph.table("incidence").columns) == {"hours": [1.5, 2, 4]}
    assert "b.csv.gz has no column 'role'" in " ".join(graph.metadata["notes"])


def test_a_side_table_in_parts(write, tmp_path, plain):
    files = [write("n/1.csv", "node,age\na,30\nb,41\n"), write("n/2.csv", "node,age\nb,41\nc,7\n")]
    for nodes in (tmp_path / "n", f"{tmp_path}/n/*.csv", [files]):
        assert plain(hedgerow.load(FRAME, nodes=nodes).table("node").columns) == {"age": [30, 41, 7]}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("b.csv", "node,age\na,3\n", r"no column 'hyperedge'.*b\.csv"),
        ("b.csv", "hyperedge,node,part\nf,a,test\ng,a,later\n", r"line 3 of .*b\.csv: 'later'"),
        ("_delta_log/0.json", "{}", "Delta table"),
    ],
)
def test_a_mistake_names_its_file(write, tmp_path, name, text, message):
    write("t/a.csv", "hyperedge,node,part\ne,a,train\n")
    write(f"t/{name}", text)
    with pytest.raises(HedgerowError, match=message):
        hedgerow.load(tmp_path / "t", split_column="part")


def test_only_tables_come_in_parts(write, tmp_path):
    files = [write(name, "1 2\n1 2\n") for name in ("a.hgr", "b.hgr")]
    assert hedgerow.load(tmp_path / "a*").count("node") == 2
    with pytest.raises(HedgerowError, match="reads one file"):
        hedgerow.load(files)
    with pytest.raises(HedgerowError, match="no file"):
        hedgerow.load(tmp_path / "*.csv")


@pytest.mark.parametrize("format", hedgerow.plugins("formats"))
def test_no_format_ends_in_a_traceback(write, tmp_path, format):
    file = write("t/a.bin", b'\xff\x00"\n\x01')
    (tmp_path / "empty").mkdir()
    for source in (file, file.parent, tmp_path / "empty", write("none.bin", ""), [file, write("b.bin", b"\xff")]):
        with pytest.raises(HedgerowError):
            hedgerow.load(source, format=format)
