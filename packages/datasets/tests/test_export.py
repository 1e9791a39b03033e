import csv
import gzip

import numpy as np
import pandas as pd
import pytest

import hedgerow

FORMULAS = ["=1+1", " =A1", "\t=A1", "+A1", "-2+3", "@SUM(A1)", "-cmd|' /C calc'!A0"]
HARMLESS = ["@alice", "-5", "+47", "-1.5e3", "-", "=", "a=b", "a@b.org", "a\rb", "a\nb", 'say "hi"', "é"]


@pytest.mark.parametrize(("name", "delimiter"), [("out.csv", ","), ("out.tsv", "\t")])
def test_only_formulas_are_escaped(tmp_path, caplog, name, delimiter):
    frame = pd.DataFrame({"=id": FORMULAS + HARMLESS, "number": -0.5})
    before = frame.copy(deep=True)
    hedgerow.save(frame, tmp_path / name)
    with (tmp_path / name).open(newline="", encoding="utf-8") as file:
        ids, numbers = zip(*csv.reader(file, delimiter=delimiter), strict=True)
    assert list(ids) == ["'=id", *("'" + text for text in FORMULAS), *HARMLESS]
    assert set(numbers[1:]) == {"-0.5"}
    assert f"{len(FORMULAS) + 1} cells" in caplog.text
    pd.testing.assert_frame_equal(frame, before)


def test_no_warning_without_formulas_and_parquet_is_exact(tmp_path, caplog):
    hedgerow.save(pd.DataFrame({"id": HARMLESS}), tmp_path / "out.csv")
    hedgerow.save(pd.DataFrame({"id": FORMULAS}), tmp_path / "out.parquet")
    assert list(pd.read_parquet(tmp_path / "out.parquet").id) == FORMULAS
    assert not caplog.text


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.tsv", "out.parquet", "out.hif"])
def test_everything_survives_export_and_import(tmp_path, plain, name):
    graph = hedgerow.load(
        pd.DataFrame({"hyperedge": "e1", "node": ["007", "b", "b"], "role": list("xyx"), "weight": [0.5, None, 2]}),
        nodes=pd.DataFrame({"node": ["007", "b", "z"], "kind": ["p", None, "q"], "split": ["train", "valid", "test"]}),
        hyperedges=pd.DataFrame({"hyperedge": ["e1", "empty"]}),
        **(roles := {"label": "role", "node_label": "kind", "split_column": "split"}),
    )
    hedgerow.save(graph, tmp_path / name)
    again, expected = plain(hedgerow.load(tmp_path / name, **roles)), plain(graph)
    for level in hedgerow.LEVELS:
        again[level]["attributes"] = {}
    assert again == expected


def test_says_that_a_feature_matrix_is_not_exported(tmp_path, caplog):
    hedgerow.save(hedgerow.load("hyperchains", chains=4), tmp_path / "out.csv")
    assert "does not hold the node feature matrix" in caplog.text


def test_values_are_written_as_pandas_writes_them(tmp_path):
    random = np.random.default_rng(0)
    numbers = np.append(random.normal(size=1992) * 10.0 ** random.integers(-9, 20, 1992), [0, -0.0, 1, -7, 1e-4, 1e5])
    numbers = np.append(numbers, [np.nan, -np.inf])
    repeated = {
        "text": ["a,b", 'say "hi"', "a\nb", None, " x", "a\tb", "", "é"],
        "mixed": [1, "a", 2.0, None, True],
        "objects": [1, 2.5],
        "nothing": [None],
    }
    frame = pd.DataFrame({name: pd.Series(values * 2000, dtype=object)[:2000] for name, values in repeated.items()})
    frame = frame.assign(
        double=numbers,
        single=numbers.astype(np.float32),
        whole=np.arange(2000) - 5,
        optional=pd.array([1, None] * 1000),
        truth=numbers > 0,
        string=frame.text.astype("string"),
        category=frame.text.astype("category"),
        day=pd.to_datetime(["2020-01-02", None] * 1000),
        time=pd.to_datetime(["2020-01-02 03:04:05", "2021-01-01 00:00:00"] * 1000),
    )
    for table in (frame, frame[["text"]], frame[["nothing"]], frame[:0], frame[3:9]):
        hedgerow.save(table, tmp_path / "out.csv", force=True)
        assert (tmp_path / "out.csv").read_text("utf-8").split("\n") == table.to_csv(index=False).split("\n")


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.parquet"])
def test_pieces_make_the_file_that_the_whole_table_does(tmp_path, caplog, monkeypatch, name):
    frame = pd.DataFrame({"id": pd.Series([None, *FORMULAS, *HARMLESS], dtype=object), "number": np.float32(0.1)})
    hedgerow.save(frame, tmp_path / "whole" / name)
    warnings = caplog.messages
    caplog.clear()
    monkeypatch.setattr("hedgerow._data.chunks.ROWS_PER_CHUNK", 4)
    hedgerow.save((frame[a:b] for a, b in [(0, 0), (0, 1), (1, 3), (3, 99)]), tmp_path / "pieces" / name)
    whole, pieces = tmp_path / "whole" / name, tmp_path / "pieces" / name
    if name.endswith("parquet"):
        pd.testing.assert_frame_equal(pd.read_parquet(pieces), pd.read_parquet(whole))
    else:
        unpack = gzip.decompress if name.endswith("gz") else bytes
        assert unpack(pieces.read_bytes()) == unpack(whole.read_bytes())
    assert caplog.messages == warnings


@pytest.mark.parametrize(
    ("pieces", "message"),
    [([], "no table"), ([{"a": [1]}, {"b": [1]}], "different columns"), ([{"a": [1]}, {"a": ["x"]}], "its type")],
)
def test_pieces_must_be_of_one_table(tmp_path, pieces, message):
    with pytest.raises(hedgerow.HedgerowError, match=message):
        hedgerow.save(map(pd.DataFrame, pieces), tmp_path / "out.parquet")
    assert not list(tmp_path.iterdir())


def test_a_verbatim_writer_escapes_nothing(tmp_path, caplog):
    writer, frame = hedgerow.find("formats", "csv")(), pd.DataFrame({"=id": ["=A1", "-2+3"]})
    writer.write_frame(frame, tmp_path / "safe.csv")
    assert "--verbatim" in caplog.text
    writer.verbatim = True
    writer.write_frame(frame, tmp_path / "exact.csv")
    assert (tmp_path / "exact.csv").read_text() == "=id\n=A1\n-2+3\n"
