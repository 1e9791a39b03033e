import hashlib
import http.server
import io
import logging
import subprocess
import sys
import tarfile
import threading
import zipfile

import numpy as np
import pytest

import hedgerow
from hedgerow import HedgerowError
from hedgerow_datasets._named import archives, downloads
from hedgerow_datasets._named.catalogue import CATALOGUE, Benchmark
from hedgerow_datasets._named.downloads import known_checksums

FILES = {
    "hypergraph.txt": b"0\t1\n1\t2\n2\n",
    "hypergraph_pos.txt": b"0\t1\n0\t1\n0\n",
    "valid_hindex_0.txt": b"1\n",
    "test_hindex_0.txt": b"2\n",
}
NAME = "coauth-aminer"


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Every dataset's addresses point at loopback, so no test can reach the real ones."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path[1:]
            server.requests.append(name)
            if name not in server.files:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", str(len(server.files[name])))
            self.end_headers()
            self.wfile.write(server.files[name][: 3 if name in server.cut else None])

        def log_message(self, *arguments):
            pass

    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    server.files, server.requests, server.cut = dict(FILES), [], set()
    server.url = f"http://127.0.0.1:{server.server_port}"
    for name, benchmark in CATALOGUE.items():
        monkeypatch.setitem(CATALOGUE, name, benchmark._replace(urls={f: f"{server.url}/{f}" for f in benchmark.urls}))
    checksums = {f"{NAME}/{name}": hashlib.sha256(content).hexdigest() for name, content in FILES.items()}
    monkeypatch.setattr(downloads, "known_checksums", lambda: checksums)
    monkeypatch.setattr(downloads, "_RETRIES", 0)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=[0.001], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("HEDGEROW_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


def tarred(members):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:xz") as archive:
        for name, body in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(body, str):
                member.type, member.linkname = tarfile.SYMTYPE, body
            else:
                member.size = len(body)
            archive.addfile(member, None if isinstance(body, str) else io.BytesIO(body))
    return content.getvalue()


def test_downloads_once_and_shows_progress(server, data, caplog):
    caplog.set_level(logging.INFO, "hedgerow")
    for _ in range(2):
        store = hedgerow.load(NAME)
        assert (store.metadata["name"], store.count("incidence")) == (NAME, 5)
    assert sorted(server.requests) == sorted(FILES)
    assert "Downloading hypergraph.txt: 100%" in caplog.text


def test_an_interrupted_download_continues(server, data, cache):
    server.cut = {"hypergraph_pos.txt"}
    with pytest.raises(HedgerowError, match=r"Cannot download .*hypergraph_pos.*again to continue"):
        hedgerow.load(NAME)
    assert [path.name for path in cache.rglob("*") if path.is_file()] == ["hypergraph.txt"]
    server.cut = set()
    assert hedgerow.load(NAME).count("incidence") == 5
    assert server.requests.count("hypergraph.txt") == 1


def test_wrong_bytes_are_refused(server, data):
    server.files["hypergraph.txt"] = b"5\n"
    with pytest.raises(HedgerowError, match="checksum"):
        hedgerow.load(NAME)


def test_only_the_files_that_the_manual_names_lack_a_checksum():
    pinned = known_checksums()
    files = {f"{name}/{file}" for name, benchmark in CATALOGUE.items() if name != "yelp" for file in benchmark.urls}
    unpinned = {"pubmed/features.pickle", "coauth-aminer/hypergraph.txt", "coauth-aminer/hypergraph_pos.txt"}
    assert set(pinned) == files - unpinned
    assert {len(bytes.fromhex(checksum)) for checksum in pinned.values()} == {32}


def test_files_in_a_zip_without_a_checksum(server, data, monkeypatch, caplog):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, body in FILES.items():
            archive.writestr(f"../deep/{name}", body)
    server.files = {"all.zip": content.getvalue()}
    monkeypatch.setitem(CATALOGUE, "yelp", Benchmark("whatsnet", dict.fromkeys(FILES, f"{server.url}/all.zip")))
    assert hedgerow.load("yelp").count("incidence") == 5
    assert server.requests == ["all.zip"]
    assert "not verified" in caplog.text


def test_only_missing_files_are_downloaded_and_the_cache_follows_content(server, data, write):
    write(f"data/{NAME}/hypergraph.txt", FILES["hypergraph.txt"])
    write(f"data/{NAME}/hypergraph_pos.txt", FILES["hypergraph_pos.txt"])
    assert hedgerow.load(NAME).count("incidence") == 5
    assert sorted(server.requests) == ["test_hindex_0.txt", "valid_hindex_0.txt"]
    write(f"data/{NAME}/hypergraph.txt", FILES["hypergraph.txt"] + b"7\n")
    write(f"data/{NAME}/hypergraph_pos.txt", FILES["hypergraph_pos.txt"] + b"0\n")
    assert hedgerow.load(NAME).count("incidence") == 6


def test_two_processes_build_the_cache_at_once(data, write, cache):
    write(f"data/{NAME}.tar.xz", tarred({f"{NAME}/{name}": body for name, body in FILES.items()}))
    # Without pooch, a process that missed the archive would fail rather than download.
    script = f"import sys, hedgerow; sys.modules['pooch'] = None; print(hedgerow.load({NAME!r}).count('incidence'))"
    processes = [subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) for _ in range(2)]
    assert [process.communicate()[0].strip() for process in processes] == [b"5", b"5"]
    assert len(list((cache / "stores").iterdir())) == 1


def test_an_archive_cannot_write_outside_its_folder(tmp_path, write):
    members = {"../a": b"1", str(tmp_path / "b"): b"2", "c": str(tmp_path), "c/d": b"3"}
    archive = write("x.tar.xz", tarred(members))
    archives.extract(archive, list("abcd"), tmp_path / "out")
    written = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*")}
    assert written == {"x.tar.xz", "out", "out/a", "out/b", "out/d"}


def test_damaged_and_oversized_archives(data, write, monkeypatch):
    write(f"data/{NAME}.tar.xz", tarred(FILES)[:-60])
    with pytest.raises(HedgerowError, match="damaged or cut short"):
        hedgerow.load(NAME)
    write(f"data/{NAME}.tar.xz", tarred(FILES))
    monkeypatch.setattr(archives, "MAX_FILE_BYTES", 4)
    with pytest.raises(HedgerowError, match="over the limit"):
        hedgerow.load(NAME)


@pytest.mark.parametrize(
    ("name", "counts", "features", "classes", "homophily"),
    [
        ("cora", (2708, 1579, 4786), 1433, 7, 0.897),
        ("citeseer", (3312, 1079, 3453), 3703, 6, 0.893),
        ("cora-ca", (2708, 1072, 4585), 1433, 7, 0.803),
        ("dblp-ca", (41302, 22363, 99561), 1425, 6, 0.869),
        ("ntu2012", (2012, 2012, 10060), 100, 67, 0.752),
        ("20newsgroups", (16242, 100, 65451), 100, 4, 0.461),
        ("zoo", (101, 43, 1717), 16, 7, None),
        ("congress", (1718, 84799, 733994), 0, 2, 0.555),
        ("senate", (282, 315, 5408), 0, 2, 0.498),
        ("house", (1290, 341, 11843), 0, 2, 0.509),
        ("walmart", (88860, 69906, 460630), 0, 11, 0.530),
        ("coauth-dblp", (108484, 91266, 321011), 0, 3, None),
        ("stack-biology", (15490, 26823, 56257), 0, 3, None),
        ("stack-physics", (80936, 200811, 479809), 0, 3, None),
        ("email-eu", (986, 209508, 541842), 0, 2, None),
        ("cat-edge-cooking", (6714, 39774, 428249), 0, 20, None),
    ],
)
def test_real_benchmarks(real_data, name, counts, features, classes, homophily):
    real_data(name)
    store = hedgerow.load(name)
    assert tuple(map(store.count, hedgerow.LEVELS)) == counts
    assert np.shape(store.table("node").features)[1:] == ((features,) if features else ())
    assert len(store.table(*store.labelled_levels()).labels.categories) == classes
    assert ("transforms" in store.metadata) == (name in ("congress", "senate", "house", "walmart"))
    if homophily:
        assert hedgerow.describe(store)["homophily"] == pytest.approx(homophily, abs=0.001)


@pytest.mark.parametrize(
    ("path", "counts"),
    [
        ("hif/data/lesmis.hif.json", (80, 402, 862)),
        ("hif/data/e-coli.json", (72, 141, 513)),
        ("hif/data/diseasome.json", (516, 938, 1956)),
        ("hif/data/publications_main_component.hif.json", (108, 33, 182)),
        ("xgi/diseasome.json", (516, 903, 1550)),
        ("xgi/email-enron.json", (148, 10885, 26914)),
        ("simplices", (143, 10885, 26914)),
        ("hmetis/ibm01.hgr", (12752, 14111, 50566)),
        ("hmetis/ibm01.weight.hgr", (12752, 14111, 50566)),
        ("le-nodes-only", (101, 43, 1717)),
    ],
)
def test_real_format_samples(real_data, path, counts):
    assert tuple(map(hedgerow.load(real_data("formats") / path).count, hedgerow.LEVELS)) == counts


@pytest.mark.parametrize("heterophilic", [True, False])
def test_hyperchains(heterophilic):
    graph = hedgerow.load("hyperchains", length=3, width=2, chains=40, heterophilic=heterophilic)
    nodes = graph.table("node")
    features, labels, split = (
        nodes.features.reshape(40, 4, 2, 5),
        nodes.labels.codes.reshape(40, 4, 2),
        nodes.split.reshape(40, 4, 2),
    )
    assert (features[:, 0].argmax(-1) == labels[:, -1]).all()
    assert (features[:, 1:-1].sum(-1) == heterophilic).all()
    assert not features[:, -1].any()
    assert (labels[:, :-1] == -1).all()
    assert (split[:, -1, 0] == split[:, -1, 1]).all()
    assert np.bincount(split[:, -1, 0]).tolist() == [20, 10, 10]
    assert graph.index("node")[graph.index("hyperedge") == 4].tolist() == [10, 11, 12, 13]
    assert graph.metadata["chain_length"] == 3
