"""The same table, saved as people save it, gives the same hypergraph or a message that names the cause."""

import datetime
import gzip
import io
import re

import openpyxl
import pandas as pd
import pytest

import hedgerow
from hedgerow import HedgerowError

CLEAN = """\
ticket,account,role,hours,opened,team
T1,José,owner,1.5,2024-01-15,Zürich
T1,NA,reviewer,2.25,2024-01-15,Oslo
T2,007,owner,1200.5,2024-02-03,Zürich
T2,#7,watcher,3,2024-02-03,Oslo
T3,O'Neil,reviewer,,2024-03-08,Zürich
T3,José,owner,-4,2024-03-08,Oslo
"""
ROLES = {"hyperedge": "ticket", "node": "account", "label": "role"}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def dated(spelling):
    return re.sub(r"(\d{4})-(\d\d)-(\d\d)", spelling, CLEAN)


@pytest.fixture
def expected(write, plain):
    return plain(hedgerow.load(write("clean.csv", CLEAN), **ROLES))


def test_reads_the_clean_table(expected):
    assert expected["node"]["ids"] == {"account": ["José", "NA", "007", "#7", "O'Neil"]}
    assert expected["node_index"] == [0, 1, 2, 3, 4, 0]
    assert expected["hyperedge_index"] == [0, 0, 1, 1, 2, 2]
    assert expected["incidence"]["labels"] == ["owner", "reviewer", "owner", "watcher", "reviewer", "owner"]
    columns = expected["incidence"]["columns"]
    assert columns["hours"] == [1.5, 2.25, 1200.5, 3, None, -4]
    assert columns["opened"][2] == datetime.datetime(2024, 2, 3)
    assert columns["team"] == ["Zürich", "Oslo"] * 3


SAME = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1200", "1.200"),
    "thousands spaces": EUROPEAN.replace("1200", "1\u00a0200"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"'),
    "byte-order mark": "\ufeff" + CLEAN,
    **{name: ("\ufeff" + CLEAN).encode(name) for name in ("utf-16-le", "utf-16-be", "utf-32-le")},
    "joined files": "\ufeff" + CLEAN.replace("T2,007", "\ufeff" + CLEAN.splitlines()[0] + "\nT2,007"),
    "comma after the header": CLEAN.replace("\n", ",\n", 1),
    "comma after each row": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 3),
    "title": "Tickets, by account\n\n" + CLEAN,
    "padded title": "Report,,,,,\n,,,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("T2,007", "\n,,,,,\n  \nT2,007") + "\n\n",
    "header case and spaces": CLEAN.replace("ticket,account,role", "Ticket , ACCOUNT,Role "),
    "space after each comma": CLEAN.replace(",", ", "),
    "trailing comma": CLEAN.replace("\n", ",\n"),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "spaces around a label": CLEAN.replace("José,owner", "José, owner "),
    "separate accent": CLEAN.replace("ü", "u\u0308", 1),
    "n/a": CLEAN.replace("reviewer,,", "reviewer,n/a,"),
    "minus sign": CLEAN.replace(",-4", ",−4"),
    "day first": dated(r"\3/\2/\1"),
    "month first": dated(r"\2/\3/\1"),
    "dots": dated(r"\3.\2.\1"),
    "year first": dated(r"\1/\2/\3"),
    "time zone": dated(r"\1-\2-\3T02:00:00+02:00"),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_same_result(write, plain, expected, text):
    assert plain(hedgerow.load(write("saved [1]*.csv", text), **ROLES)) == expected


def test_gzip_parquet_and_dataframe(write, plain, expected, tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN), keep_default_na=False, na_values=[""], parse_dates=["opened"])
    frame.to_parquet(tmp_path / "t.parquet")
    before = frame.copy(deep=True)
    for source in (
        write("t.csv.gz", gzip.compress(CLEAN.encode())),
        tmp_path / "t.parquet",
        frame,
        frame.set_index("ticket"),
    ):
        assert plain(hedgerow.load(source, **ROLES)) == expected
    pd.testing.assert_frame_equal(frame, before)


def test_workbook(plain, expected, tmp_path):
    workbook = openpyxl.Workbook()
    sheet = workbook.create_sheet("Roles")
    header, *rows = (line.split(",") for line in CLEAN.splitlines())
    for row in (["A title"], [], header):
        sheet.append(row)
    for *keys, hours, opened, team in rows:
        sheet.append([*keys, float(hours) if hours else None, datetime.date.fromisoformat(opened), team])
    workbook.save(path := tmp_path / "t.xlsx")
    assert plain(hedgerow.load(path, sheet="Roles", **ROLES)) == expected
    assert plain(hedgerow.load(path, **ROLES)) == expected


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (CLEAN.encode("cp1252"), "line 2.*--encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16-le"), "--encoding", {"encoding": "utf-16-le"}),
        (CLEAN.replace(",", "~"), "--delimiter", {"delimiter": "~"}),
        (
            dated(r"\3\2\1").replace("15012024", "15Jan2024").replace("022024", "Feb2024").replace("032024", "Mar2024"),
            None,
            {"date_format": "%d%b%Y"},
        ),
        ("ticket,account\n" + CLEAN, "line 2.*--skip-rows", {"skip_rows": 1}),
    ],
)
def test_the_message_names_the_option_that_reads_it(write, plain, expected, content, message, options):
    path = write("t.csv", content)
    if message:
        with pytest.raises(HedgerowError, match=message):
            hedgerow.load(path, **ROLES)
    assert plain(hedgerow.load(path, **ROLES, **options)) == expected


@pytest.mark.parametrize(
    ("cells", "option", "value", "first"),
    [
        (["1,234", "2,5"], None, None, 1.234),
        (["1,234", "25"], "decimal", ",", 1.234),
        (["1.234", "25"], "decimal", ",", 1234),
        (["01/02/2024", "03/04/2024"], "date_format", "%m/%d/%Y", datetime.datetime(2024, 1, 2)),
    ],
)
def test_ambiguous_values_are_never_guessed(write, plain, cells, option, value, first):
    path = write("t.csv", "hyperedge;node;x\n" + "".join(f"e;{i};{cell}\n" for i, cell in enumerate(cells)))
    if option:
        with pytest.raises(HedgerowError, match=f"line 2.*two ways.*--{option.replace('_', '-')}"):
            hedgerow.load(path, keep="x")
        assert "x" in hedgerow.load(path).table("incidence").attributes
    assert plain(hedgerow.load(path, **{option or "decimal": value}).table("incidence").columns["x"])[0] == first


@pytest.mark.parametrize("cell", ["about 3", "#DIV/0!", "(3)", "3 h", "inf", "1e999"])
def test_an_odd_cell_among_numbers_is_a_blank_with_a_note(write, plain, cell):
    path = write("t.csv", "Title\n" + CLEAN.replace("T2,#7,watcher,3", f"\nT2,#7,watcher,{cell}"))
    graph = hedgerow.load(path, **ROLES)
    assert plain(graph.table("incidence").columns["hours"]) == [1.5, 2.25, 1200.5, None, None, -4]
    assert f"t.csv, line 7: {cell!r} in column 'hours' cannot be read" in graph.metadata["notes"][-1]
    assert (
        cell
        in hedgerow.load(path, **ROLES, categorical="hours", keep="hours")
        .table("incidence")
        .columns["hours"]
        .categories
    )
    assert "hours" in hedgerow.load(path, **ROLES, ignore="hours").table("incidence").attributes


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "is empty"),
        ("t.csv", CLEAN.splitlines()[0], "no rows"),
        ("t.csv", CLEAN[:-20], "line 7.*cut short"),
        ("t.csv", CLEAN.replace("NA,", "N,A,"), "line 3.*more than"),
        ("t.csv", CLEAN.replace("-4,2024-03-08,Oslo", '-4,2024-03-08,"Os'), "line 7.*quote"),
        ("t.csv", CLEAN.replace("account", "acount"), "Did you mean 'acount'"),
        ("t.csv", CLEAN.replace("team", "role"), "several columns called 'role'"),
        ("t.csv", b"\x89PNG\r\n\x1a\n\xff", "not UTF-8"),
        ("t.csv", "ticket,account,role," + "x," * 30_000, "over the limit"),
        ("t.csv.gz", gzip.compress(CLEAN.encode())[:-20], "cut short"),
        ("t.csv.gz", gzip.compress(b"\n" * 99 + b"ticket,account\n" + b"x" * 2**25, 1), "over the limit"),
        ("t.parquet", CLEAN, "not a Parquet file"),
        ("t.xlsx", CLEAN, "not an xlsx workbook"),
        ("t.xls", CLEAN, "Save it as .xlsx"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_broken_files_get_one_message(write, name, content, message):
    with pytest.raises(HedgerowError, match=message):
        hedgerow.load(write(name, content), **ROLES)


def test_names_that_look_like_sql_are_only_names(write):
    name = "x'); DROP TABLE t; --"
    graph = hedgerow.load(write("it's.csv", f'"{name}",node\ne,a\n'), hyperedge=name)
    assert list(graph.ids("hyperedge")[name]) == ["e"]
