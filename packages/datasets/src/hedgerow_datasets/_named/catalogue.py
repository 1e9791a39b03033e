"""The public benchmarks: their layouts, and where their files come from. checksums.txt pins the bytes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

_GITHUB = "https://raw.githubusercontent.com"
_HYPERGCN = f"{_GITHUB}/malllabiisc/HyperGCN/de049387d8d8c9fe6ebab83cb4b49cacfd4ed534/data"
_LEGCN = f"{_GITHUB}/ycq091044/LEGCN/01382b96e088aa26f0b86454051a01874a5b7027/data"
_MODULARITY = f"{_GITHUB}/PhilChodrow/HypergraphModularity/f43f6ed7cbe4f774dc9aeccb903547de40475d8b/data"
_WHATSNET = f"{_GITHUB}/young917/EdgeDependentNodeLabel/de5e0c790836826505f3a19a5a5c197643e473f6/dataset"
_CONHD = (
    f"{_GITHUB}/zhengyijia/CoNHD/02212eaef598ac2dbb175bd3df5687be03474b5c/dataset/edge_dependent_node_classification"
)
_COOKING = f"{_GITHUB}/vpoulin/example-vectorization/06ff60c41517ef2fbe1d97cdd795c065359fc313/data"
_ALLSET = f"{_GITHUB}/jianhao2016/AllSet/6281a2f1a91f6f26040777bb0b2578fc035dc57a/data"


class Benchmark(NamedTuple):
    """`urls` maps each file's name to its address. An address that ends in .zip holds the file."""

    format: str
    urls: Mapping[str, str]
    metadata: Mapping[str, Any] = {}


def _under(folder: str, *files: str) -> dict[str, str]:
    return {file: f"{folder}/{file}" for file in files}


def _hypergcn(folder: str) -> Benchmark:
    files = ("hypergraph.pickle", "features.pickle", "labels.pickle")
    return Benchmark("hypergcn", _under(f"{_HYPERGCN}/{folder}", *files))


def _legcn(stem: str, **metadata: Any) -> Benchmark:
    return Benchmark("content-edges", _under(f"{_LEGCN}/{stem}", f"{stem}.edges", f"{stem}.content"), metadata)


def _cornell(stem: str, *extras: str) -> Benchmark:
    files = (f"{prefix}-{stem}.txt" for prefix in ("hyperedges", "node-labels", "label-names", *extras))
    metadata = {
        "transforms": ["label-noise"],
        "notes": ["As in the papers, each node's features are its own label plus Gaussian noise."],
    }
    return Benchmark("cornell", _under(f"{_MODULARITY}/{stem}", *files), metadata)


def _whatsnet(folder: str, split_suffix: str = "") -> Benchmark:
    splits = {f"{part}_hindex_0.txt": f"{folder}/{part}_hindex{split_suffix}.txt" for part in ("valid", "test")}
    return Benchmark("whatsnet", _under(folder, "hypergraph.txt", "hypergraph_pos.txt") | splits)


_YELP_FILES = ("incidence_H", "latlong", "locations", "name", "business_stars")
_COOKING_FILES = (
    "hyperedges.txt",
    "hyperedge-labels.txt",
    "hyperedge-label-identities.txt",
    "node-labels.txt",
)

CATALOGUE = {
    "cora": _hypergcn("cocitation/cora"),
    "citeseer": _hypergcn("cocitation/citeseer"),
    "pubmed": _hypergcn("cocitation/pubmed"),
    "cora-ca": _hypergcn("coauthorship/cora"),
    "dblp-ca": _hypergcn("coauthorship/dblp"),
    "ntu2012": _legcn("NTU2012"),
    "modelnet40": _legcn("ModelNet40"),
    "20newsgroups": _legcn("20newsW100"),
    "zoo": _legcn("zoo", notes=["Zoo leaks its labels: hyperedges 137 to 143 are exactly the seven classes."]),
    "congress": _cornell("congress-bills"),
    "senate": _cornell("senate-committees", "node-names"),
    "house": _cornell("house-committees", "node-names"),
    "walmart": _cornell("walmart-trips"),
    "yelp": Benchmark(
        "yelp",
        {f"yelp_restaurant_{part}.csv": f"{_ALLSET}/raw_data/AllSet_all_raw_data.zip" for part in _YELP_FILES},
    ),
    "coauth-dblp": _whatsnet(f"{_WHATSNET}/DBLP", "_0"),
    "stack-biology": _whatsnet(f"{_WHATSNET}/StackOverflowBiology", "_0"),
    # WHATsNet keeps these four in Git LFS, where the plain address gives only a pointer.
    "stack-physics": _whatsnet(f"{_CONHD}/StackOverflowPhysics"),
    "email-eu": _whatsnet(f"{_CONHD}/emailEu"),
    "email-enron": _whatsnet(f"{_CONHD}/emailEnron"),
    "coauth-aminer": _whatsnet(f"{_CONHD}/AMinerAuthor"),
    "cat-edge-cooking": Benchmark("cat-edge", _under(f"{_COOKING}/cat-edge-Cooking", *_COOKING_FILES)),
}
